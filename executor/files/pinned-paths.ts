// The executor reads and writes the workspace from outside the sandbox, by real paths that it has checked. A background
// task or another Session's command could replace a part of such a path with a link, after the check and before the
// use. So each use opens the directory, makes sure of where that really is, and then works in it by its descriptor.

import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  readlinkSync,
  realpathSync,
} from "node:fs";
import { basename, dirname, normalize } from "node:path";
import { codeOf } from "../../proto/sys/errors.ts";
import { platform } from "../../proto/sys/platform.ts";

/** Linux's O_PATH, which opens a file or a directory without any right to read it. */
const PATH_ONLY = 0o10000000;
/** These open a file for reading, without following a link or waiting for a pipe. */
export const READ_FLAGS: number = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
/** The executor reaches another mount namespace through this link, which is no part of a path there. */
const NAMESPACE_ROOT = /^\/proc\/\d+\/root(?=\/)/;

/** Resolves the links in a directory that the user has chosen, such as a part of Qi's home that is on another disk. */
export function resolveTrusted(directory: string): string {
  const [namespace = ""] = NAMESPACE_ROOT.exec(directory) ?? [];
  const path = directory.slice(namespace.length);
  return namespace + (existsSync(path) ? realpathSync.native(path) : path);
}

/** Works like `withPinnedParentAsBytes`, for a path that is text. */
export function withPinnedParent<T>(real: string, use: (pinned: string) => T, { makesDirectories = false } = {}): T {
  if (makesDirectories) makeDirectories(dirname(real));
  return withPinnedParentAsBytes(Buffer.from(real), (pinned) => use(pinned.toString()));
}

/**
 * Calls `use` with another name for the real path, in which no link can replace a directory. `use` must not follow a
 * link at the name's end, nor keep the name. Only Linux has such names, so elsewhere it gets the path itself.
 */
export function withPinnedParentAsBytes<T>(real: Buffer, use: (pinned: Buffer) => T): T {
  if (!platform.hasProcFiles) return use(real);
  const path = real.toString("latin1");
  const directory = dirname(path);
  const descriptor = openSync(Buffer.from(directory, "latin1"), PATH_ONLY | constants.O_DIRECTORY);
  return withDescriptor(descriptor, `/${basename(path)}`, real, (pinned) => {
    const found = readlinkSync(`/proc/self/fd/${descriptor}`);
    const expected = normalize(Buffer.from(directory, "latin1").toString()).replace(NAMESPACE_ROOT, "");
    if (foldCase(found) === foldCase(expected)) return use(pinned);
    throw Object.assign(new Error(`ENOTDIR: a link or a move has replaced a directory of '${real}'`), {
      code: "ENOTDIR",
    });
  });
}

/** Pins the file itself too, for a use that would follow a link at the end of the name. Such a use then fails. */
export function withPinnedFile<T>(real: Buffer, use: (pinned: Buffer) => T): T {
  if (!platform.hasProcFiles) return use(real);
  const descriptor = withPinnedParentAsBytes(real, (pinned) => openSync(pinned, PATH_ONLY | constants.O_NOFOLLOW));
  return withDescriptor(descriptor, "", real, use);
}

/** Opens a file for reading, and fails if any part of its path is a link. The caller closes it. */
export function openRealFile(real: string): number {
  return withPinnedParent(real, (pinned) => openSync(pinned, READ_FLAGS));
}

export function readRealFile(real: string): Buffer {
  const descriptor = openRealFile(real);
  try {
    return readFileSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** Returns the same text for all the spellings that a case-insensitive file system takes for one name. */
export function foldCase(name: string): string {
  return name.normalize().toLowerCase();
}

/** Calls `use` with a name that leads through the descriptor, and closes that. An error then names the real path. */
function withDescriptor<T>(descriptor: number, rest: string, real: Buffer, use: (pinned: Buffer) => T): T {
  const pinned = Buffer.from(`/proc/self/fd/${descriptor}${rest}`, "latin1");
  try {
    return use(pinned);
  } catch (error) {
    if (error instanceof Error) error.message = error.message.replaceAll(`'${pinned}'`, () => `'${real}'`);
    throw error;
  } finally {
    closeSync(descriptor);
  }
}

function makeDirectories(real: string): void {
  if (existsSync(real)) return;
  try {
    withPinnedParent(real, mkdirSync, { makesDirectories: true });
  } catch (error) {
    if (codeOf(error) !== "EEXIST") throw error;
  }
}
