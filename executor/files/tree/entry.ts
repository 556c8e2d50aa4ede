// Describes what stands at one path at one moment.
import { constants } from "node:fs";

/** A file, link, directory or special file. Where nothing stands, there is no entry. */
export interface Entry {
  /** The mode as `stat` gives it, with the kind of file. */
  mode: number;
  size: number;
  /** The time is in microseconds, which is the finest that Node can set again. */
  mtime: number;
  inode: number;
  uid: number;
  gid: number;
  /** Where a symbolic link leads. */
  target?: string;
  /** The SHA-256 of a file's content, which the store has if it was kept. */
  hash?: string;
  /**
   * A whole file that has the content, in place of the store's chunks. A relative path is below the store's directory.
   */
  file?: string;
  /** Content that was just merged, and is stored nowhere. */
  bytes?: Buffer;
}

export type EntryKind = "file" | "link" | "directory" | "special";

const KINDS: Record<number, EntryKind> = {
  [constants.S_IFREG]: "file",
  [constants.S_IFLNK]: "link",
  [constants.S_IFDIR]: "directory",
};

export function kindOf(entry: Entry | undefined): EntryKind | undefined {
  return entry && (KINDS[entry.mode & constants.S_IFMT] ?? "special");
}

export function permissionsOf({ mode }: Entry): number {
  return mode & 0o7777;
}

/** Returns the mode that git would give the entry. It is empty for what git does not store. */
export function gitModeOf(entry: Entry): string {
  if (kindOf(entry) === "link") return "120000";
  if (kindOf(entry) !== "file") return "";
  return entry.mode & 0o100 ? "100755" : "100644";
}

/** Whether an undo could make this entry again. */
export function isContentKept(entry: Entry | undefined): boolean {
  return kindOf(entry) !== "file" || entry?.size === 0 || Boolean(entry?.hash || entry?.file || entry?.bytes);
}

/** Whether two entries are alike. Files are compared by their hashes where both have one, and else by size and time. */
export function isSameEntry(a: Entry | undefined, b: Entry | undefined): boolean {
  return a?.mode === b?.mode && hasSameContent(a, b);
}

export function hasSameContent(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b || kindOf(a) !== kindOf(b)) return a === b;
  if (kindOf(a) !== "file") return a.target === b.target;
  if (a.hash && b.hash) return a.hash === b.hash;
  return a.size === b.size && (a.size === 0 || a.mtime === b.mtime);
}
