// The verification gate decides whether the model's "done" stands. Each due check runs on the final files. If the
// Session changed a check's own files, the check runs again with those put back.
import type { RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { Check, Result } from "../../proto/gen/qi/v1/types.ts";
import { MAX_CHECK_CANCELS, MAX_CHECK_ROUNDS } from "./limits.ts";
import type { ActionState, RunState } from "./state.ts";
import { failed, parked } from "./stops.ts";

export type Verdict =
  /** A check has yet to run. With `original`, it runs with its own files as the user had them. */
  | { kind: "run"; check: Check; original: boolean }
  /** A check has failed, and the model may be able to make it pass. */
  | { kind: "failed"; check: Check }
  /** The check could not run, or the user has to review what the Session did to it. */
  | { kind: "stop"; how: RunStopping }
  | { kind: "verified" | "unchecked" };

export function judge(run: RunState): Verdict {
  const due = dueChecks(run);
  const last = run.actions.at(-1);
  const lastCheck = due.find(({ name }) => name === last?.check);
  if (lastCheck && last?.result?.outcome === "denied") return { kind: "unchecked" };
  if (lastCheck && last?.result?.outcome === "failed") return judgeFailure(run, lastCheck, last.original, last.result);
  const cancels = run.actions.filter(({ result }) => result?.outcome === "cancelled").length;
  if (cancels >= MAX_CHECK_CANCELS) return { kind: "stop", how: failed("checkWouldNotStart") };
  if (due.length === 0) return { kind: "unchecked" };

  const unproven = due.find((check) => !hasStandingPass(run, check));
  if (unproven) return { kind: "run", check: unproven, original: false };
  const { problem, uncertain, altered = [] } = run.workspaceDiff ?? {};
  if ((problem || uncertain) && !run.settings.acceptsChanges)
    return { kind: "stop", how: parked("review", "checkFilesUncertain") };
  const untried = altered.length > 0 ? due.find((check) => passesOf(run, check, true).length === 0) : undefined;
  return untried ? { kind: "run", check: untried, original: true } : { kind: "verified" };
}

function judgeFailure(run: RunState, check: Check, original: boolean, { exitCode, code, output }: Result): Verdict {
  const hasRun = exitCode !== undefined || code === "TIMEOUT" || code === "NOT_RESTORED";
  if (!hasRun) return { kind: "stop", how: failed("checkCouldNotRun", { cause: output }) };
  if (!original) return { kind: "failed", check };
  const files = run.workspaceDiff?.altered.join(", ") ?? "";
  return { kind: "stop", how: parked("review", "checkFilesAltered", { command: check.command, files }) };
}

function dueChecks({ settings, hasChangedFiles, checkFailures }: RunState): Check[] {
  const hasReason = hasChangedFiles || checkFailures > 0;
  return settings.checks.filter(({ always, onRequest }) => !onRequest && (always || hasReason));
}

function passesOf(run: RunState, { name }: Check, original: boolean): ActionState[] {
  return run.actions.filter(
    (action) => action.check === name && action.original === original && action.result?.outcome === "completed",
  );
}

/** A pass stands unless a later check, such as a formatter, has changed files since. */
export function hasStandingPass(run: RunState, check: Check): boolean {
  const passes = passesOf(run, check, false);
  const latest = passes.at(-1);
  if (!latest) return false;
  const next = run.actions[run.actions.indexOf(latest) + 1];
  return !next || next.snapshot === run.workspaceDiff?.snapshot || passes.length >= MAX_CHECK_ROUNDS;
}
