// Finds where each hunk of a patch goes in a file. The format has three rules for that: hunks are in the file's order,
// a hunk is the first match after its anchors, and one that is marked as such ends the file. A hunk that still has two
// possible places is refused.
import { ToolFailure } from "../../base/results.ts";
import { describeClosestMatch } from "../edit/closest-match.ts";
import { LineSearch, STRICTEST_FIRST, type Strictness } from "./line-search.ts";
import { changesLines, type Hunk, type HunkLine } from "./parse.ts";

export interface Placement {
  /** The index of the file's line at which the hunk starts. */
  start: number;
  lines: HunkLine[];
  strictness: Strictness;
}

/** A range of the file's lines, which excludes `end`. */
interface LineRange {
  start: number;
  end: number;
}

const MAX_FAILURES = 5;
const MAX_NAMED_LINES = 10;
const MAX_HINT_LINES = 60;

/** Throws a ToolFailure that names the hunks that cannot be placed, so that all can be corrected at once. */
export function placeHunks(lines: readonly string[], hunks: readonly Hunk[]): Placement[] {
  const search = new LineSearch(lines);
  const placements: Placement[] = [];
  const failures: { code: string; text: string }[] = [];
  let cursor = 0;
  for (const [index, hunk] of hunks.entries()) {
    const candidates = listCandidates(search, hunk, cursor);
    const [first, second] = candidates;
    const subject = `The hunk at line ${hunk.patchLine} of the patch`;
    if (!first) {
      failures.push({ code: "NO_MATCH", text: `${subject} ${explainNoMatch(search, hunk)}` });
    } else if (second && changesLines(hunk) && canPlaceAll(search, hunks.slice(index + 1), cursorAfter(second))) {
      const advice = "Add context lines, or put a line that comes before it, such as its function's first, after @@.";
      failures.push({ code: "AMBIGUOUS_MATCH", text: `${subject} matches at ${nameLines(candidates)}. ${advice}` });
    } else {
      placements.push(first);
      cursor = cursorAfter(first);
    }
    if (failures.length === MAX_FAILURES) break;
  }
  if (failures[0]) throw new ToolFailure(failures[0].code, failures.map(({ text }) => text).join("\n"));
  return placements;
}

export function nameLines(placements: readonly Placement[]): string {
  const numbers = placements.slice(0, MAX_NAMED_LINES).map(({ start }) => String(start + 1));
  if (placements.length > numbers.length) numbers.push(`${placements.length - numbers.length} more`);
  return `line${placements.length > 1 ? "s" : ""} ${new Intl.ListFormat("en").format(numbers)}`;
}

function canPlaceAll(search: LineSearch, hunks: readonly Hunk[], from: number): boolean {
  let cursor = from;
  for (const hunk of hunks) {
    const [first] = listCandidates(search, hunk, cursor);
    if (!first) return false;
    cursor = cursorAfter(first);
  }
  return true;
}

/** Returns the first line at which the next hunk may start. That hunk may repeat this one's closing context. */
function cursorAfter({ start, lines }: Placement): number {
  const upToLastChange = lines.slice(0, lines.findLastIndex(({ sign }) => sign !== " ") + 1);
  const atLeast = listOldLines(lines).length > 0 ? 1 : 0;
  return start + Math.max(listOldLines(upToLastChange).length, atLeast);
}

/** Lists the places that the rules allow at or after `cursor`, in order, at the strictest level that has any. */
function listCandidates(search: LineSearch, hunk: Hunk, cursor: number): Placement[] {
  const anchors = hunk.anchors.length > 0 ? findAnchors(search, hunk.anchors, cursor) : undefined;
  if (anchors?.length === 0) return [];
  if (listOldLines(hunk.lines).length === 0) {
    const starts = anchors && !hunk.isAtEnd ? anchors.map(({ end }) => end) : [search.lines.length];
    return starts
      .filter((start) => start >= cursor)
      .map((start) => ({ start, lines: hunk.lines, strictness: "exact" }));
  }
  for (const lines of listReadings(hunk)) {
    const old = listOldLines(lines);
    for (const strictness of STRICTEST_FIRST) {
      const matches = search
        .findRun(old, strictness)
        .filter((start) => start >= cursor && !misplacesIndentation(search, lines, start));
      const lastStart = search.lines.length - old.length;
      if (hunk.isAtEnd && matches.includes(lastStart)) return [{ start: lastStart, lines, strictness }];
      const starts = anchors ? selectAfterAnchors(matches, anchors) : matches;
      if (starts.length > 0) return starts.map((start) => ({ start, lines, strictness }));
    }
  }
  return [];
}

/** Added lines are written as they were sent, so their indentation is wrong if that of the lines they replace is. */
function misplacesIndentation(search: LineSearch, lines: readonly HunkLine[], start: number): boolean {
  if (!lines.some(({ sign }) => sign === "+")) return false;
  const indentationOf = (text = ""): string => (text.trim() ? text.slice(0, text.search(/[^ \t]/)) : "");
  return lines
    .filter(({ sign }) => sign !== "+")
    .some(
      ({ sign, text }, offset) => sign === "-" && indentationOf(text) !== indentationOf(search.lines[start + offset]),
    );
}

/** Models write a file's final newline as one more empty line of context, so the hunk is also tried without that. */
function listReadings({ lines }: Hunk): HunkLine[][] {
  const last = lines.at(-1);
  const shorter = lines.slice(0, -1);
  return last?.sign === " " && last.text === "" && listOldLines(shorter).length > 0 ? [lines, shorter] : [lines];
}

/** Keeps the first match after each anchor. One that starts on the anchor counts too, since models repeat that line. */
function selectAfterAnchors(matches: readonly number[], anchors: readonly LineRange[]): number[] {
  const selected = anchors.flatMap(({ start, end }) => [
    matches.find((match) => match >= start),
    matches.find((match) => match >= end),
  ]);
  return [...new Set(selected)].filter((match) => match !== undefined).sort((a, b) => a - b);
}

/** Returns the innermost anchor's place for each place of the outermost. */
function findAnchors(search: LineSearch, [outermost = [], ...inner]: readonly string[][], cursor: number): LineRange[] {
  const follow = (ranges: LineRange[]): LineRange[] =>
    inner.reduce((found, anchor) => found.flatMap(({ end }) => findAnchor(search, anchor, end).slice(0, 1)), ranges);
  const ahead = follow(findAnchor(search, outermost, cursor));
  // Two hunks in one function may both name it, so the anchor may also be the last one before the cursor.
  return ahead.length > 0 ? ahead : follow(findAnchor(search, outermost, 0).slice(-1));
}

/** An anchor may be only a part of its line, as `class Cart` is of `export class Cart {`. */
function findAnchor(search: LineSearch, anchor: readonly string[], from: number): LineRange[] {
  const toRanges = (starts: number[]): LineRange[] =>
    starts.filter((start) => start >= from).map((start) => ({ start, end: start + anchor.length }));
  for (const strictness of STRICTEST_FIRST) {
    const ranges = toRanges(search.findRun(anchor, strictness));
    if (ranges.length > 0) return ranges;
  }
  return anchor.length === 1 ? toRanges(search.findPart(anchor.join(""))) : [];
}

/** Completes the sentence "The hunk …". */
function explainNoMatch(search: LineSearch, hunk: Hunk): string {
  const missingAnchor = hunk.anchors.find((anchor) => findAnchor(search, anchor, 0).length === 0);
  if (missingAnchor) {
    return `comes after text that is not in the file. Correct this, or leave it out:\n${missingAnchor.join("\n")}`;
  }
  const old = listOldLines(hunk.lines);
  const order = "Put the hunks in the file's order, each after the text that its @@ lines name.";
  if (old.length === 0) return `is out of order. ${order}`;
  const anywhere = listCandidates(search, { ...hunk, anchors: [] }, 0);
  if (anywhere.length > 0) return `matches only at ${nameLines(anywhere)}, which is out of order. ${order}`;
  const absent = old.find((line) => line.trim() && search.findRun([line], "punctuation").length === 0);
  const hint = describeClosestMatch(Buffer.from(search.lines.join("\n")), old.join("\n"), MAX_HINT_LINES);
  return `does not match${absent ? `: the file has no line ${JSON.stringify(absent)}` : ""}.${hint}`;
}

function listOldLines(lines: readonly HunkLine[]): string[] {
  return lines.filter(({ sign }) => sign !== "+").map(({ text }) => text);
}
