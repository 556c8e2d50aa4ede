import type { Tone } from "./text.ts";

export interface DiffLine {
  /** The line's number, padded to the width of the gutter. It is empty outside a hunk, as for a file's name. */
  gutter: string;
  text: string;
  tone: Tone;
  /** It is set on a file's last line, if no newline follows that. */
  lacksNewline?: true;
}

/** The parser's position in the current hunk. */
interface HunkPosition {
  oldLine: number;
  newLine: number;
  /** The old and new lines left in the hunk, added together. A context line counts as both. */
  remaining: number;
}

const HUNK_HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
/** Matches git's file headers, which are not shown. */
const HIDDEN_LINE = /^(diff --git|(new|deleted) file mode)/;

/** Splits a unified diff into lines, each with its number in the file. */
export function parseDiffLines(diff: string): DiffLine[] {
  const lines: DiffLine[] = [];
  let position: HunkPosition = { oldLine: 0, newLine: 0, remaining: 0 };
  let oldPath = "";
  for (const text of diff.replace(/\n$/, "").split("\n")) {
    const header = HUNK_HEADER.exec(text);
    if (header) {
      if (lines.at(-1)?.gutter) lines.push({ gutter: "     ", text: "⋮", tone: "quiet" });
      const [, oldStart, oldCount = 1, newStart, newCount = 1] = header;
      const remaining = Number(oldCount) + Number(newCount);
      position = { oldLine: Number(oldStart), newLine: Number(newStart), remaining };
    } else if (position.remaining > 0 && /^[-+ ]/.test(text)) {
      lines.push(readHunkLine(text, position));
    } else if (text.startsWith("\\")) {
      const last = lines.at(-1);
      if (last) last.lacksNewline = true;
    } else if (text.startsWith("--- ")) {
      oldPath = text.slice(4);
    } else if (text.startsWith("+++ ")) {
      const path = text === "+++ /dev/null" ? oldPath : text.slice(4);
      lines.push({ gutter: "", text: path.replace(/^[ab]\//, ""), tone: "strong" });
    } else if (!HIDDEN_LINE.test(text)) {
      lines.push({ gutter: "", text, tone: "quiet" });
    }
  }
  return lines;
}

/** Numbers one line of a hunk, and moves `position` past it. */
function readHunkLine(text: string, position: HunkPosition): DiffLine {
  const isAdded = text.startsWith("+");
  const isRemoved = text.startsWith("-");
  const number = isRemoved ? position.oldLine : position.newLine;
  const gutter = `${String(number).padStart(4)} `;
  if (!isAdded) position.oldLine += 1;
  if (!isRemoved) position.newLine += 1;
  position.remaining -= isAdded || isRemoved ? 1 : 2;
  if (isAdded) return { gutter, text, tone: "good" };
  return { gutter, text, tone: isRemoved ? "bad" : "quiet" };
}

/**
 * Maps a change's kind in the plan for applying a worktree to what applying it does. The executor plans an apply as the
 * undo of the opposite change, so "added" and "deleted" are swapped.
 */
export const KIND_WHEN_APPLIED = {
  no_kind: "modified",
  added: "deleted",
  modified: "modified",
  deleted: "added",
} as const;
