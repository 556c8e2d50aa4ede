// Small changes to the state, each of which returns a copy.
import { type ActionState, liveRun, type ModelCall, type RunState, type State } from "./state.ts";

export function requireLiveRun(state: State): RunState {
  const run = liveRun(state);
  if (!run) throw new Error("This event needs a live Run.");
  return run;
}

export function requireAction(state: State, id: string): ActionState {
  const action = requireLiveRun(state).actions.find((candidate) => candidate.id === id);
  if (!action) throw new Error(`Action ${id} is not in the current Step.`);
  return action;
}

export function updateRun(state: State, change: Partial<RunState>): State {
  return { ...state, run: { ...requireLiveRun(state), ...change } };
}

export function updateModelCall(state: State, change: Partial<ModelCall>): State {
  const { modelCall } = requireLiveRun(state);
  return updateRun(state, { modelCall: modelCall && { ...modelCall, ...change } });
}

export function updateAction(state: State, id: string, change: Partial<ActionState>): State {
  const target = requireAction(state, id);
  const actions = requireLiveRun(state).actions.map((action) =>
    action === target ? { ...action, ...change } : action,
  );
  return updateRun(state, { actions });
}

/** Adds a note for the model's next Step. An empty note adds nothing. */
export function addNote(state: State, note: string): State {
  return note ? { ...state, notes: [...state.notes, note] } : state;
}
