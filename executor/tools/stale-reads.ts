// Refuses a change to a file that the model has not read, or that has changed since. The kernel remembers what the model
// has seen (kernel/context/seen-files.ts), and sends that with each call.

import { MAX_DIFF_FILE_BYTES } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { formatDiff } from "../files/edit/diff.ts";
import type { FileContent } from "../files/edit/rewrite.ts";
import type { FileTarget } from "../files/tool-paths.ts";
import type { ToolContext } from "./tool.ts";

/** Throws unless the Session has read or written the file, which is about to be replaced. */
export function checkWasSeen({ real, shown }: FileTarget, { seen }: ToolContext): void {
  if (!seen.get(real)) throw new ToolFailure("READ_REQUIRED", `${shown} exists. Read it before replacing it.`);
}

/**
 * Throws if the file has changed since the Session last read or wrote it. The error marks the current content as seen,
 * so a retry succeeds.
 */
export async function checkUnchangedSinceSeen(
  { real, shown }: FileTarget,
  { bytes, hash }: FileContent,
  { seen, versions }: ToolContext,
): Promise<void> {
  const last = seen.get(real);
  if (!last || last === hash) return;
  const isDiffable = bytes.length <= MAX_DIFF_FILE_BYTES;
  if (isDiffable) await versions.putDurably({ after: bytes });
  const earlier = isDiffable ? versions.get(last) : undefined;
  const change = earlier && (await formatDiff(earlier, bytes));
  const advice = change ? `Keep this change, and send your call again:\n${change}` : "Read it again before you go on.";
  throw new ToolFailure("STALE_READ", `Nothing was written: ${shown} changed since you last saw it. ${advice}`, {
    seen: [{ path: real, hash }],
  });
}
