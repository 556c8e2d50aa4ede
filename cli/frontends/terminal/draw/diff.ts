import { parseDiffLines } from "../../../view/diff.ts";
import { escapeInvisibleCharacters } from "../../../view/text.ts";
import { type Formatter, MAX_LINE_CHARS } from "./formatter.ts";

const EXCERPT_LINES = 14;
const MAX_LINES = 5000;

/** Draws a diff that the user has asked to see or has to approve. Long lines wrap. */
export function drawDiff(formatter: Formatter, diff: string): string[] {
  const all = parseDiff(diff);
  const lines = all.slice(0, MAX_LINES).flatMap(({ gutter, text, tone }) => {
    return formatter.wrapCode(formatter.paint(tone, text), drawGutter(formatter, gutter));
  });
  if (all.length > MAX_LINES) lines.push(drawFootnote(formatter, "moreLines", all.length - MAX_LINES));
  return lines;
}

/** Draws the start of a diff. Long lines are cut. */
export function drawDiffExcerpt(formatter: Formatter, diff: string): string[] {
  const all = parseDiff(diff);
  const lines = all.slice(0, EXCERPT_LINES).map(({ gutter, text, tone }) => {
    return formatter.clip(drawGutter(formatter, gutter) + formatter.paint(tone, text.slice(0, MAX_LINE_CHARS)));
  });
  if (all.length > EXCERPT_LINES) lines.push(drawFootnote(formatter, "expand", all.length - EXCERPT_LINES));
  return lines;
}

function parseDiff(diff: string): ReturnType<typeof parseDiffLines> {
  const withUnixEndings = diff.replaceAll("\r\n", "\n").replace(/\r$/, "");
  return parseDiffLines(escapeInvisibleCharacters(withUnixEndings));
}

function drawGutter(formatter: Formatter, gutter: string): string {
  return `  ${formatter.paint("quiet", gutter)}`;
}

function drawFootnote(formatter: Formatter, messageId: "moreLines" | "expand", hiddenLines: number): string {
  return formatter.paint("quiet", `       ${formatter.say(messageId, hiddenLines)}`);
}
