import type { Preview } from "../../proto/gen/qi/v1/types.ts";

/** The executor's two reports: one while it undoes, and one while it keeps originals ahead of a command. */
const PROGRESS = /(?:^|\n)(\d+ of \d+ files and directories|Keeping the originals for undo: \d+ of \d+ files)\n$/;

/** The report of progress that a preview ends with, if there is one. It replaces those before it. */
export function findProgress({ kind, text }: Preview): string | undefined {
  return kind === "output" ? PROGRESS.exec(text)?.[1] : undefined;
}
