// What applying a worktree brings into the user's workspace.
import { dirname } from "node:path";
import { look } from "../../workspace/places.ts";
import { ChangeSet } from "../change-set.ts";
import { type Change, childOf, encodePath, kindOf } from "../entry.ts";
import { dependencyDirectoryOf, isGenerated } from "../generated.ts";
import { classify } from "../report/classify.ts";
import type { Workspace } from "../workspace.ts";
import { compareWithBase } from "./base.ts";
import { opposite } from "./deliveries.ts";
import { sharedIn } from "./shared.ts";
import { readUpper } from "./unshare.ts";

/** Undoing these changes makes the worktree's own in the origin. */
export async function changesToApply(worktree: Workspace, origin: Workspace): Promise<ChangeSet> {
  let changes = await compareWithBase(worktree, origin);
  for (const shared of sharedIn(worktree.scope)) {
    const top = encodePath(shared.path);
    changes = changes.concat(
      (await readUpper(shared)).map((change) => ({ ...change, path: childOf(top, change.path) })),
    );
  }
  const set = new ChangeSet(origin, changes.map(opposite));
  await classify(set, worktree);
  const madeAt = Math.floor((look(dirname(worktree.scope.workspace))?.birthtimeMs ?? 0) * 1000);
  for (const change of changes) {
    const isOutput = !set.isSource(change.path) && isGenerated(change.path) && kindOf(change.after) === "file";
    if (isOutput) set.histories.set(change.path, [opposite(asOutput(origin, change, madeAt))]);
  }
  return set;
}

/**
 * The worktree's build output replaces the user's without a conflict, and an undo brings theirs back. It is dated to
 * when the worktree was made, so that a build tool finds it older than whatever the user has edited since.
 */
function asOutput({ tree }: Workspace, { path, before, after }: Change, madeAt: number): Change {
  const now = tree.look(path);
  const dated = after && !dependencyDirectoryOf(path) ? { ...after, mtime: madeAt || 1 } : after;
  return { path, before: kindOf(now) === "file" ? now : before, after: dated };
}
