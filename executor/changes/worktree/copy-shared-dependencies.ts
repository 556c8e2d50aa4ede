// A worktree does not copy dependency directories such as node_modules. It shares them through an overlayfs mount, with
// the user's directory as the lower layer. This file reads the changes in the upper layer, and "unshares" a directory
// by replacing the overlay with a real copy. It also handles a command's removal or renaming of such a mount point.

import { chmodSync, mkdirSync, renameSync, rmdirSync, rmSync } from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { removeTree } from "../../../proto/sys/remove.ts";
import { tryLstat } from "../../files/path-info.ts";
import { ancestorsOf, childOf, encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { changeTokenOf, FileTree } from "../../files/tree/file-tree.ts";
import { loadOverlayAttributes } from "../../sandbox/layer/attributes.ts";
import { listShared, type SharedDirectory } from "../../sandbox/shared-dependencies.ts";
import { copyTree } from "../../sandbox/workspace-copy.ts";
import type { Change } from "../change.ts";
import type { WriteRecorder } from "../record/write-recorder.ts";
import { applySteps } from "../undo/apply.ts";
import type { Workspace } from "../workspace.ts";
import { writeBase } from "./base-listing.ts";

/** Returns the upper layer's changes against the current lower layer. Paths are relative to the shared directory. */
export async function readUpperChanges({ folder, lower: lowerPath }: SharedDirectory): Promise<Change[]> {
  const upper = new FileTree(join(folder, "upper"));
  const lower = new FileTree(lowerPath);
  const changes = new Map<string, Change>();
  for (const [path, stats] of upper.walk(".")) {
    // overlayfs marks a deletion with a whiteout (character device 0/0), and a recreated directory with the opaque
    // xattr.
    const isDeleted = stats.isCharacterDevice() && stats.rdev === 0n;
    const hidesLower = !stats.isDirectory() || (await loadOverlayAttributes()).isOpaque(upper.locate(path).toString());
    if (hidesLower && lower.isDirectory(path)) {
      for (const [below] of lower.walk(path)) {
        changes.set(below, { path: below, before: entryWithContentAt(lower, below) });
      }
    }
    changes.set(path, {
      path,
      before: entryWithContentAt(lower, path),
      after: isDeleted ? undefined : entryWithContentAt(upper, path),
    });
  }
  return [...changes.values()].filter(({ before, after }) => before || after);
}

/**
 * Replaces the overlay with a private copy that includes the upper layer's changes. Running sandboxes see it at once.
 */
export async function copyInShared(worktree: Workspace, shared: SharedDirectory): Promise<void> {
  const { folder, lower } = shared;
  const copy = join(folder, "copy");
  await removeTree(copy);
  if (tryLstat(lower)?.isDirectory()) await copyTree([lower], copy);
  else mkdirSync(copy);
  const tree = new FileTree(copy);
  addToBaseListing(worktree, shared, tree);
  const own = join(worktree.scope.workspace, shared.path);
  // Outside a sandbox the mount point is an ordinary directory, in which the user may have created files.
  const mountPoint = new FileTree(own);
  const userFiles = [...mountPoint.walk(".")].map(([path]) => ({ path, after: entryWithContentAt(mountPoint, path) }));
  for (const changes of [await readUpperChanges(shared), userFiles]) {
    tree.refresh();
    const steps = changes.map(({ path, after }) => ({
      path,
      now: tree.entryAt(path),
      target: after,
      restoresMtime: true,
    }));
    const { failures } = applySteps({ tree, store: worktree.store }, steps);
    if (failures.length > 0) throw new Error(`${shared.path} could not be copied into the worktree: ${failures[0]}`);
  }
  if (userFiles.length > 0) await removeTree(own);
  const { mode } = tryLstat(copy) ?? { mode: 0o755 };
  // Renaming a directory needs write permission on it. Replacing the mount point detaches the overlay in all sandboxes.
  chmodSync(copy, 0o700);
  renameSync(copy, own);
  chmodSync(own, mode);
  await removeTree(folder);
}

/**
 * Emulates `rmdir` and `rename` on a shared directory, since Linux refuses both for a mount point. An empty one is
 * removed. A rename fails with EXDEV, and is added to `refusedMoves`. Returns the errno, 0 for success, or undefined if
 * the syscall does not involve a shared directory.
 */
export function interceptSharedCall(
  worktree: Workspace,
  recorder: WriteRecorder,
  call: { access: string; paths: readonly string[] },
  refusedMoves: Set<string>,
): number | undefined {
  const { tree, scope } = worktree;
  const [path = ""] = call.paths;
  if (tree.redirects.size === 0) return undefined;
  if (call.access === "move" || call.access === "exchange") {
    const moving = [...tree.redirects.keys()].filter((each) =>
      [...ancestorsOf(each), each].some((place) => call.paths.includes(place)),
    );
    for (const each of moving) refusedMoves.add(each);
    return moving.length > 0 ? constants.errno.EXDEV : undefined;
  }
  if (call.access !== "remove" || !tree.redirects.has(path) || tree.list(path).length > 0) return undefined;
  const shared = listShared(scope.workspace).find((each) => encodePath(each.path) === path);
  if (!shared) return undefined;
  recorder.before("remove", path);
  addToBaseListing(worktree, shared, new FileTree(shared.lower));
  // Deleting this file unregisters the shared directory (see sandbox/shared-dependencies.ts).
  rmSync(join(shared.folder, "path.v1"));
  rmdirSync(join(scope.workspace, shared.path));
  tree.redirects.delete(path);
  return 0;
}

/**
 * Adds the contents of `tree` to the base listing, which is the list of the worktree's first files, so that the
 * directory is compared like the rest of the worktree.
 */
function addToBaseListing(worktree: Workspace, shared: SharedDirectory, tree: FileTree): void {
  const top = encodePath(shared.path);
  const lines = [...tree.walk(".")].map(([path, stats]) => ({
    path: childOf(top, path),
    entry: tree.describe(path, stats),
    token: changeTokenOf(stats),
  }));
  writeBase(worktree, lines);
}

/** Returns the entry at a path. For a file, `file` is set to its location, so that its content can be read. */
export function entryWithContentAt(tree: FileTree, path: string): Entry | undefined {
  const entry = tree.entryAt(path);
  return entry && kindOf(entry) === "file" ? { ...entry, file: tree.locate(path).toString("latin1") } : entry;
}
