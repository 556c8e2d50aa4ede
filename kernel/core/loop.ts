// The agent loop: what follows from a state without any further input.
import type { EventBody } from "../../proto/domain/events.ts";
import { failureResult } from "../../proto/domain/results.ts";
import { kindOf } from "../../proto/domain/run-kinds.ts";
import type { RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { proposeAction, resultsOfAttempted, settleAction } from "./actions.ts";
import { stopIfOverspent } from "./budgets.ts";
import { endRun, planUnderReview } from "./end.ts";
import { judge } from "./gate.ts";
import { examineEndHooks, resultIfBlockedByHook } from "./hooks.ts";
import { advanceUserOperation } from "./kinds/user-operation.ts";
import { MAX_CHECK_FAILURES, MAX_CUT_REPLIES, MAX_EMPTY_REPLIES, MAX_MISMATCHES } from "./limits.ts";
import { HANDOFF, LAST_WORKING_STEP, listProgramEffects, noteOnOpenTodos } from "./notes-to-model.ts";
import { type ActionState, isStartedEffect, liveRun, mustReturnToTodos, type RunState, type State } from "./state.ts";
import { COMPLETED, failed, parked, stoppedWith } from "./stops.ts";

/** Returns no events when the Run has to wait for the model, an Action or a diff of the workspace. */
export function advance(state: State): EventBody[] {
  const run = liveRun(state);
  if (!run || run.modelCall) return [];
  const indeterminate = run.actions.find(({ result }) => result?.outcome === "indeterminate");
  const unsettled = run.actions.filter(({ result }) => !result);
  if (unsettled.length > 0) {
    return unsettled.flatMap((action) => {
      const result = resultIfNotToRun(run, action, indeterminate);
      return result ? settleAction(run, action, result) : [];
    });
  }

  if (indeterminate) return endRun(state, run, parked("indeterminate", "outcomeUnknown", { action: indeterminate.id }));
  if (run.stopping) return endRun(state, run, run.stopping);
  const kind = kindOf(run.settings);
  if (kind.$case === "command" || kind.$case === "undo") return advanceUserOperation(state, run, kind.value);
  if (run.scriptedCalls) return advanceScript(state, run, run.scriptedCalls);
  const stop = stopIfModelCannotGoOn(run);
  if (stop) return endRun(state, run, stop);
  return run.hasAnswered && !mustReturnToTodos(state, run) ? advanceGate(state, run) : startStep(state, run);
}

/** Returns the result of an unsettled Action that will not run. An effect that has started is never withdrawn. */
function resultIfNotToRun(
  run: RunState,
  action: ActionState,
  indeterminate: ActionState | undefined,
): Result | undefined {
  if (isStartedEffect(action)) return undefined;
  const programCalls = run.actions.filter(({ within }) => within === action.id);
  if (programCalls.some((call) => isStartedEffect(call) && !call.result)) return undefined;
  const cancel = (code: string, why: string): Result => {
    const what = programCalls.length > 0 ? "Cut short" : "Not run";
    return failureResult("cancelled", code, `${what}: ${why}\n${listProgramEffects(programCalls)}`.trim());
  };
  if (run.stopping) return cancel("RUN_STOPPED", "the Run was stopped.");
  if (indeterminate) return cancel("SIBLING_INDETERMINATE", `the outcome of ${indeterminate.id} is unknown.`);
  return resultIfBlockedByHook(run, action) ?? resultIfOverLimit(run, action);
}

function resultIfOverLimit(run: RunState, action: ActionState): Result | undefined {
  if (action.by !== "model") return undefined;
  if (run.steps >= run.lastStep) return failureResult("cancelled", "STEP_BUDGET", "Not run: the step budget is spent.");
  const limit = run.settings.options?.maxActionsPerStep ?? 0;
  const position = run.actions.filter(({ by }) => by === "model").indexOf(action);
  if (position < limit) return undefined;
  const message = `Not run: a step takes at most ${limit} calls. Send this one again.`;
  return failureResult("failed", "ACTION_BATCH_LIMIT", message);
}

function stopIfModelCannotGoOn(run: RunState): RunStopping | undefined {
  if (run.steps >= run.lastStep) return parked("budget", "stepsSpent");
  if (run.cutReplies >= MAX_CUT_REPLIES) return failed("repliesCut");
  if (run.emptyReplies >= MAX_EMPTY_REPLIES) return failed("repliesEmpty", { count: MAX_EMPTY_REPLIES });
  if (run.mismatches.length >= MAX_MISMATCHES) return failed("answersMismatch", { cause: run.mismatches.at(-1) ?? "" });
  return undefined;
}

function startStep(state: State, run: RunState): EventBody[] {
  const overspent = stopIfOverspent(run);
  if (overspent) return endRun(state, run, overspent);
  const step = run.steps + 1;
  const handoff = step === run.lastStep;
  const notes = [...state.notes];
  if (mustReturnToTodos(state, run)) notes.push(noteOnOpenTodos(state.todos.open));
  if (handoff) notes.push(HANDOFF);
  if (step === run.lastStep - 1) notes.push(LAST_WORKING_STEP);
  return [{ $case: "stepStarted", value: { step, notes, handoff } }];
}

/** Proposes the scripted calls one after another, and then goes to the gate. */
function advanceScript(state: State, run: RunState, calls: readonly ToolCall[]): EventBody[] {
  const results = resultsOfAttempted(run.actions.filter(({ check, hook }) => !check && hook === "no_hook"));
  const failure = results.find(({ outcome }) => outcome !== "completed");
  if (failure) {
    const reason = failure.outcome === "denied" ? "denied" : "unverified";
    return endRun(state, run, stoppedWith("parked", failure.output, reason));
  }
  const next = calls[results.length];
  return next ? [proposeAction(state.actionCount + 1, next, "runtime")] : advanceGate(state, run);
}

/** The work is said to be done. The `end` hooks run first and then the checks, one at a time. */
function advanceGate(state: State, run: RunState): EventBody[] {
  if (run.isDiffOutdated) return [];
  if (planUnderReview(state, run)) return endRun(state, run, parked("review", "planAwaitsReview"));
  const { objection, next } = examineEndHooks(run);
  if (objection) return sendBack(state, run, parked("unverified", "hookObjects", { cause: objection.output }));
  if (next) return [proposeAction(state.actionCount + 1, next, "runtime", { hook: "end" })];

  const verdict = judge(run);
  if (verdict.kind === "run") {
    // Evidence names the files that the check ran on, so those have to be known first.
    if (!run.workspaceDiff) return [];
    const { check, original } = verdict;
    const call = original ? check.originalCall : check.call;
    return [proposeAction(state.actionCount + 1, call, "runtime", { check: check.name, original })];
  }
  const verified = verdict.kind === "verified";
  if (run.deniedEffect) {
    const reason = run.deniedEffect.code === "UNRECONCILED_EFFECT" ? "indeterminate" : "denied";
    return endRun(state, run, stoppedWith("parked", run.deniedEffect.output, reason), verified);
  }
  switch (verdict.kind) {
    case "verified":
    case "unchecked":
      return endRun(state, run, COMPLETED, verified);
    case "stop":
      return endRun(state, run, verdict.how);
    case "failed": {
      const values = { command: verdict.check.command, tries: run.checkFailures };
      return sendBack(state, run, parked("unverified", run.scriptedCalls ? "checkFails" : "checkStillFails", values));
    }
  }
}

/** Sends the model back to work if it has tries left, and otherwise stops the Run. */
function sendBack(state: State, run: RunState, otherwise: RunStopping): EventBody[] {
  const canTryAgain = !run.scriptedCalls && run.checkFailures < MAX_CHECK_FAILURES;
  return canTryAgain ? startStep(state, run) : endRun(state, run, otherwise);
}
