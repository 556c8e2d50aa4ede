// Says which runs of a check are wanted and which are known, and makes the call for one.
import type { CheckRunFiles, CheckSnapshots } from "../../../proto/gen/qi/v1/checks.ts";
import { type Check, ToolCall } from "../../../proto/gen/qi/v1/types.ts";
import { isGranted, isObtainable } from "../grants.ts";
import type { RunState } from "../state.ts";
import type { CheckProgress, CheckResult } from "./progress.ts";

export interface WantedRun {
  check: Check;
  files: CheckRunFiles;
  /** A result that is known from an earlier Run will not do. */
  isFresh?: boolean;
}

export function progressOf(run: RunState, { name }: Check): CheckProgress {
  return Object.hasOwn(run.checks, name) ? (run.checks[name] ?? {}) : {};
}

export function snapshotsOf({ workspaceDiff }: RunState, { name }: Check): CheckSnapshots | undefined {
  return workspaceDiff?.checks.find(({ check }) => check === name);
}

/** Returns the snapshot of the files that such a run would have now. */
export function snapshotFor(run: RunState, check: Check, files: CheckRunFiles): string {
  return (files === "final" ? run.workspaceDiff?.snapshot : snapshotsOf(run, check)?.[files]) ?? "";
}

/** Returns a run's result, if that still holds for the files as they are. */
export function currentResult(run: RunState, check: Check, files: CheckRunFiles): CheckResult | undefined {
  const { [files]: result, ignoredStamp } = progressOf(run, check);
  if (result?.snapshot !== snapshotFor(run, check, files)) return undefined;
  // An install or a build may have mended a failure.
  const mayBeMended =
    files === "final" && ignoredStamp !== undefined && ignoredStamp !== run.workspaceDiff?.ignoredStamp;
  return mayBeMended && !result.outcome?.passed ? undefined : result;
}

/** A check that is `onRequest` runs only when the model calls for it. */
export function dueChecks({ settings, hasChangedFiles, timesSentBack }: RunState): Check[] {
  const hasReason = hasChangedFiles || timesSentBack > 0;
  return settings.checks.filter(({ always, onRequest }) => !onRequest && (always || hasReason));
}

/** Whether a check could change anything beyond its throwaway view, so that running it is never harmless. */
export function canActOutside({ settings: { authority } }: RunState): boolean {
  if (!authority) return true;
  const { sockets = [], writable = [] } = authority.policy ?? {};
  const hasWayOut = sockets.length > 0 || writable.length > 0;
  return hasWayOut || authority.sandbox === "host" || isGranted(authority, "network");
}

/**
 * Returns the baseline to run before the model's next Step, so that the model knows what already fails. That is as soon
 * as the check is known to be due, unless the user would have to be asked.
 */
export function findEarlyBaseline(run: RunState): WantedRun | undefined {
  const { options, authority } = run.settings;
  if (!options || !authority || options.noBaseline || authority.mode !== "agent" || canActOutside(run))
    return undefined;
  if (!isObtainable(options, authority, "write") || run.hasAnswered || run.steps + 1 >= run.lastStep) return undefined;
  const isLeased = ({ command }: Check): boolean =>
    authority.leases.some(
      ({ capability, unrestricted, resources }) =>
        capability === "verify" && (unrestricted || resources.some(({ name }) => name === command)),
    );
  const wasTried = (check: Check): boolean =>
    progressOf(run, check).baseline !== undefined || run.actions.some((action) => action.check === check.name);
  const check = dueChecks(run).find((each) => isLeased(each) && !wasTried(each));
  return check && { check, files: "baseline" };
}

/** The call names the reports of the check's other runs, which the executor compares with this one's. */
export function callForRun(run: RunState, { check, files, isFresh }: WantedRun): ToolCall {
  const reportOf = (each: CheckRunFiles): string | undefined =>
    each === files ? undefined : currentResult(run, check, each)?.outcome?.report;
  const baselineSnapshot = run.settings.options?.noBaseline ? "" : snapshotFor(run, check, "baseline");
  const isLikeBaseline = files === "baseline" || snapshotFor(run, check, files) === baselineSnapshot;
  // An install or a build since the baseline may have mended its failure, which must then not count against the Run.
  const mayBeMended =
    files === "original" && run.workspaceDiff?.ignoredStamp && !currentResult(run, check, "baseline")?.outcome?.passed;
  // A pass that is remembered from an earlier Run may be stale, and must not vouch for tests that the Run has changed.
  const baseline = currentResult(run, check, "baseline")?.outcome;
  const mayBeStale = files === "original" && (!baseline || (baseline.reused && baseline.passed));
  const wanted = {
    files,
    // The executor may answer with a result that it already has for the same files.
    reuses: files !== "final" && isLikeBaseline && !isFresh && !mayBeMended && !mayBeStale,
    isContained: files !== "final" && !canActOutside(run),
    snapshot: snapshotFor(run, check, "final"),
    baselineSnapshot,
    reports: {
      final: reportOf("final"),
      baseline: reportOf("baseline"),
      original: files === "final" ? undefined : reportOf("original"),
      proof: files === "final" ? undefined : reportOf("proof"),
    },
  };
  const call = check.call ?? ToolCall.create();
  return { ...call, arguments: JSON.stringify({ ...JSON.parse(call.arguments), run: wanted }) };
}
