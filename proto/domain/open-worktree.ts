// Whether a Session has an open worktree: a copy of the workspace that has been neither applied nor dropped. The kernel
// and the front ends both fold events through this.
import type { EventBody } from "./events.ts";
import { asKind } from "./run-kinds.ts";

export interface OpenWorktree {
  /** It is empty if no worktree is open. */
  readonly path: string;
  /** When the live Run's end closes the worktree. */
  readonly closesAtEnd: "never" | "if completed" | "always";
}

export const NO_WORKTREE: OpenWorktree = { path: "", closesAtEnd: "never" };

export function foldOpenWorktree(before: OpenWorktree, body: EventBody): OpenWorktree {
  switch (body.$case) {
    case "runStarted":
    case "runResumed": {
      const path = body.value.worktree || before.path;
      // A child's changes go to its parent when it ends.
      if (body.value.options?.child) return { path, closesAtEnd: "always" };
      return { path, closesAtEnd: asKind(body.value, "undo")?.closesWorktree ? "if completed" : "never" };
    }
    case "actionSettled": {
      // An apply that could not bring everything over leaves the worktree open.
      const { conflicts = [], obstacles = [] } = body.value.result ?? {};
      const leftSomething = conflicts.length > 0 || obstacles.length > 0;
      return leftSomething && before.closesAtEnd === "if completed" ? { ...before, closesAtEnd: "never" } : before;
    }
    case "runEnded": {
      const hasCompleted = body.value.status === "completed";
      const closes = before.closesAtEnd === "always" || (before.closesAtEnd === "if completed" && hasCompleted);
      return closes ? NO_WORKTREE : before;
    }
    case "sessionForked":
      return NO_WORKTREE;
    default:
      return before;
  }
}
