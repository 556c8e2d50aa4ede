// Whatever models, tools and files say passes through here before it reaches a terminal.
import { stripVTControlCharacters } from "node:util";
import type { RunEnded } from "../../proto/gen/qi/v1/events.ts";

export type Tone = "normal" | "quiet" | "strong" | "good" | "bad" | "caution";

export interface Line {
  tone: Tone;
  text: string;
}

/** Control characters other than tab and newline, and those that reorder text. */
const ACTIVE = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

const UNSEEN = /(?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

export const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

const MAX_LISTED = 200;
const ALREADY_ONE_LINE = /^[!-~]+( [!-~]+)*$/;

export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(ACTIVE, "");
}

/** For what a person is to approve: nothing is left out, and what a terminal would act on or hide is spelled out. */
export function revealHidden(text: string): string {
  return text.replace(UNSEEN, (char) => `‹${(char.codePointAt(0) ?? 0).toString(16).padStart(2, "0")}›`);
}

export function oneLine(text: string, maxChars = 160): string {
  if (text.length <= maxChars && ALREADY_ONE_LINE.test(text)) return text;
  const line = plain(text.slice(0, 4 * maxChars))
    .replace(/\s+/g, " ")
    .trim();
  return line.length > maxChars || text.length > 4 * maxChars ? `${line.slice(0, maxChars - 1).toWellFormed()}…` : line;
}

export function json(value: unknown): string {
  return escapeControls(JSON.stringify(value));
}

/** JSON leaves some control characters as they are; escaped, they parse to the same value. */
export function escapeControls(source: string): string {
  return source
    .replaceAll("\r", "")
    .replace(ACTIVE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function statusOf({ status, reason }: { status: string; reason: RunEnded["reason"] }): string {
  return reason === "no_reason" || reason === status ? status : `${status} (${reason})`;
}

/** A whole number. The first use of `toLocaleString` would cost every command tens of milliseconds. */
export function groupDigits(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ",");
}

export function count(number: number, noun: string): string {
  return `${groupDigits(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** Tokens and money, if any were spent. An unknown price is never shown as nothing. */
export function describeSpending({ usage, costUsd }: Partial<Pick<RunEnded, "usage" | "costUsd">>): string[] {
  if (!usage?.input) return [];
  const cached = usage.cached ? ` (${groupDigits(usage.cached)} cached)` : "";
  return [count(usage.input + usage.output, "token") + cached, money(costUsd)];
}

/** Such as 128K. */
export function abbreviateNumber(number: number): string {
  return number < 1000
    ? String(number)
    : number < 1e6
      ? `${Number((number / 1000).toFixed(number < 10_000 ? 1 : 0))}K`
      : `${Number((number / 1e6).toFixed(1))}M`;
}

export function dollars(usd: number): string {
  const digits = usd < 1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `$${usd.toLocaleString("en", digits)}`;
}

export function money(usd: number | undefined): string {
  return usd === undefined ? "cost unknown" : dollars(usd);
}

export function shortRevision(revision: string): string {
  return revision.slice(0, 12);
}

export function duration(ms: number): string {
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)}s`;
  const minutes = Math.floor(ms / 60_000);
  return minutes < 60 ? `${minutes}m${Math.floor(ms / 1000) % 60}s` : `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

const TWO_DIGITS: string[] = Array.from({ length: 60 }, (_, number) => String(number).padStart(2, "0"));

/** Local time, to the second. */
export function clock(ms: number): string {
  const at = new Date(ms);
  const day = `${at.getFullYear()}-${TWO_DIGITS[at.getMonth() + 1]}-${TWO_DIGITS[at.getDate()]}`;
  return [day, " ", TWO_DIGITS[at.getHours()], ":", TWO_DIGITS[at.getMinutes()], ":", TWO_DIGITS[at.getSeconds()]].join(
    "",
  );
}

export function table(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  const cells = rows.map((row) =>
    row.map((cell, column) => {
      const text = oneLine(cell, 300);
      widths[column] = Math.max(widths[column] ?? 0, text.length);
      return text;
    }),
  );
  const padded = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(padded).join("  ").trimEnd()).join("\n");
}

export function indented(lines: readonly string[]): string[] {
  return [
    ...lines.slice(0, MAX_LISTED).map((line) => `  ${plain(line).replaceAll("\n", " ")}`),
    ...(lines.length > MAX_LISTED ? [`  and ${lines.length - MAX_LISTED} more`] : []),
  ];
}

export function mebibytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
