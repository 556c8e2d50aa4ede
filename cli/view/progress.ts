import type { Preview } from "../../proto/gen/qi/v1/types.ts";

/** The executor reports progress while it undoes, and while it keeps originals ahead of a command. */
const PROGRESS = /(?:^|\n)(\d+ of \d+ files and directories|Keeping the originals for undo: \d+ of \d+ files)\n$/;

/** Returns the report of progress that a preview ends with, if there is one. It replaces the earlier reports. */
export function findProgress({ kind, text }: Preview): string | undefined {
  return kind === "output" ? PROGRESS.exec(text)?.[1] : undefined;
}
