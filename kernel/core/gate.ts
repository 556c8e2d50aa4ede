// The verification gate decides whether the model's "done" stands. First every due check has to pass on the final
// files. Then each is compared with its baseline, and runs again without the changes to its own files, if there are any.

import { listNames } from "../../proto/domain/test-names.ts";
import type { TestNames } from "../../proto/gen/qi/v1/checks.ts";
import type { RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import type { CheckResult } from "./checks/progress.ts";
import { canActOutside, currentResult, dueChecks, progressOf, snapshotsOf, type WantedRun } from "./checks/runs.ts";
import { MAX_CHECK_CANCELS, MAX_CHECK_ROUNDS } from "./limits.ts";
import type { RunState } from "./state.ts";
import { failed, parked } from "./stops.ts";

export type Verdict =
  | ({ kind: "run" } & WantedRun)
  /** A check has failed, and the model may be able to make it pass. */
  | { kind: "failed"; check: Check }
  /** The check could not run, or the user has to review what the Run did to it. */
  | { kind: "stop"; how: RunStopping }
  | { kind: "verified" | "unchecked" };

export function judge(run: RunState): Verdict {
  const due = dueChecks(run);
  const last = run.actions.at(-1);
  if (due.length === 0 || (last?.check && last.result?.outcome === "denied")) return { kind: "unchecked" };
  const cancels = run.actions.filter(({ check, result }) => check && result?.outcome === "cancelled").length;
  if (cancels >= MAX_CHECK_CANCELS) return stop(failed("checkWouldNotStart"));
  for (const examine of [examineFinalRun, examineOtherRuns, findObjection]) {
    for (const check of due) {
      const verdict = examine(run, check);
      if (verdict) return verdict;
    }
  }
  return { kind: "verified" };
}

/** Whether this check alone would verify the Run, or has passed with its own files unchanged and awaits only the baseline. */
export function isCheckMet(run: RunState, check: Check): boolean {
  if (examineFinalRun(run, check)) return false;
  const verdict = examineOtherRuns(run, check) ?? findObjection(run, check);
  return !verdict || (verdict.kind === "run" && snapshotsOf(run, check)?.altered.length === 0);
}

/** Whether tests fail, and each of them also failed in the baseline. */
export function hasOnlyOldFailures(run: RunState, check: Check): boolean {
  const { failing, alreadyFailing } = progressOf(run, check).findings ?? {};
  return countOf(failing) > 0 && countOf(failing) === countOf(alreadyFailing);
}

/** Returns undefined if the check passes on the final files, or fails only as the user allows. */
function examineFinalRun(run: RunState, check: Check): Verdict | undefined {
  const { command, name } = check;
  const final = currentResult(run, check, "final");
  if (!final) {
    const rounds = run.actions.filter((action) => action.check === name && action.files === "final").length;
    if (rounds < MAX_CHECK_ROUNDS) return { kind: "run", check, files: "final" };
    const files = run.workspaceDiff?.drift?.paths.join(", ") ?? "";
    return stop(parked("unverified", "filesKeepChanging", { command, files }));
  }
  const { outcome } = final;
  if (!outcome) return stop(failed("checkCouldNotRun", { cause: final.output }));
  if (outcome.passed && !ranNoTest(final)) return undefined;
  if (isBaselineWanted(run, check, true)) return { kind: "run", check, files: "baseline" };
  if (isTolerated(run, check)) return undefined;
  const baseline = currentResult(run, check, "baseline")?.outcome;
  // The machine or an ignored file may have changed since that pass, so that the check would now fail whatever the Run did.
  // But a new baseline lacks the ignored files that the Run removed, and has those that it added, so it must not excuse it.
  const couldExcuse = run.settings.options?.noNewFailures && run.workspaceDiff?.ignoredStamp;
  if (baseline?.reused && baseline.passed && !couldExcuse)
    return { kind: "run", check, files: "baseline", isFresh: true };
  // If the check could run before, the Run's own changes are what blocks it.
  if (outcome.blocker && (!baseline || baseline.blocker)) return stopForBlocker(check, final);
  return { kind: "failed", check };
}

/** Returns undefined once all the runs that the final one is compared with are known. */
function examineOtherRuns(run: RunState, check: Check): Verdict | undefined {
  const { problem, uncertain, snapshot } = run.workspaceDiff ?? {};
  const snapshots = snapshotsOf(run, check);
  if (problem || uncertain || !snapshots)
    return run.settings.acceptsChanges ? undefined : stop(parked("review", "checkFilesUncertain"));
  if (isBaselineWanted(run, check, snapshots.altered.length > 0)) return { kind: "run", check, files: "baseline" };
  const original = currentResult(run, check, "original");
  if (snapshots.original !== snapshot && !original) return { kind: "run", check, files: "original" };

  const { findings } = progressOf(run, check);
  const baseline = currentResult(run, check, "baseline");
  const missesTestsOfReusedBaseline =
    baseline?.outcome?.reused && countOf(findings?.missing) > 0 && original?.outcome?.passed !== false;
  // The machine may have changed since, so that those tests would now be skipped whatever the Run did.
  if (missesTestsOfReusedBaseline) return { kind: "run", check, files: "baseline", isFresh: true };
  const isProofNew = snapshots.proof !== snapshot && snapshots.proof !== snapshots.baseline;
  if (isProofNew && !run.settings.options?.noBaseline && !currentResult(run, check, "proof"))
    return { kind: "run", check, files: "proof" };
  return mayBeFlaky(run, check) ? { kind: "run", check, files: "original" } : undefined;
}

/**
 * `disagreeing` has the tests that fail in the original run, and `proving` those that pass now and fail on the old code.
 * A test whose expectation was changed is in both. One that is only in the first may have failed by chance, so the
 * original run is repeated once before it counts against the Run.
 */
function mayBeFlaky(run: RunState, check: Check): boolean {
  const { disagreeing, proving } = progressOf(run, check).findings ?? {};
  const originalRuns = run.actions.filter((action) => action.check === check.name && action.files === "original");
  const isUnexplained = (name: string): boolean => !proving?.names.includes(name);
  const hasPassedBefore = currentResult(run, check, "baseline")?.outcome?.passed;
  return Boolean(hasPassedBefore && originalRuns.length === 1 && disagreeing?.names.some(isUnexplained));
}

/** Returns undefined if nothing speaks against the final run's result. */
function findObjection(run: RunState, check: Check): Verdict | undefined {
  const { command } = check;
  const { findings } = progressOf(run, check);
  const final = currentResult(run, check, "final");
  const baseline = currentResult(run, check, "baseline");
  const original = currentResult(run, check, "original");
  const files = snapshotsOf(run, check)?.altered.join(", ") ?? "";
  if (original && !original.outcome)
    return stop(parked("review", "originalCouldNotRun", { command, files, cause: original.output }));
  if (baseline && !baseline.outcome)
    return stop(parked("review", "baselineCouldNotRun", { command, cause: baseline.output }));
  if (original && !doesOriginalAgree(run, check, original)) {
    const tests = listNames(findings?.disagreeing);
    return stop(parked("review", tests ? "testsDisagree" : "checkFilesAltered", { command, files, tests }));
  }
  if (countOf(findings?.missing) > 0)
    return stop(parked("review", "testsMissing", { command, tests: listNames(findings?.missing) }));
  // A check that passes has a blocker only if it skipped tests for want of a withheld environment variable. Then only a
  // proof shows that the change was tested at all.
  if (final?.outcome?.passed && final.outcome.blocker && countOf(findings?.proving) === 0)
    return stopForBlocker(check, final);
  return undefined;
}

function doesOriginalAgree(run: RunState, check: Check, { outcome }: CheckResult): boolean {
  if (outcome?.passed) return true;
  // If the Run added the project's first tests, the original run finds none, and most runners fail for that.
  if (outcome?.foundNoTests && snapshotsOf(run, check)?.onlyAdded) return true;
  const hasOnlyOld = Boolean(outcome?.tests?.failed) && countOf(progressOf(run, check).findings?.disagreeing) === 0;
  return hasOnlyOld && isTolerated(run, check);
}

/** `hasCause` means that the check has failed, or that its own files have changed. */
function isBaselineWanted(run: RunState, check: Check, hasCause: boolean): boolean {
  const snapshots = snapshotsOf(run, check);
  if (!snapshots || run.settings.options?.noBaseline) return false;
  const baseline = currentResult(run, check, "baseline");
  // If nothing has changed, the final run is the baseline. But snapshots leave out the installed packages.
  const hasSameSources = snapshots.baseline === run.workspaceDiff?.snapshot;
  if (!baseline && hasSameSources) return hasCause && Boolean(run.workspaceDiff?.differsOnlyInPackages);
  if (!baseline) return hasCause || !canActOutside(run);
  // An early baseline may have lacked dependencies that the model has installed since.
  const { isBaselineConfirmed, final } = progressOf(run, check);
  const mayHaveLacked = !baseline.outcome || (!baseline.outcome.passed && !baseline.outcome.tests?.passed);
  return mayHaveLacked && !isBaselineConfirmed && Boolean(final?.outcome?.tests && run.workspaceDiff?.ignoredStamp);
}

function isTolerated(run: RunState, check: Check): boolean {
  const { tests, stoppedEarly } = progressOf(run, check).final?.outcome ?? {};
  const hasShownEnough = Boolean(tests?.passed) && !stoppedEarly;
  return Boolean(run.settings.options?.noNewFailures) && hasShownEnough && hasOnlyOldFailures(run, check);
}

export function ranNoTest({ outcome }: CheckResult): boolean {
  return outcome?.tests !== undefined && outcome.tests.passed + outcome.tests.failed === 0;
}

/** A blocker is a restriction or a missing program that seems to have hindered the check. `flag` would lift it. */
function stopForBlocker({ command }: Check, { outcome }: CheckResult): Verdict {
  const { cause = "", flag = "" } = outcome?.blocker ?? {};
  if (flag) return stop(parked("denied", "checkLacksGrant", { command, cause, flag }));
  return stop(parked("unverified", "checkLacksProgram", { command, cause }));
}

function stop(how: RunStopping): Verdict {
  return { kind: "stop", how };
}

function countOf(tests: TestNames | undefined): number {
  return tests?.count ?? 0;
}
