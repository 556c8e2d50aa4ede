// Small helpers for paths and files. Most return an empty value for an inaccessible path, instead of throwing. Their
// `try` blocks contain only file system calls, so they cannot hide a bug.
import {
  accessSync,
  closeSync,
  constants,
  type Dirent,
  lstatSync,
  readdirSync,
  readFileSync,
  readSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { codeOf } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_SMALL_FILE_BYTES } from "../base/limits.ts";
import { openRealFile } from "./pinned-paths.ts";
import { toUtf8 } from "./utf16.ts";

/** File timestamps come from a coarse clock, so they can lag `Date.now()` by this much. */
export const FILE_CLOCK_TICK_MS = 12;
const READ_AND_ENTER = 0o5;

/** Returns the same path under another root. A path outside `from` stays as it is. */
export function rebasePath(path: string, from: string, to: string): string {
  return from !== to && isWithin(from, path) ? join(to, relative(from, path)) : path;
}

/** Makes the paths in a text relative to `root`. A root such as /app is left alone inside another path, as in src/app/. */
export function stripRoot(text: string, root: string): string {
  const [first = "", ...rest] = text.split(`${root}/`);
  const continuesPath = /[\p{L}\p{N}_.*)\]}]$/u;
  let stripped = first;
  let previous = first;
  for (const part of rest) {
    stripped += continuesPath.test(previous.slice(-2)) ? `${root}/${part}` : part;
    previous = part;
  }
  return stripped;
}

export function tryLstat(path: string | Buffer): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function tryRealpath(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

/** Lists the directories above a path, from the root down. */
export function listAncestors(path: string): string[] {
  return path === "/" ? [] : [...listAncestors(dirname(path)), dirname(path)];
}

/** True if a sandbox cannot list the directory. Root has no capabilities there, so the mode applies to root too. */
export function isUnlistable(directory: string): boolean {
  try {
    accessSync(directory, constants.R_OK | constants.X_OK);
    if (process.getuid?.() !== 0) return false;
    const stats = statSync(directory);
    return stats.isDirectory() && (permissionsForRoot(stats) & READ_AND_ENTER) !== READ_AND_ENTER;
  } catch (error) {
    return codeOf(error) === "EACCES" && tryLstat(directory)?.isDirectory() === true;
  }
}

/** Shifts the mode so that its low three bits are the ones that apply to root without capabilities. */
export function permissionsForRoot({ mode, uid, gid }: Stats): number {
  if (uid === 0) return mode >> 6;
  return gid === process.getgid?.() ? mode >> 3 : mode;
}

/** Throws for anything but a small regular file, so that a FIFO at that path cannot block the executor. */
export function readSmallFile(path: string, maxBytes: number = MAX_SMALL_FILE_BYTES): string {
  const stats = lstatSync(path);
  if (!stats.isFile() || stats.size > maxBytes) throw new Error(`${path} is not a small file`);
  return new TextDecoder().decode(toUtf8(readFileSync(path)));
}

/** Works like `readSmallFile`, but returns "" instead of throwing. */
export function readTextOrEmpty(path: string, maxBytes?: number): string {
  try {
    return readSmallFile(path, maxBytes);
  } catch {
    return "";
  }
}

/** Works like `readTextOrEmpty`, but follows symlinks, which config files often are. */
export function readLinkedText(path: string): string {
  return readTextOrEmpty(tryRealpath(path) ?? path);
}

export function tryReaddir(directory: string): Dirent[] {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** Returns a file's inode, ctime and size as one text, which changes whenever the file is written or replaced. */
export function stampOf(stats: Stats | undefined): string {
  return `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`;
}

/** Reads at most that many bytes from the start of a regular file. */
export function readStart(real: string, maxBytes: number): Buffer {
  const descriptor = openRealFile(real);
  const start = Buffer.allocUnsafe(maxBytes);
  try {
    return start.subarray(0, readSync(descriptor, start));
  } finally {
    closeSync(descriptor);
  }
}
