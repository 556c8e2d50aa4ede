// The user's own shell command, or an undo. Either is a Run of one call, with no model and no checks.
import type { EventBody } from "../../../proto/domain/events.ts";
import { stateProblem } from "../../../proto/domain/problems/index.ts";
import type { CommandRun, UndoRun } from "../../../proto/gen/qi/v1/events.ts";
import { proposeAction } from "../actions.ts";
import { endRun } from "../end.ts";
import type { RunState, State } from "../state.ts";
import { COMPLETED, stoppedWith } from "../stops.ts";

export function advanceUserOperation(state: State, run: RunState, operation: CommandRun | UndoRun): EventBody[] {
  const result = run.actions[0]?.result;
  if (!result) return [proposeAction(state.actionCount + 1, operation.call, "user")];
  if (result.outcome !== "completed") return endRun(state, run, stoppedWith("failed", result.output));
  const ending = endUserOperation(state, run);
  const rewind = "rewinds" in operation ? operation.rewinds : undefined;
  if (!rewind || ending.length === 0) return ending;
  // The model hears of a rewind only if some files could not go back. The last note is the one on this undo.
  const notes = result.conflicts.length > 0 ? [...rewind.notes, ...state.notes.slice(-1)] : rewind.notes;
  return [{ $case: "contextRewound", value: { ...rewind, notes } }, ...ending];
}

/**
 * The operation has checks only if it applies a verified worktree. What has arrived is then verified too, unless it
 * differs from the files that the checks ran on, as it does if the user has changed either side since.
 */
function endUserOperation(state: State, run: RunState): EventBody[] {
  if (run.settings.checks.length === 0) return endRun(state, run, COMPLETED);
  const arrived = run.workspaceDiff?.snapshot;
  if (arrived && arrived === state.runBeforeOperation?.workspaceDiff?.snapshot)
    return endRun(state, run, COMPLETED, true);
  return endRun(state, run, { ...COMPLETED, ...stateProblem("appliedFilesDiffer") });
}
