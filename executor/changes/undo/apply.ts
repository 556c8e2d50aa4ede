// Applies the steps of an undo plan. A file with no other hard link is replaced atomically by a rename, so after a crash
// the undo can simply be run again. Every step is itself recorded, so that a redo can reverse it. A `pinned` path goes
// through an open descriptor, so a symlink that is swapped in meanwhile cannot redirect it.

import {
  chmodSync,
  closeSync,
  constants,
  copyFileSync,
  fsyncSync,
  lchownSync,
  linkSync,
  mkdirSync,
  renameSync,
  rmdirSync,
  rmSync,
  symlinkSync,
  unlinkSync,
  utimesSync,
} from "node:fs";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { failpoint } from "../../../proto/sys/failpoints.ts";
import { logIfBug } from "../../base/bugs.ts";
import { callC, throwErrno, toCString } from "../../base/c-library.ts";
import { changeAttributes, readAttributes } from "../../files/tree/attributes.ts";
import { ancestorsOf, childOf, decodePath, parentOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf, permissionsOf } from "../../files/tree/entry.ts";
import type { FileTree } from "../../files/tree/file-tree.ts";
import type { WriteRecorder } from "../record/write-recorder.ts";
import { plainBackupPathOf, writeContent } from "../store/contents.ts";
import { isMovedLink } from "../store/recording.ts";
import type { Store } from "../store/store.ts";
import { GitLocks } from "./locks.ts";
import type { UndoStep } from "./step.ts";

export interface ApplyOutcome {
  /** The paths that changed after the undo was planned, and were therefore skipped. */
  changedMeanwhile: string[];
  /** One message per failed step, with the path and the reason. */
  failures: string[];
}

export interface ApplyContext {
  tree: FileTree;
  store: Store;
  /** A throwaway copy has no recorder. */
  recorder?: Pick<WriteRecorder, "before">;
  progress?(done: number, all: number): void;
}

const TEMPORARY = ".qi-restoring";

/** Continues after a step fails. Throws before changing anything if a git lock is held by another process. */
export function applySteps(context: ApplyContext, steps: readonly UndoStep[]): ApplyOutcome {
  const locks = new GitLocks(context.tree, steps);
  try {
    return new StepApplier(context, locks).apply(steps);
  } finally {
    locks.releaseAll();
  }
}

class StepApplier {
  readonly #context: ApplyContext;
  readonly #tree: FileTree;
  readonly #locks: GitLocks;
  readonly #result: ApplyOutcome = { changedMeanwhile: [], failures: [] };
  readonly #abandoned = new Set<UndoStep>();
  /** The hard-linked files that have been restored in place, by inode, with the state that each was restored to. */
  readonly #rewrittenInodes = new Map<number, Entry>();

  constructor(context: ApplyContext, locks: GitLocks) {
    this.#context = context;
    this.#tree = context.tree;
    this.#locks = locks;
  }

  apply(steps: readonly UndoStep[]): ApplyOutcome {
    const parentsFirst = steps.toSorted((a, b) => (a.path < b.path ? -1 : 1));
    const removals = parentsFirst.filter(needsRemovalFirst).reverse();
    const additions = parentsFirst.filter(({ target }) => target);
    let done = 0;
    const advance = (): void => {
      done += 1;
      this.#context.progress?.(done, removals.length + additions.length);
    };
    for (const step of removals) this.#attempt(step, () => this.#remove(step), advance);
    for (const step of additions) this.#attempt(step, () => this.#put(step), advance);
    // Directory modes are set last, because a mode may deny the owner access.
    for (const step of additions.filter(({ target }) => kindOf(target) === "directory").reverse()) {
      this.#attempt(step, () => this.#setMetadata(step.path, step));
    }
    if (this.#context.recorder) this.#sync(additions.filter(({ restoresMtime }) => !restoresMtime));
    return this.#result;
  }

  #attempt(step: UndoStep, act: () => void, then?: () => void): void {
    try {
      if (!this.#abandoned.has(step)) this.#tree.withAccess(parentOf(step.path), act);
    } catch (error) {
      // The other steps run even after a bug, so that as much as possible is restored.
      this.#abandoned.add(step);
      this.#noteFailure(step, error);
    }
    then?.();
  }

  #noteFailure({ path }: UndoStep, error: unknown): void {
    logIfBug(error);
    this.#result.failures.push(`${decodePath(path)}: ${messageOf(error)}`);
  }

  /** True if the path is still in the state that the plan saw. Otherwise this abandons the step. */
  #isStillAsPlanned(step: UndoStep, expected: Entry | undefined): boolean {
    this.#tree.refresh();
    const found = this.#tree.entryAt(step.path);
    const isExpectedEmpty = !found && !expected && this.#tree.isDirectory(parentOf(step.path));
    const differsOnlyInCase = isExpectedEmpty && this.#tree.lstat(step.path) !== undefined;
    const isSameKind = kindOf(found) === kindOf(expected) && !differsOnlyInCase;
    if (isSameKind && (kindOf(found) !== "file" || this.#isSameFile(found, expected))) return true;
    this.#abandoned.add(step);
    this.#result.changedMeanwhile.push(step.path);
    return false;
  }

  #isSameFile(found: Entry | undefined, expected: Entry | undefined): boolean {
    if (!found || found.inode !== expected?.inode) return false;
    return this.#rewrittenInodes.has(found.inode) || (found.size === expected.size && found.mtime === expected.mtime);
  }

  #remove(step: UndoStep): void {
    const { path, now, target } = step;
    if (this.#locks.hasRemoved(path) || !this.#isStillAsPlanned(step, now)) return;
    this.#context.recorder?.before("remove", path);
    try {
      const erase = kindOf(now) === "directory" ? rmdirSync : unlinkSync;
      this.#tree.pinParent(path, erase);
    } catch (error) {
      // ENOTEMPTY means that someone has just created a file in the directory, which then stays.
      if (target || codeOf(error) !== "ENOTEMPTY") throw error;
    }
    if (!target) this.#locks.release(path);
  }

  #put(step: UndoStep): void {
    const { path, now, keepsContent } = step;
    const target = step.target as Entry;
    const { recorder } = this.#context;
    if (!this.#isStillAsPlanned(step, needsRemovalFirst(step) ? undefined : now)) return;
    this.#makeParents(path);
    const isHardLinked = kindOf(now) === "file" && this.#tree.lstat(path)?.nlink !== 1n;
    if (kindOf(target) === "directory") {
      recorder?.before(kindOf(now) === "directory" ? "metadata" : "create", path);
      if (kindOf(now) !== "directory") this.#makeDirectory(path, target);
    } else if (keepsContent) {
      recorder?.before("metadata", path);
      this.#setMetadata(path, step);
      if (now && isHardLinked) this.#rewrittenInodes.set(now.inode, target);
    } else if (isHardLinked && recorder && this.#canRewriteInPlace(now, target)) {
      this.#rewriteInPlace(step, target);
    } else {
      this.#replace(step, target);
    }
    this.#locks.release(path);
  }

  /**
   * Sets the mode right away. If the undo crashed and were run again, it would treat a different mode as the user's
   * change.
   */
  #makeDirectory(path: string, target: Entry): void {
    const mode = permissionsOf(target) | 0o700;
    this.#tree.pinParent(path, (pinned) => mkdirSync(pinned, mode));
    this.#tree.pinFile(path, (pinned) => chmodSync(pinned, mode));
  }

  #makeParents(path: string): void {
    if (this.#tree.isDirectory(parentOf(path))) return;
    for (const directory of ancestorsOf(path)) {
      this.#tree.refresh();
      if (this.#tree.isDirectory(directory)) continue;
      this.#context.recorder?.before("create", directory);
      this.#tree.pinParent(directory, (pinned) => mkdirSync(pinned));
    }
  }

  #replace(step: UndoStep, target: Entry): void {
    const { recorder } = this.#context;
    this.#withDraft(step, target, (draft) => {
      this.#setMetadata(draft, step);
      recorder?.before(step.now && !needsRemovalFirst(step) ? "remove" : "create", step.path);
      failpoint("before undo renames a file", step.path);
      this.#tree.pinParent(draft, (from) => this.#tree.pinParent(step.path, (to) => renameSync(from, to)));
    });
  }

  /** True if the file is still the inode that was backed up, and no other link to it was restored to other content. */
  #canRewriteInPlace(now: Entry | undefined, target: Entry): boolean {
    const given = this.#rewrittenInodes.get(target.inode) ?? target;
    return kindOf(target) === "file" && target.inode === now?.inode && given.hash === target.hash;
  }

  /** Restores a hard-linked file in place, because its other links may be outside the workspace. */
  #rewriteInPlace(step: UndoStep, target: Entry): void {
    const tree = this.#tree;
    this.#context.recorder?.before("write", step.path);
    this.#withDraft(step, target, (draft) => {
      const copy = (): void => tree.pinFile(draft, (from) => tree.pinFile(step.path, (to) => copyFileSync(from, to)));
      tree.withAccess(step.path, copy);
    });
    this.#setMetadata(step.path, step);
    this.#rewrittenInodes.set(target.inode, target);
  }

  /**
   * Builds the target as a temporary file in the same directory. The name is fixed, so a rerun cleans up after a crash.
   */
  #withDraft({ path }: UndoStep, target: Entry, use: (draft: string) => void): void {
    const draft = childOf(parentOf(path), TEMPORARY);
    this.#tree.pinParent(draft, (pinned) => {
      rmSync(pinned, { force: true });
      try {
        if (this.#makeDraft(target, pinned)) use(draft);
      } finally {
        rmSync(pinned, { force: true });
      }
    });
  }

  /** Returns false for a socket or a device, which is useless without the program that created it. */
  #makeDraft(target: Entry, draft: Buffer): boolean {
    const { store, recorder } = this.#context;
    // `Entry.target` is a symlink's destination.
    if (target.target !== undefined) symlinkSync(Buffer.from(target.target, "latin1"), draft);
    else if (target.file && isMovedLink(target.file) && recorder)
      linkSync(plainBackupPathOf(store, target.file), draft);
    else if (kindOf(target) === "file") writeContent(store, target, draft);
    else if ((target.mode & constants.S_IFMT) === constants.S_IFIFO) makePipe(draft);
    else return false;
    return true;
  }

  #setMetadata(path: string, step: UndoStep): void {
    const { target, restoresMtime } = step;
    if (!target) return;
    try {
      if (target.uid !== process.getuid?.() || target.gid !== process.getgid?.()) {
        this.#tree.pinParent(path, (pinned) => lchownSync(pinned, target.uid, target.gid));
      }
    } catch (error) {
      // Only root may change a file's owner.
      logIfBug(error);
    }
    if (kindOf(target) === "link") return;
    const attributes = readAttributes(this.#tree.locate(path));
    // A throwaway copy may be on a file system that has no attributes.
    const changesAttributes = attributes !== target.attributes && this.#context.recorder;
    this.#tree.pinFile(path, (pinned) => {
      if (changesAttributes) {
        chmodSync(pinned, permissionsOf(target) | constants.S_IWUSR);
        try {
          changeAttributes(pinned, attributes, target.attributes);
        } catch (error) {
          // The content comes back even so.
          this.#noteFailure(step, error);
        }
      }
      chmodSync(pinned, permissionsOf(target));
      // Adding half a microsecond stops floating-point error from rounding the mtime down.
      if (restoresMtime && kindOf(target) === "file" && target.mtime) {
        utimesSync(pinned, new Date(), (target.mtime + 0.5) / 1e6);
      }
    });
  }

  #sync(steps: readonly UndoStep[]): void {
    const files = steps.filter((step) => kindOf(step.target) === "file" && !this.#abandoned.has(step));
    for (const path of new Set([...files.map((step) => step.path), ...files.map((step) => parentOf(step.path))])) {
      const descriptor = this.#tree.open(path);
      fsyncSync(descriptor);
      closeSync(descriptor);
    }
  }
}

/** Node cannot create a named pipe. */
function makePipe(location: Buffer): void {
  const errno = callC("int mkfifo(const void *path, uint32_t mode)", toCString(location), 0o600);
  throwErrno(errno, "the pipe could not be made");
}

/** True if the existing entry must be deleted first. That is not needed when a rename can replace it. */
function needsRemovalFirst({ now, target }: UndoStep): boolean {
  return now !== undefined && (!target || (kindOf(now) === "directory") !== (kindOf(target) === "directory"));
}
