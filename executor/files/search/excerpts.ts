// Shortens long lines to the part around their match. Masking finds only whole secrets, so a much wider part of each
// line is masked first, and is cut afterwards.
import type { Fingerprint } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_MATCH_COLUMNS } from "../../base/limits.ts";
import type { PrintedLine } from "./printed-lines.ts";

export interface SearchSecrets {
  possibleSecrets: readonly Fingerprint[];
  mask(text: string): Promise<{ text: string }>;
}

/** A vendor's API token is recognised only by a pattern, and is taken to be no longer than this. */
const MAX_TOKEN_CHARS = 512;
const MAX_BYTES_PER_CHAR = 3;
/** How much of an excerpt comes before the match. */
const LEADING_CHARS = 100;
const CUT = "[…]";
const MASK_START = "[qi-secret:";

/** Returns how much of a line `shortenLines` needs on each side of the match. */
export function reachBytesFor(secrets: SearchSecrets): number {
  return (longestSecretChars(secrets) + MAX_MATCH_COLUMNS) * MAX_BYTES_PER_CHAR;
}

/** Also returns the number of masks that it has put into the lines. */
export async function shortenLines(
  lines: readonly PrintedLine[],
  secrets: SearchSecrets,
): Promise<{ lines: PrintedLine[]; masked: number }> {
  const long = lines.filter(({ text }) => text.length > MAX_MATCH_COLUMNS);
  const maskedTexts = (await secrets.mask(long.map(({ text }) => text).join("\n"))).text.split("\n");
  const margin = longestSecretChars(secrets);
  const shortened = new Map<PrintedLine, PrintedLine>();
  let masked = 0;
  for (const [index, line] of long.entries()) {
    const text = maskedTexts[index] ?? "";
    const hasMasks = text !== line.text;
    const beforeMatch = line.text.slice(0, line.matchIndex);
    const matchIndex = (hasMasks ? (await secrets.mask(beforeMatch)).text : beforeMatch).length;
    const excerpt = cutAroundMatch({ ...line, text, matchIndex }, margin);
    if (hasMasks) masked += excerpt.split(MASK_START).length - 1;
    shortened.set(line, { ...line, text: excerpt });
  }
  return { lines: lines.map((line) => shortened.get(line) ?? line), masked };
}

/** An end that was already cut may have a part of a secret, so `margin` characters there are never shown. */
function cutAroundMatch({ text, matchIndex, isCutAtStart, isCutAtEnd }: PrintedLine, margin: number): string {
  const first = isCutAtStart ? margin : 0;
  const last = Math.max(isCutAtEnd ? text.length - margin : text.length, first);
  const start = Math.max(first, Math.min(matchIndex - LEADING_CHARS, last - MAX_MATCH_COLUMNS));
  const end = Math.min(start + MAX_MATCH_COLUMNS, last);
  return `${start > 0 ? CUT : ""}${text.slice(start, end).toWellFormed()}${end < text.length ? CUT : ""}`;
}

function longestSecretChars({ possibleSecrets }: SearchSecrets): number {
  return possibleSecrets.reduce((longest, { length }) => Math.max(longest, length), MAX_TOKEN_CHARS);
}
