// How the events of an Action change the state.
import { asksForMore } from "../../proto/domain/remedy.ts";
import type { ActionDecided, ActionProposed, ActionReconciled, ActionSettled } from "../../proto/gen/qi/v1/events.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { hasVerdict } from "./actions.ts";
import { noteOnBaseline } from "./checks/notes.ts";
import { addCheckResult, forgetFailures } from "./checks/progress.ts";
import { canActOutside, progressOf, snapshotFor } from "./checks/runs.ts";
import { isOpeningRead, noteOnAction, noteOnInstructions, noteOnReconciliation } from "./notes-to-model.ts";
import { type ActionState, isEffect, type RunState, type State } from "./state.ts";
import { addNote, requireAction, requireLiveRun, updateAction, updateRun } from "./state-updates.ts";

export function applyActionProposed(state: State, proposed: ActionProposed): State {
  const { action: id, tool, arguments: args, callId, ...details } = proposed;
  const run = requireLiveRun(state);
  const check = run.settings.checks.find(({ name }) => name === proposed.check);
  // The user's approval of a check covers the runs that it is compared with, if those can leave no trace.
  const isComparison = proposed.files !== "final" && !canActOutside(run);
  const action: ActionState = {
    id,
    call: { id: callId, tool, arguments: args },
    ...details,
    snapshot: check && isAtGate(run) ? snapshotFor(run, check, proposed.files) : "",
    authority: isComparison
      ? run.actions.findLast((earlier) => earlier.check === proposed.check)?.authority
      : undefined,
    isConcurrent: state.concurrentTools.includes(tool),
    hasStarted: false,
  };
  return updateRun(
    { ...state, actionCount: state.actionCount + 1 },
    { actions: [...run.actions, action], hasAnswered: run.hasAnswered && proposed.by !== "model" },
  );
}

function isAtGate({ hasAnswered, scriptedCalls }: RunState): boolean {
  return hasAnswered || scriptedCalls !== undefined;
}

export function applyActionDecided(before: State, decided: ActionDecided): State {
  const { action, prepared, decision } = decided;
  const state = updateAction(before, action, { prepared });
  if (asksForMore(decided)) return updateRun(state, { refusal: undefined });
  const denial = decision?.denial;
  // A denial that wants something is put to the user, who may still grant it.
  if (!denial || denial.wants) return state;
  const { missing, refusal } = requireLiveRun(state);
  const lacksCapability = denial.missing !== "no_capability";
  const isRefusedGrant = prepared?.capability !== "read" && (lacksCapability || denial.flag !== "");
  return updateRun(state, {
    missing: lacksCapability ? [...new Set([...missing, denial.missing])] : missing,
    refusal: isRefusedGrant ? denial.message : refusal,
  });
}

export function applyActionSettled(before: State, { action: id, result }: ActionSettled): State {
  const action = requireAction(before, id);
  if (!result || action.result) throw new Error(`Action ${id} must settle once, with a result.`);
  const run = requireLiveRun(before);
  const note = action.hasStarted || isOpeningRead(run, action) ? noteOnAction(run, action, result) : "";
  const state = applyCheckResult(
    updateAction(addInstructions(addNote(before, note), result), id, { result }),
    action,
    result,
  );
  if (!isEffect(action)) return state;
  if (result.outcome === "denied") {
    // A workflow or an agent has left this tool out, and the user has no grant that would bring it back.
    if (result.code === "TOOL_NOT_ALLOWED") return state;
    return updateRun(state, { deniedEffect: result });
  }
  const mayHaveRun = action.hasStarted && result.code !== "NOT_STARTED";
  return mayHaveRun ? applyEffect(state, action, result) : state;
}

/** Reads that ran side by side may each bring the same instruction file, such as a nested AGENTS.md. */
function addInstructions(before: State, { instructions }: Result): State {
  const untold = instructions.filter(({ hash }) => !before.toldInstructions.includes(hash));
  if (untold.length === 0) return before;
  const toldInstructions = [...before.toldInstructions, ...untold.map(({ hash }) => hash)];
  return addNote({ ...before, toldInstructions }, noteOnInstructions(untold));
}

function applyCheckResult(state: State, action: ActionState, result: Result): State {
  const run = requireLiveRun(state);
  const check = run.settings.checks.find(({ name }) => name === action.check);
  if (!check || !hasVerdict(result)) return state;
  const progress = addCheckResult(progressOf(run, check), action.files, result, action.snapshot);
  const note = isAtGate(run) ? "" : noteOnBaseline(check, result);
  return updateRun(addNote(state, note), { checks: { ...run.checks, [check.name]: progress } });
}

function applyEffect(state: State, action: ActionState, result: Result): State {
  const { outcome, blocker } = result;
  const run = requireLiveRun(state);
  const capability = action.prepared?.capability;
  const unreconciled = outcome === "indeterminate" ? [...state.unreconciled, action.id] : state.unreconciled;
  // A delivery changes no file of the workspace.
  if (action.delivery) return { ...state, unreconciled };
  const isCheckOrHook = capability === "verify" || capability === "hook";
  const hasWritten = capability === "write" && outcome === "completed";
  const isModels = action.by === "model" || action.by === "program";
  return updateRun(
    { ...state, unreconciled },
    {
      isDiffOutdated: true,
      branch: result.branch ?? run.branch,
      hasChangedFiles: run.hasChangedFiles || hasWritten,
      // Running a check or a hook does not make up for work that was denied.
      deniedEffect: isCheckOrHook ? run.deniedEffect : undefined,
      refusal: isModels && blocker?.flag ? blocker.cause : run.refusal,
      lastEdit: isModels ? nextEditState(run, action, hasWritten) : run.lastEdit,
      checks: isModels && outcome === "completed" ? doubtFailuresAfter(run, action) : run.checks,
    },
  );
}

function nextEditState(
  { lastEdit }: RunState,
  { prepared, by }: ActionState,
  hasWritten: boolean,
): RunState["lastEdit"] {
  if (lastEdit === "asked") return lastEdit;
  if (hasWritten) return "untried";
  const hasRunCommand = prepared?.resources.some(({ kind }) => kind === "command");
  return hasRunCommand || (by === "model" && prepared?.capability === "verify") ? "none" : lastEdit;
}

/** If a check's command has passed for the model, its failure may have been a fluke, or is mended outside the files. */
function doubtFailuresAfter({ checks, settings }: RunState, { prepared }: ActionState): RunState["checks"] {
  const wasRun = (name: string): boolean =>
    settings.checks.some((check) => check.name === name && prepared?.summary.includes(check.command));
  return forgetFailures(checks, wasRun);
}

export function applyActionReconciled(state: State, { action, outcome }: ActionReconciled): State {
  const unreconciled = state.unreconciled.filter((id) => id !== action);
  return addNote({ ...state, unreconciled }, noteOnReconciliation(action, outcome));
}
