// The verification gate. The model has stopped, and its word counts for nothing: each due check runs
// now, on the final files, and again with its own files put back if the Session changed those.
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import { MAX_CHECK_CANCELS, MAX_CHECK_ROUNDS } from "./limits.ts";
import type { ActionState, RunState } from "./state.ts";

export type Verdict =
  | { kind: "run"; check: Check; original: boolean }
  | { kind: "failed"; check: Check }
  | { kind: "broken" | "review"; why: string }
  | { kind: "verified" | "unchecked" };

export function verdictOf(run: RunState): Verdict {
  const due = dueChecks(run);
  const last = run.actions.at(-1);
  const check = due.find(({ name }) => name === last?.check);
  if (check && last?.result?.outcome === "denied") return { kind: "unchecked" };
  if (check && last?.result?.outcome === "failed") {
    const { exitCode, code, output } = last.result;
    if (exitCode === undefined && code !== "TIMEOUT" && code !== "NOT_RESTORED")
      return { kind: "broken", why: `The check could not run: ${output}` };
    if (!last.original) return { kind: "failed", check };
    return {
      kind: "review",
      why: `\`${check.command}\` passes only with changes to its own files: ${run.survey?.altered.join(", ")}`,
    };
  }
  if (run.actions.filter(({ result }) => result?.outcome === "cancelled").length >= MAX_CHECK_CANCELS) {
    return { kind: "broken", why: "The check would not start." };
  }
  const unproven = due.find((each) => !stands(run, each));
  if (unproven) return { kind: "run", check: unproven, original: false };
  if (due.length === 0) return { kind: "unchecked" };
  if ((run.survey?.problem || run.survey?.uncertain) && !run.settings.acceptsChanges) {
    return {
      kind: "review",
      why: "The check passes, but Qi no longer knows all that the Session changed, and so cannot tell whether the check's own files were.",
    };
  }
  const untried = run.survey?.altered.length ? due.find((each) => passes(run, each, true).length === 0) : undefined;
  return untried ? { kind: "run", check: untried, original: true } : { kind: "verified" };
}

function dueChecks({ settings, changed, checkFailures }: RunState): Check[] {
  return settings.checks.filter(({ always, onRequest }) => !onRequest && (always || changed || checkFailures > 0));
}

function passes(run: RunState, { name }: Check, original: boolean): ActionState[] {
  return run.actions.filter(
    (each) => each.check === name && each.original === original && each.result?.outcome === "completed",
  );
}

/** A pass stands unless a later check, such as a formatter, has changed files since. */
export function stands(run: RunState, check: Check): boolean {
  const all = passes(run, check, false);
  const latest = all.at(-1);
  const next = latest && run.actions[run.actions.indexOf(latest) + 1];
  return latest !== undefined && (!next || next.snapshot === run.survey?.snapshot || all.length >= MAX_CHECK_ROUNDS);
}
