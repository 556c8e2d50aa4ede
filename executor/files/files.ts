// Changing one file so that a crash at any moment can be told apart afterwards, and mended.
import {
  closeSync,
  constants,
  fsyncSync,
  ftruncateSync,
  lstatSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { failureResult } from "../../proto/domain/results.ts";
import type { FileIntent } from "../../proto/gen/qi/v1/journal.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { syncDirectory } from "../../proto/sys/disk.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { MAX_EDIT_BYTES } from "../base/limits.ts";
import { resultOf, ToolFailure } from "../base/results.ts";
import type { FileOperation } from "../changes/operations.ts";
import type { Versions } from "../changes/store/versions.ts";
import { type Context, completed, type FilePlan } from "../tools/tool.ts";
import { showChange } from "./diff.ts";
import { notFound, type Target } from "./paths.ts";
import { guardOf } from "./sensitive.ts";

const NOTHING: Buffer = Buffer.of();

export function readCurrent({ real, shown }: Target): Buffer | undefined {
  const stats = lstatSync(real, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) throw new ToolFailure("NOT_A_FILE", `${shown} is not a regular file.`);
  if (stats.size > MAX_EDIT_BYTES) throw tooLarge(shown);
  return readFileSync(real);
}

/** Both versions are on disk before the file is touched, so a torn write can be recognised and finished. */
export function planRewrite(
  target: Target,
  before: Buffer | undefined,
  after: Buffer,
  message: string,
  context: Context,
): FilePlan {
  if (after.length > MAX_EDIT_BYTES) throw tooLarge(target.shown);
  const path = target.real;
  const [afterHash = "", beforeHash = ""] = context.versions.putDurably(after, ...(before ? [before] : []));
  const file = { path, before: beforeHash, after: afterHash };
  return {
    files: [file],
    expected: completed(message, { seen: [{ path, hash: file.after }], diff: showChange(before ?? NOTHING, after) }),
    async apply(): Promise<void> {
      await context.changes.before(context.scope, { access: "write", path });
      // The journal was asked in between, and that can take as long as its restart.
      const now = readCurrent(target);
      if (now && before ? !now.equals(before) : now !== before) {
        throw new ToolFailure("STALE_READ", `Nothing was written: ${target.shown} has just changed. Read it again.`);
      }
      mkdirSync(dirname(path), { recursive: true });
      writeInPlace(path, after, before);
      if (!before && guardOf(context.scope).withheld(path)) context.sandboxes.adopt(context.scope, path);
    },
  };
}

/** For a move `to` another place or a removal, which the system does whole or not at all. */
export function planDeparture(
  { real, shown }: Target,
  to: Target | undefined,
  result: Result,
  { changes, scope }: Context,
  depart: () => void,
): FilePlan {
  if (!lstatSync(real, { throwIfNoEntry: false })) throw notFound(shown);
  return {
    files: [{ path: real, before: "", after: "" }],
    expected: { ...result, seen: [...result.seen, { path: real, hash: "" }] },
    async apply(): Promise<void> {
      const operation: FileOperation = to
        ? { access: "move", path: real, to: to.real }
        : { access: "remove", path: real };
      await changes.before(scope, operation);
      depart();
      syncDirectory(dirname(real));
    },
  };
}

/** For a file tool whose executor died: nothing if the file is now as intended, or else the failure. `mend` records a write. */
export async function inspectFile(
  { path, before, after }: FileIntent,
  versions: Versions,
  mend: (write: () => void) => Promise<unknown>,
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
    const old = before ? versions.get(before) : NOTHING;
    const intended = versions.get(after);
    if (hash === before || !old || !intended || !isTorn(current, old, intended)) return interrupted;
    await mend(() => writeInPlace(path, intended, current));
    return undefined;
  } catch (error) {
    return resultOf(error);
  }
}

/** Every byte is the old file's or the new one's. Anything else is a person's later edit, and stays. */
function isTorn(current: Buffer, old: Buffer, intended: Buffer): boolean {
  return (
    current.length >= old.length && current.every((byte, index) => byte === intended[index] || byte === old[index])
  );
}

/** Renaming a new file over the old would lose its other links, its owner and its attributes. */
function writeInPlace(path: string, bytes: Buffer, before: Buffer | undefined): void {
  const descriptor = openSync(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW);
  try {
    writeFileSync(descriptor, bytes);
    ftruncateSync(descriptor, bytes.length);
    fsyncSync(descriptor);
  } catch (error) {
    // The old bytes fit where they were, even on a full disk.
    if (!before) rmSync(path);
    else if (before !== bytes) writeInPlace(path, before, before);
    throw error;
  } finally {
    closeSync(descriptor);
  }
  if (!before) syncDirectory(dirname(path));
}

function tooLarge(shown: string): ToolFailure {
  return new ToolFailure(
    "FILE_TOO_LARGE",
    `File tools change files of up to ${MAX_EDIT_BYTES} bytes; ${shown} is over that.`,
  );
}
