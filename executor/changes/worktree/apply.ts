// Works out what applying a worktree brings into the user's workspace.

import { MAX_SECRET_FILE_BYTES } from "../../base/limits.ts";
import { dependencyDirectoryOf, isGenerated } from "../../files/generated-directories.ts";
import { listGitDirectories } from "../../files/git/repository.ts";
import { childOf, decodePath, encodePath } from "../../files/tree/encoded-paths.ts";
import { hasSameContent, kindOf } from "../../files/tree/entry.ts";
import { WITHHELD_MARK } from "../../sandbox/masks.ts";
import { listSharedIn } from "../../sandbox/shared-dependencies.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { classifyPaths } from "../report/classify.ts";
import { readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { compareWithBase, madeAtOf } from "./base-listing.ts";
import { invertChange } from "./child-changes.ts";
import { entryIn, readUpper, unshare } from "./copy-shared-dependencies.ts";

/** Returns the opposite of the worktree's changes, so that undoing them makes those changes in the origin. */
export async function changesToApply(worktree: Workspace, origin: Workspace): Promise<ChangeSet> {
  for (const shared of listSharedIn(worktree.scope)) {
    if (shared.isFilled) await unshare(worktree, shared);
  }
  let changes = [...(await compareWithBase(worktree, origin)), ...newGitDirectories(worktree, origin)];
  for (const shared of listSharedIn(worktree.scope)) {
    const top = encodePath(shared.path);
    changes = changes.concat(
      (await readUpper(shared)).map((change) => ({ ...change, path: childOf(top, change.path) })),
    );
  }
  const set = new ChangeSet(origin, changes.map(invertChange));
  await classifyPaths(set, worktree);
  const madeAt = Math.floor(madeAtOf(worktree) * 1000);
  for (const change of changes) {
    if (set.sensitive.has(change.path) && isAboutPlaceholder(origin, change)) {
      set.histories.delete(change.path);
      set.unrestorable.push(`${decodePath(change.path)} (the worktree had only a placeholder for it)`);
      continue;
    }
    const isOutput = !set.isSource(change.path) && isGenerated(change.path) && kindOf(change.after) === "file";
    if (isOutput) set.histories.set(change.path, [invertChange(asOutput(origin, change, madeAt))]);
  }
  return set;
}

/** A placeholder must neither take the real file's place, nor take that file along when it goes. */
function isAboutPlaceholder({ store, tree }: Workspace, { path, before, after }: Change): boolean {
  if (!after) {
    const real = tree.entryAt(path);
    return kindOf(before) === "file" && real !== undefined && !hasSameContent(before, real);
  }
  if (kindOf(after) !== "file" || after.size > MAX_SECRET_FILE_BYTES) return false;
  return readContent(store, after)?.includes(WITHHELD_MARK) ?? false;
}

/**
 * Lists the git directories of submodules and linked worktrees that were added in the worktree, since their files point
 * to them.
 */
function newGitDirectories(worktree: Workspace, origin: Workspace): Change[] {
  const { tree, git } = worktree;
  const directories = listGitDirectories(worktree.realPathOf(git.common))
    .slice(1)
    .map((real) => worktree.pathOf(real));
  const inOrigin = (path: string): string => origin.git.common + path.slice(git.common.length);
  // A directory that the user has removed since is also absent from the origin, but is older than the worktree.
  const isNew = (path: string): boolean => (tree.entryAt(path)?.mtime ?? 0) >= madeAtOf(worktree) * 1000;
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
  const now = tree.entryAt(path);
  const dated = after && !dependencyDirectoryOf(path) ? { ...after, mtime: madeAt || 1 } : after;
  return { path, before: kindOf(now) === "file" ? now : before, after: dated };
}
