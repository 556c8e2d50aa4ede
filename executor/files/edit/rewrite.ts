// Reads a file, rewrites it in place, moves it or removes it.

import {
  closeSync,
  constants,
  fchmodSync,
  fsyncSync,
  ftruncateSync,
  lstatSync,
  openSync,
  readdirSync,
  renameSync,
  rmdirSync,
  unlinkSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname } from "node:path";
import { syncDirectory } from "../../../proto/sys/disk.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import type { Job } from "../../base/jobs/job.ts";
import { runJob } from "../../base/jobs/run.ts";
import { MAX_EDIT_BYTES, MAX_INLINE_JOB_BYTES } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import { readRealFile, withPinnedParent } from "../pinned-paths.ts";
import type { FileTarget } from "../tool-paths.ts";

const MAKE_DIRECTORIES = { makesDirectories: true };
const WRITE_FLAGS: number = constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW;

type NamedFile = Pick<FileTarget, "real" | "shown">;

export interface FileContent {
  bytes: Buffer;
  hash: string;
}

/** A file's content before and after a write. `before` is absent for a new file. */
export interface Rewrite {
  before?: Buffer;
  after: Buffer;
}

export const READ_VERSION: Job<NamedFile, Partial<FileContent>> = {
  name: "Reading the file",
  quickBytes: MAX_INLINE_JOB_BYTES,
  run(file): Partial<FileContent> {
    const bytes = readCurrent(file);
    return { bytes, hash: bytes && sha256(bytes) };
  },
};

/** Writes the file, unless it is no longer as it was `before`. */
export const REWRITE_FILE: Job<NamedFile & Rewrite, { isWritten: boolean }> = {
  name: "Writing the file",
  quickBytes: MAX_INLINE_JOB_BYTES,
  run({ real, shown, before, after }): { isWritten: boolean } {
    const now = readCurrent({ real, shown });
    const hasChanged = now && before ? !now.equals(before) : now !== before;
    if (hasChanged) return { isWritten: false };
    writeInPlace(real, after, before);
    return { isWritten: true };
  },
};

/** Returns undefined if the file does not exist. */
export async function readVersion({ real, shown }: NamedFile): Promise<FileContent | undefined> {
  const size = lstatSync(real, { throwIfNoEntry: false })?.size ?? 0;
  const { bytes, hash = "" } = await runJob(READ_VERSION, { real, shown }, size);
  return bytes && { bytes, hash };
}

export function sizeOfRewrite({ before, after }: Rewrite): number {
  return Math.max(before?.length ?? 0, after.length);
}

function readCurrent({ real, shown }: NamedFile): Buffer | undefined {
  const stats = lstatSync(real, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new ToolFailure("NOT_A_FILE", `${shown} is not a regular file.`);
  if (stats.size > MAX_EDIT_BYTES) throw fileTooLarge(shown);
  return readRealFile(real);
}

/** Whether another entry has the new name. Where case is ignored, that name may only be a new spelling of the old. */
export function wouldReplace(from: string, to: string): boolean {
  if (!lstatSync(to, { throwIfNoEntry: false })) return false;
  const isRespelling = dirname(from) === dirname(to) && from.toLowerCase() === to.toLowerCase();
  return !isRespelling || readdirSync(dirname(to)).includes(basename(to));
}

/** Renames a file or a directory, and makes the directories that its new path needs. */
export function moveEntry(from: string, to: string): void {
  // A rename would replace a file that has appeared since the move was planned.
  if (wouldReplace(from, to)) throw new ToolFailure("ALREADY_EXISTS", `${to} has just been created.`);
  withPinnedParent(from, (source) => withPinnedParent(to, (target) => renameSync(source, target), MAKE_DIRECTORIES));
  syncDirectory(dirname(to));
}

export function removeFile(real: string): void {
  withPinnedParent(real, unlinkSync);
}

export function removeEmptyDirectory(real: string): void {
  withPinnedParent(real, rmdirSync);
}

/** Writes in place, because renaming a new file over the old one would lose its hard links, owner and xattrs. */
export function writeInPlace(path: string, bytes: Buffer, before: Buffer | undefined, mode?: number): void {
  const descriptor = withPinnedParent(path, (pinned) => openSync(pinned, WRITE_FLAGS), { makesDirectories: !before });
  try {
    if (mode !== undefined) fchmodSync(descriptor, mode);
    writeFileSync(descriptor, bytes);
    ftruncateSync(descriptor, bytes.length);
    fsyncSync(descriptor);
  } catch (error) {
    // Roll back the failed write. The old bytes fit even on a full disk. `before === bytes` means that this is the
    // rollback.
    if (!before) removeFile(path);
    else if (before !== bytes) writeInPlace(path, before, before);
    throw error;
  } finally {
    closeSync(descriptor);
  }
  if (!before) syncDirectory(dirname(path));
}

export function fileTooLarge(shown: string): ToolFailure {
  return new ToolFailure(
    "FILE_TOO_LARGE",
    `File tools change files of up to ${MAX_EDIT_BYTES} bytes; ${shown} is over that.`,
  );
}
