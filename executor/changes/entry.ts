// What stands at one path at one moment, and one change of that.
import { constants } from "node:fs";

/** A file, link, directory or special file. Where nothing stands, there is no entry. */
export interface Entry {
  /** As `stat` gives it, with the kind of file. */
  mode: number;
  size: number;
  /** In microseconds, the finest time that Node can set again. */
  mtime: number;
  inode: number;
  uid: number;
  gid: number;
  /** Where a symbolic link leads. */
  target?: string;
  /** The SHA-256 of a file's content, which the store has if it was kept. */
  hash?: string;
  /** A whole file that has the content instead. A relative path is below the store's directory. */
  file?: string;
  /** Content that was just merged, and is stored nowhere. */
  bytes?: Buffer;
}

/** Where a repository's HEAD stood. */
export interface Position {
  /** A branch's ref, or a commit if HEAD was detached. */
  head: string;
  commit: string;
  /** Absent for the project's own repository. `top` has its files, and the other two are its own directories. */
  nested?: { top: string; own: string; common: string };
}

/** Paths are relative to the workspace, with one character for each byte, because a name need not be UTF-8. */
export interface Change {
  path: string;
  before?: Entry;
  after?: Entry;
  /** Only the file's mode, owner or time changed, so its content was not kept. */
  metadata?: boolean;
  /** Someone else may have made it, or a part of it. */
  uncertain?: boolean;
  /** It is known to hold someone else's work too, so an undo leaves it unless forced. */
  disputed?: boolean;
  /** Where the path's repository stood when the change began. */
  position?: Position;
}

export type Kind = "file" | "link" | "directory" | "special";

const KINDS: Record<number, Kind> = {
  [constants.S_IFREG]: "file",
  [constants.S_IFLNK]: "link",
  [constants.S_IFDIR]: "directory",
};

export function kindOf(entry: Entry | undefined): Kind | undefined {
  return entry && (KINDS[entry.mode & constants.S_IFMT] ?? "special");
}

export function permissionsOf({ mode }: Entry): number {
  return mode & 0o7777;
}

/** The mode that git would give the entry. It is empty for what git does not store. */
export function gitModeOf(entry: Entry): string {
  if (kindOf(entry) === "link") return "120000";
  if (kindOf(entry) !== "file") return "";
  return entry.mode & 0o100 ? "100755" : "100644";
}

/** Whether an undo could make this entry again. */
export function isKept(entry: Entry | undefined): boolean {
  return kindOf(entry) !== "file" || entry?.size === 0 || Boolean(entry?.hash || entry?.file || entry?.bytes);
}

/** Whether two entries are alike. Files are told by their hashes where both have one, and else by size and time. */
export function isSame(a: Entry | undefined, b: Entry | undefined): boolean {
  return a?.mode === b?.mode && hasSameContent(a, b);
}

export function hasSameContent(a: Entry | undefined, b: Entry | undefined): boolean {
  if (!a || !b || kindOf(a) !== kindOf(b)) return a === b;
  if (kindOf(a) !== "file") return a.target === b.target;
  if (a.hash && b.hash) return a.hash === b.hash;
  return a.size === b.size && (a.size === 0 || a.mtime === b.mtime);
}

/** Archives give many files one time, so without hashes only the same inode counts as unchanged. */
export function isUnchanged({ before, after, metadata }: Change): boolean {
  if (!before || !after || kindOf(before) !== "file") return isSame(before, after);
  if (metadata) return before.mode === after.mode && before.mtime === after.mtime;
  return isSame(before, after) && (Boolean(before.hash && after.hash) || before.inode === after.inode);
}

/** The parent of a path, which is "." at the top. */
export function parentOf(path: string): string {
  const slash = path.lastIndexOf("/");
  return slash < 0 ? "." : path.slice(0, slash);
}

export function childOf(directory: string, name: string): string {
  return directory === "." ? name : `${directory}/${name}`;
}

/** The directories above a path, from the top down, without the workspace itself. */
export function ancestorsOf(path: string): string[] {
  const ancestors: string[] = [];
  for (let slash = path.indexOf("/"); slash >= 0; slash = path.indexOf("/", slash + 1))
    ancestors.push(path.slice(0, slash));
  return ancestors;
}

/** Turns a path as Node has it into one with a character for each byte. */
export function encodePath(path: string): string {
  return Buffer.from(path).toString("latin1");
}

/** Turns a path with a character for each byte into text. */
export function decodePath(path: string): string {
  return Buffer.from(path, "latin1").toString();
}
