// The user's own shell command, or an undo. Either is a Run of one call, with no model and no checks.
import type { EventBody } from "../../../proto/domain/events.ts";
import type { CommandRun, UndoRun } from "../../../proto/gen/qi/v1/events.ts";
import { proposeAction } from "../actions.ts";
import { endRun } from "../end.ts";
import type { RunState, State } from "../state.ts";
import { COMPLETED, stoppedWith } from "../stops.ts";

export function advanceUserOperation(state: State, run: RunState, operation: CommandRun | UndoRun): EventBody[] {
  const result = run.actions[0]?.result;
  if (!result) return [proposeAction(state.actionCount + 1, operation.call, "user")];
  if (result.outcome !== "completed") return endRun(state, run, stoppedWith("failed", result.output));
  const ending = endRun(state, run, COMPLETED);
  const rewind = "rewinds" in operation ? operation.rewinds : undefined;
  if (!rewind || ending.length === 0) return ending;
  // The model hears of a rewind only if some files could not go back. The last note is the one on this undo.
  const notes = result.conflicts.length > 0 ? [...rewind.notes, ...state.notes.slice(-1)] : rewind.notes;
  return [{ $case: "contextRewound", value: { ...rewind, notes } }, ...ending];
}
