// The agent loop: what follows from a state, with no news from outside. `advance` returns nothing
// when the Run has to wait for the model, an Action or a survey.
import type { Errand, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import { type Plan, type Result, type RunReason, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { proposal, settlement } from "./actions.ts";
import { verdictOf } from "./gate.ts";
import { endHooks, hookWithdrawal } from "./hooks.ts";
import { MAX_CHECK_FAILURES, MAX_CUT_REPLIES, MAX_EMPTY_REPLIES, MAX_MISMATCHES } from "./limits.ts";
import { effectsOf, HANDOFF, LAST_WORKING_STEP, todosOpen } from "./notes.ts";
import { type ActionState, type Body, isEffect, liveRun, owesTodos, type RunState, type State } from "./state.ts";

const COMPLETED: RunStopping = { status: "completed", reason: "no_reason", message: "" };

export function advance(state: State): Body[] {
  const run = liveRun(state);
  if (!run || run.call) return [];
  const lost = run.actions.find(({ result }) => result?.outcome === "indeterminate");

  if (run.actions.some(({ result }) => !result)) {
    return run.actions.flatMap((action) => {
      const refusal = !action.result && withdrawal(run, action, lost);
      return refusal ? settlement(run, action, refusal) : [];
    });
  }

  if (lost) return end(state, run, parked("indeterminate", `It is not known how much of ${lost.id} ran.`));
  if (run.stopping) return end(state, run, run.stopping);
  if (run.settings.errand) return errand(state, run, run.settings.errand);
  if (run.lead) return led(state, run, run.lead);
  if (run.steps >= run.lastStep) return end(state, run, parked("budget", "The step budget is spent."));
  if (run.cuts >= MAX_CUT_REPLIES) return end(state, run, failed("The model's replies keep hitting its output limit."));
  if (run.emptyReplies >= MAX_EMPTY_REPLIES)
    return end(state, run, failed(`The model sent ${MAX_EMPTY_REPLIES} empty replies in a row. Try another --model.`));
  if (run.mismatches.length >= MAX_MISMATCHES)
    return end(state, run, failed(`The model's answers do not fit the output schema. ${run.mismatches.at(-1)}`));
  return run.answered && !owesTodos(state, run) ? gate(state, run) : step(state, run);
}

/** Why an open Action will not run. An effect that has started is never withdrawn. */
function withdrawal(run: RunState, action: ActionState, lost?: ActionState): Result | undefined {
  if (action.started && isEffect(action)) return undefined;
  const inner = run.actions.filter(({ within }) => within === action.id);
  if (inner.some((each) => each.started && isEffect(each) && !each.result)) return undefined;
  const cut = (code: string, why: string): Result =>
    unmet("cancelled", code, `${inner.length > 0 ? "Cut short" : "Not run"}: ${why}\n${effectsOf(inner)}`.trim());
  if (run.stopping) return cut("RUN_STOPPED", "the Run was stopped.");
  if (lost) return cut("SIBLING_INDETERMINATE", `the outcome of ${lost.id} is unknown.`);
  const hooked = hookWithdrawal(run, action);
  if (hooked || action.by !== "model") return hooked;
  if (run.steps >= run.lastStep) return unmet("cancelled", "STEP_BUDGET", "Not run: the step budget is spent.");
  const limit = run.settings.options?.maxActionsPerStep ?? 0;
  if (run.actions.filter(({ by }) => by === "model").indexOf(action) < limit) return undefined;
  return unmet("failed", "ACTION_BATCH_LIMIT", `Not run: a step takes at most ${limit} calls. Send this one again.`);
}

/** Which budget of money or tokens allows no further Step, if any. */
export function overspent({ settings, spentUsd, spentTokens }: RunState): string | undefined {
  const { maxCostUsd, maxTokens } = settings.options ?? {};
  if (maxTokens && spentTokens >= maxTokens) return `The budget of ${maxTokens} tokens is spent.`;
  if (!maxCostUsd) return undefined;
  if (spentUsd === undefined) return "The provider did not count a Step's tokens, so --max-cost cannot be kept.";
  return spentUsd >= maxCostUsd ? `The budget of $${maxCostUsd} is spent.` : undefined;
}

function step(state: State, run: RunState): Body[] {
  const spent = overspent(run);
  if (spent) return end(state, run, parked("budget", spent));
  const number = run.steps + 1;
  const budget = [[HANDOFF], [LAST_WORKING_STEP]][run.lastStep - number] ?? [];
  const todos = owesTodos(state, run) ? [todosOpen(state.todos.open)] : [];
  const value = { step: number, notes: [...state.notes, ...todos, ...budget], handoff: number === run.lastStep };
  return [{ $case: "stepStarted", value }];
}

function gate(state: State, run: RunState): Body[] {
  if (run.dirty) return [];
  if (underReview(state, run)) return end(state, run, parked("review", "The plan waits for your review."));
  const { objection, due } = endHooks(run);
  if (objection) return retry(state, run, `A hook says that the work is not done: ${objection.output}`);
  if (due) return [proposal(state.actions + 1, due, "runtime", { hook: "end" })];
  const verdict = verdictOf(run);
  if (verdict.kind === "run") {
    const { check, original } = verdict;
    const call = (original ? check.originalCall : check.call) ?? ToolCall.create();
    return run.survey ? [proposal(state.actions + 1, call, "runtime", { check: check.name, original })] : [];
  }
  const verified = verdict.kind === "verified";
  if (run.denied) {
    const reason = run.denied.code === "UNRECONCILED_EFFECT" ? "indeterminate" : "denied";
    return end(state, run, parked(reason, run.denied.output), verified);
  }
  switch (verdict.kind) {
    case "verified":
    case "unchecked":
      return end(state, run, COMPLETED, verified);
    case "broken":
      return end(state, run, failed(verdict.why));
    case "review":
      return end(state, run, parked("review", verdict.why));
    case "failed": {
      const how = run.lead ? "fails in the workspace" : `still fails after ${run.checkFailures} tries`;
      return retry(state, run, `\`${verdict.check.command}\` ${how}.`);
    }
  }
}

/** The model is sent back to work, as long as it has tries left. */
function retry(state: State, run: RunState, why: string): Body[] {
  return !run.lead && run.checkFailures < MAX_CHECK_FAILURES
    ? step(state, run)
    : end(state, run, parked("unverified", why));
}

/** A call that was lost before it began is proposed again. */
function led(state: State, run: RunState, calls: readonly ToolCall[]): Body[] {
  const results = run.actions.flatMap(
    ({ check, hook, result }) => (!check && hook === "no_hook" && result?.code !== "NOT_STARTED" && result) || [],
  );
  const short = results.find(({ outcome }) => outcome !== "completed");
  if (short) return end(state, run, parked(short.outcome === "denied" ? "denied" : "unverified", short.output));
  const next = calls[results.length];
  return next ? [proposal(state.actions + 1, next, "runtime")] : gate(state, run);
}

function underReview({ plan }: State, run: RunState): Plan | undefined {
  return run.settings.authority?.mode === "plan" ? plan : undefined;
}

function errand(state: State, run: RunState, { call = ToolCall.create(), rewinds }: Errand): Body[] {
  const result = run.actions[0]?.result;
  if (!result) return [proposal(state.actions + 1, call, "user")];
  if (result.outcome !== "completed") return end(state, run, failed(result.output));
  const ending = end(state, run, COMPLETED);
  if (!rewinds || ending.length === 0) return ending;
  // The model hears of a rewind only if some files could not go back with it.
  const notes = result.conflicts.length > 0 ? [...rewinds.notes, ...state.notes.slice(-1)] : rewinds.notes;
  return [{ $case: "contextRewound", value: { ...rewinds, notes } }, ...ending];
}

/** A Run ends only once the log says what it changed. */
function end(state: State, run: RunState, how: RunStopping, verified = false): Body[] {
  if (run.dirty) return [];
  const { text, steps, usage, costUsd } = run;
  const openTodos = run.settings.errand ? [] : [...state.todos.open];
  const lists = { missing: [...run.missing], unreconciled: [...state.unreconciled], openTodos };
  const plan = how.reason === "review" ? underReview(state, run) : undefined;
  const totals = { text, steps, usage, costUsd };
  return [
    {
      $case: "runEnded",
      value: { run: run.settings.run, ...how, verified, ...totals, ...lists, plan, continues: false },
    },
  ];
}

export function parked(reason: RunReason, message: string): RunStopping {
  return { status: "parked", reason, message };
}

function failed(message: string): RunStopping {
  return { status: "failed", reason: "no_reason", message };
}
