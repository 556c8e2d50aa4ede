// Small questions about paths, whose answer is "nothing" where the path cannot be reached.
import {
  accessSync,
  constants,
  type Dirent,
  lstatSync,
  readdirSync,
  readFileSync,
  realpathSync,
  type Stats,
  statSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { codeOf } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { MAX_MANIFEST_BYTES } from "../base/limits.ts";

/** A file's clock moves in ticks, and so runs a little behind. */
export const TICK_MS = 12;

/** The same place under another root. A path outside `from` stays as it is. */
export function moved(path: string, from: string, to: string): string {
  return from !== to && isWithin(from, path) ? join(to, relative(from, path)) : path;
}

export function look(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function resolved(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

/** From the root down. */
export function ancestors(path: string): string[] {
  return path === "/" ? [] : [...ancestors(dirname(path)), dirname(path)];
}

/** Whether a sandbox cannot list a directory. Root has no capability there, so the mode binds it too. */
export function isShut(directory: string): boolean {
  try {
    accessSync(directory, constants.R_OK | constants.X_OK);
    const stats = process.getuid?.() === 0 ? statSync(directory) : undefined;
    const shift = stats?.uid === 0 ? 6 : stats?.gid === process.getgid?.() ? 3 : 0;
    return stats?.isDirectory() === true && ((stats.mode >> shift) & 0o5) !== 0o5;
  } catch (error) {
    return codeOf(error) === "EACCES" && look(directory)?.isDirectory() === true;
  }
}

/** Throws for anything but a small regular file, so that a pipe in its place blocks nothing. */
export function readSmall(path: string): string {
  const stats = lstatSync(path);
  if (!stats.isFile() || stats.size > MAX_MANIFEST_BYTES) throw new Error(`${path} is not a small file`);
  return new TextDecoder().decode(readFileSync(path));
}

/** Like `readSmall`, but it gives an empty text where that throws. */
export function smallText(path: string): string {
  try {
    return readSmall(path);
  } catch {
    return "";
  }
}

/** Like `smallText`, but the path may be a link, as a file of settings often is. */
export function linkedText(path: string): string {
  return smallText(resolved(path) ?? path);
}

export function entriesOf(directory: string): Dirent[] {
  try {
    return readdirSync(directory, { withFileTypes: true });
  } catch {
    return [];
  }
}

/** Changes whenever a file is written or replaced. */
export function stampOf(stats: Stats | undefined): string {
  return `${stats?.ino} ${stats?.ctimeMs} ${stats?.size}`;
}
