// Computes the changes that applying a worktree makes to the user's directory (the "origin").

import { isWithin } from "../../../proto/sys/paths.ts";
import { MAX_SECRET_FILE_BYTES, MAX_SMALL_FILE_BYTES } from "../../base/limits.ts";
import { dependencyDirectoryOf, isGenerated } from "../../files/generated-directories.ts";
import { listGitDirectories } from "../../files/git/repository.ts";
import { rebasePath } from "../../files/path-info.ts";
import { childOf, decodePath, encodePath } from "../../files/tree/encoded-paths.ts";
import { hasSameContent, kindOf } from "../../files/tree/entry.ts";
import { WITHHELD_MARK } from "../../sandbox/masks.ts";
import { mayNameWorkspace, repairShebang } from "../../sandbox/relink-copy.ts";
import { listSharedIn } from "../../sandbox/shared-dependencies.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { classifyPaths } from "../report/classify.ts";
import { readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { compareWithBase, creationTimeOf } from "./base-listing.ts";
import { invertChange } from "./child-changes.ts";
import { copyInShared, entryWithContentAt, readUpperChanges } from "./copy-shared-dependencies.ts";

/** Returns the inverse of the worktree's changes, so that undoing them applies those changes to the origin. */
export async function changesToApply(worktree: Workspace, origin: Workspace): Promise<ChangeSet> {
  for (const shared of listSharedIn(worktree.scope)) {
    // `hasOwnFiles` means that someone wrote directly into the mount point, outside the overlay.
    if (shared.hasOwnFiles) await copyInShared(worktree, shared);
  }
  let changes = [...(await compareWithBase(worktree, origin)), ...newGitDirectories(worktree, origin)];
  for (const shared of listSharedIn(worktree.scope)) {
    const top = encodePath(shared.path);
    changes = changes.concat(
      (await readUpperChanges(shared)).map((change) => ({ ...change, path: childOf(top, change.path) })),
    );
  }
  changes = changes.map((change) => withPathsOfOrigin(worktree, origin, change));
  const set = new ChangeSet(origin, changes.map(invertChange));
  await classifyPaths(set, worktree);
  const createdAtMicroseconds = Math.floor(creationTimeOf(worktree) * 1000);
  for (const change of changes) {
    if (set.sensitive.has(change.path) && involvesPlaceholder(origin, change)) {
      set.histories.delete(change.path);
      set.unrestorable.push(`${decodePath(change.path)} (the worktree had only a placeholder for it)`);
      continue;
    }
    const isBuildOutput = !set.isSource(change.path) && isGenerated(change.path) && kindOf(change.after) === "file";
    if (isBuildOutput) {
      set.histories.set(change.path, [invertChange(overwriteBuildOutput(origin, change, createdAtMicroseconds))]);
    }
  }
  return set;
}

/**
 * In a sandbox without mounts, what a Run installs or links names the worktree's own path, which is about to go. This
 * makes it name the user's directory.
 */
function withPathsOfOrigin(worktree: Workspace, { store, scope }: Workspace, change: Change): Change {
  const { path, after } = change;
  const from = encodePath(worktree.scope.workspace);
  const to = encodePath(scope.workspace);
  if (after?.target !== undefined && isWithin(from, after.target)) {
    const target = rebasePath(after.target, from, to);
    return { ...change, after: { ...after, target, size: target.length } };
  }
  if (!after || kindOf(after) !== "file" || after.size > MAX_SMALL_FILE_BYTES) return change;
  const text = mayNameWorkspace(worktree.realPathOf(path)) ? readContent(store, after)?.toString("latin1") : undefined;
  if (!text?.includes(from) || text.includes("\0")) return change;
  const bytes = Buffer.from(
    repairShebang(
      text.replaceAll(from, () => to),
      to,
    ),
    "latin1",
  );
  return { ...change, after: { ...after, bytes, size: bytes.length, file: undefined, hash: undefined } };
}

/**
 * True if the change involves a placeholder, which a worktree has instead of a sensitive file. It must not overwrite
 * the real file, and deleting it must not delete the real file.
 */
function involvesPlaceholder({ store, tree }: Workspace, { path, before, after }: Change): boolean {
  if (!after) {
    const real = tree.entryAt(path);
    return kindOf(before) === "file" && real !== undefined && !hasSameContent(before, real);
  }
  if (kindOf(after) !== "file" || after.size > MAX_SECRET_FILE_BYTES) return false;
  return readContent(store, after)?.includes(WITHHELD_MARK) ?? false;
}

/**
 * Lists the git directories of submodules and linked worktrees that were added in the worktree. They must be copied
 * too, because the `.git` files in their working trees point to them.
 */
function newGitDirectories(worktree: Workspace, origin: Workspace): Change[] {
  const { tree, git } = worktree;
  const directories = listGitDirectories(worktree.realPathOf(git.common))
    .slice(1)
    .map((real) => worktree.pathOf(real));
  const inOrigin = (path: string): string => origin.git.common + path.slice(git.common.length);
  // A directory that the user has removed since is also absent from the origin, but is older than the worktree.
  const isNew = (path: string): boolean => (tree.entryAt(path)?.mtime ?? 0) >= creationTimeOf(worktree) * 1000;
  const added = directories.filter(
    (path) => isNew(path) && origin.tree.isDirectory(origin.git.common) && !origin.tree.stat(inOrigin(path)),
  );
  const paths = new Set(added.flatMap((top) => [top, ...[...tree.walk(top)].map(([path]) => path)]));
  return [...paths].map((path) => ({ path: inOrigin(path), after: entryWithContentAt(tree, path) }));
}

/**
 * Adjusts a change so that the worktree's build output overwrites the user's without a conflict. An undo restores
 * theirs. The mtime is set to the worktree's creation time, so that a build tool sees the user's later edits as newer.
 */
function overwriteBuildOutput(
  { tree }: Workspace,
  { path, before, after }: Change,
  createdAtMicroseconds: number,
): Change {
  const now = tree.entryAt(path);
  const dated = after && !dependencyDirectoryOf(path) ? { ...after, mtime: createdAtMicroseconds || 1 } : after;
  return { path, before: kindOf(now) === "file" ? now : before, after: dated };
}
