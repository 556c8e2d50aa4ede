import type { Preview } from "../../proto/gen/qi/v1/types.ts";

/**
 * Matches the executor's progress lines: during an undo (executor/changes/operations.ts), and while it backs up files
 * before a command runs (executor/changes/record/scan-recorder.ts). Keep it in step with their wording.
 */
const PROGRESS = /(?:^|\n)(\d+ of \d+ files and directories|Keeping the originals for undo: \d+ of \d+ files)\n$/;

/**
 * Returns the progress line that this chunk of streamed output ends with, if any. It replaces earlier progress lines.
 */
export function findProgress({ kind, text }: Preview): string | undefined {
  return kind === "output" ? PROGRESS.exec(text)?.[1] : undefined;
}
