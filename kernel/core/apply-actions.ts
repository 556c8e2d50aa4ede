// How the events of an Action change the state.
import type {
  ActionDecided,
  ActionProposed,
  ActionReconciled,
  ActionSettled,
  Evidence,
} from "../../proto/gen/qi/v1/events.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { noteOnAction, noteOnAlteredCheck, noteOnFailedCheck, noteOnReconciliation } from "./notes-to-model.ts";
import { type ActionState, isEffect, type State } from "./state.ts";
import { addNote, requireAction, requireLiveRun, updateAction, updateRun } from "./state-updates.ts";

export function applyActionProposed(state: State, proposed: ActionProposed): State {
  const { action: id, tool, arguments: args, callId, ...details } = proposed;
  const run = requireLiveRun(state);
  const action: ActionState = {
    id,
    call: { id: callId, tool, arguments: args },
    ...details,
    snapshot: run.workspaceDiff?.snapshot ?? "",
    isConcurrent: state.concurrentTools.includes(tool),
    hasStarted: false,
  };
  return updateRun(
    { ...state, actionCount: state.actionCount + 1 },
    { actions: [...run.actions, action], hasAnswered: run.hasAnswered && proposed.by !== "model" },
  );
}

export function applyActionDecided(before: State, { action, prepared, decision }: ActionDecided): State {
  const state = updateAction(before, action, { prepared });
  const denial = decision?.denial;
  // A denial that wants something is put to the user, who may still grant it.
  if (!denial || denial.wants || denial.missing === "no_capability") return state;
  return updateRun(state, { missing: [...new Set([...requireLiveRun(state).missing, denial.missing])] });
}

export function applyActionSettled(before: State, { action: id, result }: ActionSettled): State {
  const action = requireAction(before, id);
  if (!result || action.result) throw new Error(`Action ${id} must settle once, with a result.`);
  const note = action.hasStarted ? noteOnAction(requireLiveRun(before), action, result) : "";
  const state = updateAction(addNote(before, note), id, { result });
  if (!isEffect(action)) return state;
  if (result.outcome === "denied") {
    // A workflow or an agent has left this tool out, and the user has no grant that would bring it back.
    return result.code === "TOOL_NOT_ALLOWED" ? state : updateRun(state, { deniedEffect: result });
  }
  const mayHaveRun = action.hasStarted && result.code !== "NOT_STARTED";
  return mayHaveRun ? applyEffect(state, action, result) : state;
}

function applyEffect(state: State, action: ActionState, { outcome }: Result): State {
  const run = requireLiveRun(state);
  const capability = action.prepared?.capability;
  const unreconciled = outcome === "indeterminate" ? [...state.unreconciled, action.id] : state.unreconciled;
  const isCheckOrHook = capability === "verify" || capability === "hook";
  const isObjection = action.hook === "end" && outcome === "failed";
  return updateRun(
    { ...state, unreconciled },
    {
      isDiffOutdated: true,
      hasChangedFiles: run.hasChangedFiles || (capability === "write" && outcome === "completed"),
      // Running a check or a hook does not make up for work that was denied.
      deniedEffect: isCheckOrHook ? run.deniedEffect : undefined,
      checkFailures: isObjection ? run.checkFailures + 1 : run.checkFailures,
    },
  );
}

export function applyActionReconciled(state: State, { action, outcome }: ActionReconciled): State {
  const unreconciled = state.unreconciled.filter((id) => id !== action);
  return addNote({ ...state, unreconciled }, noteOnReconciliation(action, outcome));
}

export function applyEvidence(state: State, evidence: Evidence): State {
  if (evidence.passed) return state;
  const output = requireAction(state, evidence.action).result?.output ?? "";
  if (evidence.putBack.length > 0) return addNote(state, noteOnAlteredCheck(evidence, output));
  const checkFailures = requireLiveRun(state).checkFailures + 1;
  return updateRun(addNote(state, noteOnFailedCheck(evidence.command, output)), { checkFailures });
}
