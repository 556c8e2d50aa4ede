// Runs a "reversal" and collects its outcome. That is an undo, a redo, a rewind, or applying or dropping a worktree.

import { randomUUID } from "node:crypto";
import type { ContextRewound, RunEnded } from "../../proto/gen/qi/v1/events.ts";
import type { Reversal, SessionSummary, Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Obstacle } from "../../proto/gen/qi/v1/types.ts";
import type { Connection } from "./client.ts";
import { describeProblem, type Language } from "./problem-words/index.ts";

export interface UndoRequest {
  reversal: Partial<Reversal>;
  /** The `seq` of the last event when the user saw the preview. The reversal is refused if the log has grown since. */
  onlyAt?: number;
  /** The language in which a service's problem is reported. */
  language?: Language;
}

export interface UndoOutcome {
  /** The files that were not changed, because of a conflict. */
  conflicts: string[];
  /** The git state, such as a branch that has since moved, that kept something from being undone. */
  obstacles: Obstacle[];
  /** How many old Runs were evicted from the undo store to make room for this undo's own recording. */
  agedOut: number;
  /** It is set if the undo also changed the conversation. */
  rewound?: ContextRewound;
  /** After a worktree is applied, `verified` here says that the workspace has the very files that were verified. */
  ended?: RunEnded;
}

/** Returns the name of the command that asks for this reversal. */
export function nameUndoCommand({ worktree = "keep", rewind, redo }: Partial<Reversal>): string {
  if (worktree !== "keep") return worktree;
  if (rewind) return "rewind";
  return redo ? "redo" : "undo";
}

export async function runUndo(
  qi: Connection,
  { id, workspace }: Pick<SessionSummary, "id" | "workspace">,
  undo: UndoRequest,
  onUpdate: (update: Update) => Promise<void> | void,
): Promise<UndoOutcome> {
  const kind = { $case: "undo", value: undo.reversal } as const;
  const request = { session: id, workspace, request: randomUUID(), kind, onlyAt: undo.onlyAt };
  const outcome: UndoOutcome = { conflicts: [], obstacles: [], agedOut: 0 };
  for await (const update of qi.follow(0, (after) => qi.kernel.drive({ ...request, after }))) {
    await onUpdate(update);
    for (const { body } of update.events) {
      if (body?.$case === "actionSettled") {
        outcome.conflicts = body.value.result?.conflicts ?? [];
        outcome.obstacles = body.value.result?.obstacles ?? [];
      }
      if (body?.$case === "workspaceDiffed") outcome.agedOut += body.value.agedOut;
      if (body?.$case === "runEnded") outcome.ended = body.value;
      if (body?.$case === "contextRewound") outcome.rewound = body.value;
      if (body?.$case === "runEnded" && body.value.status !== "completed")
        throw new Error(
          `The ${nameUndoCommand(undo.reversal)} did not finish. It is safe to run again.\n${describeProblem(body.value, undo.language)}`,
        );
    }
  }
  return outcome;
}
