// An Entry is the state of one path at one moment: its metadata, and optionally a reference to its content.
import { constants } from "node:fs";

/** A file, symlink, directory or special file. A path that does not exist has no entry (undefined). */
export interface Entry {
  /** `st_mode`, including the file type bits. */
  mode: number;
  size: number;
  /** The mtime is in microseconds, which is the finest precision that Node can restore. */
  mtime: number;
  inode: number;
  uid: number;
  gid: number;
  /** See `readAttributes`. */
  attributes?: string;
  /** A symlink's destination. */
  target?: string;
  /** The SHA-256 of a file's content. If the content was backed up, the store for undo has it under this hash. */
  hash?: string;
  /**
   * The path of an ordinary file that has the content, if that is not in the store's chunks. A relative path is
   * relative to the store's directory.
   */
  file?: string;
  /** Content that exists only in memory, such as the result of a merge. */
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

/** True if the entry has or refers to everything that an undo needs to recreate it. */
export function isContentKept(entry: Entry | undefined): boolean {
  return kindOf(entry) !== "file" || entry?.size === 0 || Boolean(entry?.hash || entry?.file || entry?.bytes);
}

/** True if mode and content match. Files are compared by hash if both have one, and otherwise by size and mtime. */
export function isSameEntry(a: Entry | undefined, b: Entry | undefined): boolean {
  return a?.mode === b?.mode && hasSameContent(a, b);
}

/** True if the mode and the extended attributes match. */
export function hasSameMetadata(a: Entry | undefined, b: Entry | undefined): boolean {
  return a?.mode === b?.mode && a?.attributes === b?.attributes;
}

export function hasSameContent(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b || kindOf(a) !== kindOf(b)) return a === b;
  if (kindOf(a) !== "file") return a.target === b.target;
  if (a.hash && b.hash) return a.hash === b.hash;
  return a.size === b.size && (a.size === 0 || a.mtime === b.mtime);
}
