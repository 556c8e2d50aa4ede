// Suggests the command to type after a Run has ended, such as `qi resume`.

import { findRemedy } from "../../proto/domain/remedy.ts";
import { isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { Delivery } from "../../proto/gen/qi/v1/delivery.ts";
import type { RunEnded } from "../../proto/gen/qi/v1/events.ts";
import type { Remedy, SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import type { RunEnding } from "../client/run-summary.ts";

/** `flags` are appended to the command, because a resumed Run would not inherit them. */
export function nextCommand(ending: RunEnding, flags: readonly string[] = []): string | undefined {
  const { session, started, ended, goal, model, hasOpenWorktree, blockingFlag } = ending;
  // The user cannot resume a child Session, or start a Run in it.
  if (started?.options?.child) return undefined;
  if (ended.status === "completed") return hasOpenWorktree ? closeWorktree(session, ended.delivery) : undefined;
  const isOver = goal?.status === "cancelled" || (isUserOperation(started) && ended.reason !== "delivery");
  if (isOver && ended.unreconciled.length === 0) return undefined;
  const remedy = findRemedy({ ended, options: model.options, isGoal: goal !== undefined, blockingFlag });
  return carryOn(session, ended, remedy, flags);
}

/** Works like `nextCommand` for a Session in a list, which may also be live. */
export function nextCommandInList({
  id,
  parent,
  status,
  reason,
  worktree,
  goal,
  asking,
  outcome,
}: SessionSummary): string | undefined {
  if (parent) return undefined;
  if (status === "running") return asking ? `qi --session ${id}` : `qi attach ${id}`;
  const { remedy, problem, delivery } = outcome ?? {};
  const isRejected = reason === "review" && outcome?.isUndone;
  const isOver = !remedy || status === "completed" || isRejected || (remedy.isGoal && goal?.status === "cancelled");
  if (isOver) return worktree ? closeWorktree(id, delivery) : undefined;
  // Without --as, this shows what the effect was, which a list does not.
  if (remedy.unreconciled) return `qi reconcile ${id} ${remedy.unreconciled}`;
  return carryOn(id, { reason, problem }, remedy, []);
}

/** Returns the command that takes back the changes that a Session has parked to have reviewed. */
export function rejectCommand({ id, status, reason, worktree, outcome }: SessionSummary): string | undefined {
  if (status !== "parked" || reason !== "review" || !outcome?.hasChanges || outcome.isUndone) return undefined;
  return worktree ? `qi worktree drop ${id}` : `qi undo ${id}`;
}

/** Once a branch has a worktree's changes, the worktree is no longer needed. */
function closeWorktree(session: string, delivery: Delivery | undefined): string {
  return `qi worktree ${delivery?.isOnBranch ? "drop" : "apply"} ${session}`;
}

function carryOn(
  session: string,
  { reason, problem }: Pick<RunEnded, "reason" | "problem">,
  remedy: Remedy,
  flags: readonly string[],
): string {
  const { unreconciled, awaitsPlanReview, isGoal, lacking } = remedy;
  if (unreconciled) return `qi reconcile ${session} ${unreconciled} --as completed/failed`;
  const grants = lacking.length > 0 ? [`--allow ${lacking.join(",")}`] : [];
  const join = (...words: string[]): string => [...words, ...flags].join(" ");
  if (awaitsPlanReview) return join("qi plan accept", session, ...grants);
  if (reason === "delivery") return join("qi deliver", session);
  if (reason === "review") return join(isGoal ? `qi goal accept ${session}` : `qi resume ${session} --accept`);
  const resume = isGoal ? `qi goal resume ${session}` : `qi resume ${session}`;
  if (reason === "question") return `${join(resume)} --answer TEXT`;
  if (problem?.code === "checkFailedBefore") return join(resume, "--no-new-failures");
  if (reason !== "denied") return join(resume);
  const unblockingFlags = [remedy.flag, remedy.isModeReadOnly ? "--mode agent" : "", remedy.isSafe ? "--no-safe" : ""];
  return join(resume, ...grants, ...unblockingFlags.filter(Boolean));
}
