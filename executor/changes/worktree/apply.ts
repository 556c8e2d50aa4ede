// What applying a worktree brings into the user's workspace.
import { MAX_SECRET_FILE_BYTES } from "../../base/limits.ts";
import { gitDirectories } from "../../files/repository.ts";
import { WITHHELD } from "../../sandbox/masks.ts";
import { ChangeSet } from "../change-set.ts";
import { type Change, childOf, decodePath, encodePath, hasSameContent, kindOf } from "../entry.ts";
import { dependencyDirectoryOf, isGenerated } from "../generated.ts";
import { classify } from "../report/classify.ts";
import { readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { compareWithBase, madeAtOf } from "./base.ts";
import { opposite } from "./deliveries.ts";
import { sharedIn } from "./shared.ts";
import { entryIn, readUpper, unshare } from "./unshare.ts";

/** Undoing these changes makes the worktree's own in the origin. */
export async function changesToApply(worktree: Workspace, origin: Workspace): Promise<ChangeSet> {
  for (const shared of sharedIn(worktree.scope)) if (shared.isFilled) await unshare(worktree, shared);
  let changes = [...(await compareWithBase(worktree, origin)), ...newGitDirectories(worktree, origin)];
  for (const shared of sharedIn(worktree.scope)) {
    const top = encodePath(shared.path);
    changes = changes.concat(
      (await readUpper(shared)).map((change) => ({ ...change, path: childOf(top, change.path) })),
    );
  }
  const set = new ChangeSet(origin, changes.map(opposite));
  await classify(set, worktree);
  const madeAt = Math.floor(madeAtOf(worktree) * 1000);
  for (const change of changes) {
    if (set.sensitive.has(change.path) && isAboutPlaceholder(origin, change)) {
      set.histories.delete(change.path);
      set.unrestorable.push(`${decodePath(change.path)} (the worktree had only a placeholder for it)`);
      continue;
    }
    const isOutput = !set.isSource(change.path) && isGenerated(change.path) && kindOf(change.after) === "file";
    if (isOutput) set.histories.set(change.path, [opposite(asOutput(origin, change, madeAt))]);
  }
  return set;
}

/** A placeholder must neither take the real file's place, nor take that file along when it goes. */
function isAboutPlaceholder({ store, tree }: Workspace, { path, before, after }: Change): boolean {
  if (!after)
    return kindOf(before) === "file" && !hasSameContent(before, tree.look(path)) && tree.look(path) !== undefined;
  return (
    kindOf(after) === "file" &&
    after.size <= MAX_SECRET_FILE_BYTES &&
    Boolean(readContent(store, after)?.includes(WITHHELD))
  );
}

/** The directories of submodules and linked worktrees that were added in the worktree. Their files point to them. */
function newGitDirectories(worktree: Workspace, origin: Workspace): Change[] {
  const { tree, git } = worktree;
  const directories = gitDirectories(worktree.realPathOf(git.common))
    .slice(1)
    .map((real) => worktree.pathOf(real));
  const inOrigin = (path: string): string => origin.git.common + path.slice(git.common.length);
  // One that the user has removed since is as absent there as a new one, and older than the worktree.
  const isNew = (path: string): boolean => (tree.look(path)?.mtime ?? 0) >= madeAtOf(worktree) * 1000;
  const added = directories.filter(
    (path) => isNew(path) && origin.tree.isDirectory(origin.git.common) && !origin.tree.stat(inOrigin(path)),
  );
  const paths = new Set(added.flatMap((top) => [top, ...[...tree.walk(top)].map(([path]) => path)]));
  return [...paths].map((path) => ({ path: inOrigin(path), after: entryIn(tree, path) }));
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
