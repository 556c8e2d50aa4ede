// One recorded change to one path.
import { type Entry, isSameEntry, kindOf } from "../files/tree/entry.ts";

/** The state of a repository's HEAD at one moment. */
export interface HeadPosition {
  /** A branch's ref, or a commit if HEAD was detached. */
  head: string;
  commit: string;
  /**
   * This is set only for a nested repository or a submodule. `top` is its working tree, `own` its git directory, and
   * `common` its common directory (as in `git rev-parse --git-common-dir`).
   */
  nested?: { top: string; own: string; common: string };
}

/** `path` is an encoded path (see encoded-paths.ts). `before` is absent for a creation, and `after` for a deletion. */
export interface Change {
  path: string;
  before?: Entry;
  after?: Entry;
  /** Only the file's mode, owner, attributes or mtime changed, so its content was not backed up. */
  metadata?: boolean;
  /** Someone else may have made the change, or a part of it. */
  uncertain?: boolean;
  /**
   * The change is known to include someone else's edits, so an undo skips it unless forced. Only recordings that were
   * imported from Qi 0.1.0 have this.
   */
  disputed?: boolean;
  /** A file tool made the change, or a command that names the file as one to edit. */
  byHand?: boolean;
  /** git made the change, in a command behind the write barrier. */
  byGit?: boolean;
  /** The HEAD of the path's repository when the change began. */
  position?: HeadPosition;
}

/**
 * True if the change had no effect. Files extracted from an archive often share an mtime, so without hashes the inode
 * must match too.
 */
export function isUnchanged({ before, after, metadata }: Change): boolean {
  if (before?.attributes !== after?.attributes) return false;
  if (!before || !after || kindOf(before) !== "file") return isSameEntry(before, after);
  if (metadata) return before.mode === after.mode && before.mtime === after.mtime;
  return isSameEntry(before, after) && (Boolean(before.hash && after.hash) || before.inode === after.inode);
}
