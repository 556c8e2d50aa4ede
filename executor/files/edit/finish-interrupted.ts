// Recovers from a crash during a file tool's call, from the intents in the journal and the files on disk. A call that
// had changed nothing is left so. One that had begun is finished, apart from any file that someone has changed since.
//
// An intent has a file's path, and the hashes of its content `before` and `after` the call. One with no `after` is a
// removal. A removal that is directly followed by a write is a move to that write's path, so a call lists its other
// removals last.
import { lstatSync } from "node:fs";
import { dirname, relative } from "node:path";
import { failureResult } from "../../../proto/domain/results.ts";
import type { FileIntent } from "../../../proto/gen/qi/v1/journal.ts";
import type { Result } from "../../../proto/gen/qi/v1/types.ts";
import { syncDirectory } from "../../../proto/sys/disk.ts";
import { resultOfError } from "../../base/error-result.ts";
import { moveEntry, readVersion, removeFile, writeInPlace } from "./rewrite.ts";

export interface RecoveryContext {
  workspace: string;
  /** The store in which each file's old and new content were saved before the call changed anything. */
  versions: { get(hash: string): Buffer | undefined };
  /** Makes a change under the recorder, so that it can be undone like any other. */
  record(
    operation: { access: "write" | "remove"; path: string } | { access: "move"; path: string; to: string },
    change: () => void,
  ): Promise<void>;
}

/** `movedFrom` is where the file was, with its `before` content, when the call began. */
type FileChange = FileIntent & { movedFrom?: string };

/** A `foreign` file is in no state that the call could have left it in. */
type Progress = "untouched" | "partial" | "done" | "foreign";

/** Returns undefined if every file is now as intended, and otherwise the call's failure. */
export async function finishInterrupted(
  intents: readonly FileIntent[],
  context: RecoveryContext,
): Promise<Result | undefined> {
  try {
    const progress = new Map<FileChange, Progress>();
    for (const change of pairMoves(intents)) progress.set(change, await inspect(change, context));
    const hasBegun = [...progress.values()].some((state) => state === "partial" || state === "done");
    if (!hasBegun && intents.length > 0) return interrupted("this change is not in place. Look, then send it again.");
    const foreign: string[] = [];
    for (const [change, state] of progress) {
      if (state === "foreign") foreign.push(relative(context.workspace, change.path));
      else if (state !== "done") await finish(change, context);
    }
    if (foreign.length === 0) return undefined;
    return interrupted(`this change is in place except in ${foreign.join(", ")}, which changed meanwhile. Look there.`);
  } catch (error) {
    return resultOfError(error);
  }
}

function pairMoves(intents: readonly FileIntent[]): FileChange[] {
  return intents.flatMap((intent, index): FileChange[] => {
    const previous = intents[index - 1];
    if (!intent.after) return intents[index + 1]?.after ? [] : [intent];
    return [previous && !previous.after ? { ...intent, movedFrom: previous.path } : intent];
  });
}

async function inspect(
  { path, before, after, movedFrom }: FileChange,
  { versions }: RecoveryContext,
): Promise<Progress> {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!after) {
    if (!stats) return "done";
    // A link has no content to compare.
    const isAsItWas = before ? (await hashOf(path)) === before : stats.isSymbolicLink();
    return isAsItWas ? "untouched" : "foreign";
  }
  if (movedFrom && lstatSync(movedFrom, { throwIfNoEntry: false })) {
    return !stats && (await hashOf(movedFrom)) === before ? "untouched" : "foreign";
  }
  if (!stats) return before ? "foreign" : "untouched";
  const current = stats.isFile() ? await readVersion({ real: path, shown: path }) : undefined;
  if (current?.hash === after) return "done";
  if (current?.hash === before) return movedFrom ? "partial" : "untouched";
  const old = before ? versions.get(before) : Buffer.of();
  const intended = versions.get(after);
  return current && old && intended && isTorn(current.bytes, old, intended) ? "partial" : "foreign";
}

async function hashOf(path: string): Promise<string | undefined> {
  return lstatSync(path).isFile() ? (await readVersion({ real: path, shown: path }))?.hash : undefined;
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

async function finish({ path, after, movedFrom }: FileChange, { versions, record }: RecoveryContext): Promise<void> {
  if (!after) {
    await record({ access: "remove", path }, () => removeFile(path));
    syncDirectory(dirname(path));
    return;
  }
  if (movedFrom && !lstatSync(path, { throwIfNoEntry: false })) {
    await record({ access: "move", path: movedFrom, to: path }, () => moveEntry(movedFrom, path));
  }
  const current = await readVersion({ real: path, shown: path });
  if (current?.hash === after) return;
  const intended = versions.get(after);
  if (!intended)
    throw new Error(`Qi was interrupted, and no longer has the new content of ${path}. Look at each file.`);
  await record({ access: "write", path }, () => writeInPlace(path, intended, current?.bytes));
}

function interrupted(state: string): Result {
  return failureResult("failed", "INTERRUPTED", `Qi was interrupted, and ${state}`);
}
