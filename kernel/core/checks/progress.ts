// What the core remembers of each check's runs. A check runs on up to four sets of files: the final ones, the
// original run's, the baseline's and the proof's (see CheckRun.Files).
import type { CheckOutcome, CheckRunFiles, Findings } from "../../../proto/gen/qi/v1/checks.ts";
import type { Result, WorkspaceDiff } from "../../../proto/gen/qi/v1/types.ts";

export interface CheckResult {
  /** It is absent if the check could not be started. `output` then says why. */
  readonly outcome?: CheckOutcome;
  readonly exitCode?: number;
  readonly output: string;
  /** For an original run that failed, the changes to the check's own files. */
  readonly diff: string;
  /** The files that the result holds for. */
  readonly snapshot: string;
}

export type CheckProgress = { readonly [Files in CheckRunFiles]?: CheckResult } & {
  /** The comparison that came with the latest run. */
  readonly findings?: Findings;
  /** The state of the git-ignored files just after the final run. A failure stands only as long as they stay so. */
  readonly ignoredStamp?: string;
  /** The baseline has been asked for since the model last stopped, and not only at the start. */
  readonly isBaselineConfirmed?: boolean;
};

export type ProgressByCheck = Readonly<Record<string, CheckProgress>>;

/** `snapshot` names the files that the run was proposed for. */
export function addCheckResult(
  progress: CheckProgress,
  files: CheckRunFiles,
  { check: outcome, exitCode, output, diff }: Result,
  snapshot: string,
): CheckProgress {
  const result: CheckResult = { outcome, exitCode, output, diff, snapshot: snapshot || (outcome?.snapshot ?? "") };
  const findings = outcome?.findings ?? progress.findings;
  if (files === "baseline") return { ...progress, baseline: result, findings, isBaselineConfirmed: snapshot !== "" };
  if (files !== "final") return { ...progress, [files]: result, findings };
  const known = outcome?.knownBaseline;
  const baseline = known ? { outcome: known, output: "", diff: "", snapshot: known.snapshot } : progress.baseline;
  // The original run and the proof depend on the ignored files too, which may be why the check has run again.
  return { final: result, baseline, findings };
}

/**
 * Keeps final results valid for the new snapshot if the check `name`, which has just run, changed files harmlessly.
 * - New data files, such as reports, are harmless to every check.
 * - Any other change makes the check run again, on the files that it wrote. If that repeat still rewrites a file, such as
 *   one with the time in it, this check's result stands and the other checks' results do not.
 */
export function carryResultsForward(
  all: ProgressByCheck,
  name: string,
  isRepeat: boolean,
  before: WorkspaceDiff | undefined,
  { drift, snapshot, ignoredStamp }: WorkspaceDiff,
): ProgressByCheck {
  const follow = ([each, progress]: [string, CheckProgress]): [string, CheckProgress] => {
    const { final } = progress;
    const isHarmless = drift?.isOutput || (drift?.isByRun && isRepeat && each === name);
    const moved = final && isHarmless && final.snapshot === drift?.since ? { ...final, snapshot } : final;
    const wasCurrent = each === name || progress.ignoredStamp === before?.ignoredStamp;
    return [each, { ...progress, final: moved, ignoredStamp: wasCurrent ? ignoredStamp : progress.ignoredStamp }];
  };
  return Object.fromEntries(Object.entries(all).map(follow));
}

/** Forgets the failures of the final runs that `isDoubted` selects by name, so that those checks run again. */
export function forgetFailures(all: ProgressByCheck, isDoubted: (name: string) => boolean): ProgressByCheck {
  const forget = ([name, progress]: [string, CheckProgress]): [string, CheckProgress] => {
    const hasFailed = progress.final !== undefined && !progress.final.outcome?.passed;
    return [name, hasFailed && isDoubted(name) ? { baseline: progress.baseline } : progress];
  };
  return Object.fromEntries(Object.entries(all).map(forget));
}

/** Keeps what was learned before the user accepted, apart from the objections that they have just overruled. */
export function withChangesAccepted(all: ProgressByCheck): ProgressByCheck {
  const accept = ([name, { original: _, findings, ...rest }]: [string, CheckProgress]): [string, CheckProgress] => [
    name,
    { ...rest, findings: findings && { ...findings, disagreeing: undefined, missing: undefined } },
  ];
  return Object.fromEntries(Object.entries(all).map(accept));
}
