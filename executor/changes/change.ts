// One recorded change to one path.
import { type Entry, isSameEntry, kindOf } from "../files/tree/entry.ts";

/** Where a repository's HEAD stood. */
export interface HeadPosition {
  /** A branch's ref, or a commit if HEAD was detached. */
  head: string;
  commit: string;
  /**
   * This is absent for the project's own repository. `top` has the files, and the other two are git's own directories.
   */
  nested?: { top: string; own: string; common: string };
}

/** The path is an encoded one. */
export interface Change {
  path: string;
  before?: Entry;
  after?: Entry;
  /** Only the file's mode, owner or time changed, so its content was not kept. */
  metadata?: boolean;
  /** Someone else may have made the change, or a part of it. */
  uncertain?: boolean;
  /** The change is known to hold someone else's work too, so an undo leaves it unless forced. */
  disputed?: boolean;
  /** Where the path's repository stood when the change began. */
  position?: HeadPosition;
}

/** Archives give many files one time, so without hashes only the same inode counts as unchanged. */
export function isUnchanged({ before, after, metadata }: Change): boolean {
  if (!before || !after || kindOf(before) !== "file") return isSameEntry(before, after);
  if (metadata) return before.mode === after.mode && before.mtime === after.mtime;
  return isSameEntry(before, after) && (Boolean(before.hash && after.hash) || before.inode === after.inode);
}
