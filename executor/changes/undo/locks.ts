// Takes git's own locks on the refs and the indexes that an undo changes, so that it never races the user's git.

import { rmSync, writeFileSync } from "node:fs";
import { codeOf } from "../../../proto/sys/errors.ts";
import { ToolFailure } from "../../base/results.ts";
import { decodePath, parentOf } from "../../files/tree/encoded-paths.ts";
import { kindOf } from "../../files/tree/entry.ts";
import type { FileTree } from "../../files/tree/file-tree.ts";
import { gitFileOf, readText } from "../git-files.ts";
import type { UndoStep } from "./step.ts";

const LOCKED_ROLES = ["ref", "head", "packed-refs", "index"];
/** An undo writes this text into its lock files, so that it can recognise the ones left by an interrupted undo. */
const OWN_LOCK_TEXT = "qi undo\n";

export class GitLocks {
  readonly #tree: FileTree;
  readonly #held = new Set<string>();
  readonly #removed = new Set<string>();

  /** Takes all the locks, or throws and holds none. */
  constructor(tree: FileTree, steps: readonly UndoStep[]) {
    this.#tree = tree;
    tree.refresh();
    // A lock file that the undo is going to delete was left by the Run's own git, so it is stale.
    const staleLocks = new Set(steps.flatMap(({ path, target }) => (!target && path.endsWith(".lock") ? path : [])));
    try {
      for (const step of steps.filter(needsLock)) this.#take(step, staleLocks.has(`${step.path}.lock`));
    } catch (error) {
      this.releaseAll();
      throw error;
    }
  }

  /** True if the path is a stale lock file that was deleted in order to take the lock. */
  hasRemoved(path: string): boolean {
    return this.#removed.has(path);
  }

  release(path: string): void {
    if (this.#held.delete(path)) this.#remove(`${path}.lock`);
  }

  releaseAll(): void {
    for (const path of this.#held) this.release(path);
  }

  #remove(lock: string): void {
    if (this.#tree.lstat(lock)) this.#tree.pinParent(lock, (pinned) => rmSync(pinned, { force: true }));
  }

  #take({ path, now }: UndoStep, isStale: boolean): void {
    const lock = `${path}.lock`;
    if (!this.#tree.isDirectory(parentOf(path))) return;
    if (isStale || readText(this.#tree, lock) === OWN_LOCK_TEXT) {
      this.#remove(lock);
      this.#removed.add(lock);
    }
    try {
      this.#tree.pinParent(lock, (pinned) => writeFileSync(pinned, OWN_LOCK_TEXT, { flag: "wx" }));
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
      const advice = `Try again when it has finished. If no git is running, first remove ${decodePath(lock)}`;
      throw new ToolFailure("NOT_RESTORED", `Nothing was changed, because git is at work in the repository. ${advice}`);
    }
    this.#held.add(path);
    const found = this.#tree.entryAt(path);
    if (found?.inode !== now?.inode || (kindOf(now) === "file" && found?.mtime !== now?.mtime)) {
      throw new ToolFailure(
        "NOT_RESTORED",
        `Nothing was changed, because git has just changed ${decodePath(path)}. Try again.`,
      );
    }
  }
}

function needsLock({ path, now, target }: UndoStep): boolean {
  return LOCKED_ROLES.includes(gitFileOf(path)?.role ?? "") && (kindOf(now) === "file" || kindOf(target) === "file");
}
