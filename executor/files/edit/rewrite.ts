// Reads a file and rewrites it in place, and finishes a write that a crash has torn.

import {
  closeSync,
  constants,
  fsyncSync,
  ftruncateSync,
  lstatSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { failureResult } from "../../../proto/domain/results.ts";
import type { FileIntent } from "../../../proto/gen/qi/v1/journal.ts";
import type { Result } from "../../../proto/gen/qi/v1/types.ts";
import { syncDirectory } from "../../../proto/sys/disk.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { resultOfError } from "../../base/error-result.ts";
import { MAX_EDIT_BYTES } from "../../base/limits.ts";
import { ToolFailure } from "../../base/results.ts";
import type { FileTarget } from "../tool-paths.ts";

/** The store in which a file's old and new content were saved before the write. */
interface StoredVersions {
  get(hash: string): Buffer | undefined;
}

/** Returns undefined if the file does not exist. */
export function readCurrent({ real, shown }: FileTarget): Buffer | undefined {
  const stats = lstatSync(real, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new ToolFailure("NOT_A_FILE", `${shown} is not a regular file.`);
  if (stats.size > MAX_EDIT_BYTES) throw fileTooLarge(shown);
  return readFileSync(real);
}

/**
 * Recovers from a crash during a file tool's call. It finishes a torn (partial) write inside `recordWrite`, which
 * records it for undo. Returns undefined if the file is now as intended, and otherwise the call's failure.
 */
export async function inspectFile(
  { path, before, after }: FileIntent,
  versions: StoredVersions,
  recordWrite: (write: () => void) => Promise<unknown>,
): Promise<Result | undefined> {
  const interrupted = failureResult(
    "failed",
    "INTERRUPTED",
    "Qi was interrupted, and this change is not in place. Look, then send it again.",
  );
  try {
    if (!after) return lstatSync(path, { throwIfNoEntry: false }) ? interrupted : undefined;
    const current = readCurrent({ real: path, shown: path });
    if (!current) return interrupted;
    const hash = sha256(current);
    if (hash === after) return undefined;
    const old = before ? versions.get(before) : Buffer.of();
    const intended = versions.get(after);
    if (hash === before || !old || !intended || !isTorn(current, old, intended)) return interrupted;
    await recordWrite(() => writeInPlace(path, intended, current));
    return undefined;
  } catch (error) {
    return resultOfError(error);
  }
}

/**
 * True if every byte comes from either the old or the new content. Anything else is a later edit by the user, and must
 * not be overwritten.
 */
function isTorn(current: Buffer, old: Buffer, intended: Buffer): boolean {
  return (
    current.length >= old.length && current.every((byte, index) => byte === intended[index] || byte === old[index])
  );
}

/** Writes in place, because renaming a new file over the old one would lose its hard links, owner and xattrs. */
export function writeInPlace(path: string, bytes: Buffer, before: Buffer | undefined): void {
  const descriptor = openSync(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW);
  try {
    writeFileSync(descriptor, bytes);
    ftruncateSync(descriptor, bytes.length);
    fsyncSync(descriptor);
  } catch (error) {
    // Roll back the failed write. The old bytes fit even on a full disk. `before === bytes` means that this is the
    // rollback.
    if (!before) rmSync(path);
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
