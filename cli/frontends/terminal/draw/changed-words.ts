// Finds the words that differ between the lines that a diff removes and those that it adds in their place. This is a
// bundle of its own, which diff-colours.ts loads.
import { diffArrays } from "diff";

/** A part of a line, from the offset `start` up to `end`. */
export interface Range {
  start: number;
  end: number;
}

/** Matches a word, a run of spaces, or any other character. Chinese has no spaces, so each character is a word. */
const TOKEN = /(?:(?!\p{Script=Han})[\p{L}\p{M}\p{N}_])+| +|./gsu;
const MAX_CHANGED_TOKENS = 200;
/** A line that has changed by more than this share is read as a new line, and none of it is marked. */
const MAX_CHANGED_SHARE = 0.6;

/** Returns the changed ranges of each removed line, followed by those of each added line. */
export function findChangedWords(removed: readonly string[], added: readonly string[]): Range[][] {
  const tokenize = (lines: readonly string[]): string[] => lines.join("\n").match(TOKEN) ?? [];
  const parts = diffArrays(tokenize(removed), tokenize(added), { maxEditLength: MAX_CHANGED_TOKENS }) ?? [];
  const oldParts = parts.filter((part) => !part.added);
  const newParts = parts.filter((part) => !part.removed);
  return [...listRanges(removed, oldParts), ...listRanges(added, newParts)];
}

/** `parts` are the lines' tokens in order, in groups that are either changed or not. */
function listRanges(
  lines: readonly string[],
  parts: readonly { value: string[]; added: boolean; removed: boolean }[],
): Range[][] {
  const ranges: Range[][] = lines.map(() => []);
  let row = 0;
  let offset = 0;
  for (const { value, added, removed } of parts) {
    for (const token of value) {
      if (token === "\n") {
        row += 1;
        offset = 0;
        continue;
      }
      if (added || removed)
        addRange(ranges[row] ?? [], lines[row] ?? "", { start: offset, end: offset + token.length });
      offset += token.length;
    }
  }
  return ranges.map((ofLine, index) => (isMostlyChanged(lines[index] ?? "", ofLine) ? [] : ofLine));
}

/** Ranges that only spaces separate become one, which is easier to read. */
function addRange(ranges: Range[], line: string, range: Range): void {
  const last = ranges.at(-1);
  if (last && !line.slice(last.end, range.start).trim()) last.end = range.end;
  else ranges.push(range);
}

function isMostlyChanged(line: string, ranges: readonly Range[]): boolean {
  const changedChars = ranges.reduce((sum, { start, end }) => sum + line.slice(start, end).trim().length, 0);
  return changedChars > MAX_CHANGED_SHARE * line.trim().length;
}
