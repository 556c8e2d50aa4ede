import { structuredPatch } from "diff";
import { MAX_DIFF_CHARS, MAX_DIFF_FILE_BYTES } from "../../base/limits.ts";

const MAX_CHANGED_LINES = 1000;

/** Returns the change as unified hunks, or undefined if it is too large to be worth showing. */
export function formatDiff(before: Buffer, after: Buffer): string | undefined {
  if (Math.max(before.length, after.length) > MAX_DIFF_FILE_BYTES) return undefined;
  const options = { context: 2, maxEditLength: MAX_CHANGED_LINES };
  const patch = structuredPatch("", "", before.toString(), after.toString(), undefined, undefined, options);
  const text = patch?.hunks
    .flatMap((hunk) => [`@@ -${hunk.oldStart},${hunk.oldLines} +${hunk.newStart},${hunk.newLines} @@`, ...hunk.lines])
    .join("\n");
  return text !== undefined && text.length <= MAX_DIFF_CHARS ? text : undefined;
}
