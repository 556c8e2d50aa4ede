// Sanitises text for display, and formats numbers, times and tables. All output of models, tools and files passes
// through here before it reaches a terminal.
import { stripVTControlCharacters } from "node:util";
import type { RunEnded } from "../../proto/gen/qi/v1/events.ts";

/** A semantic style, which each front end maps to a colour. */
export type Tone = "normal" | "quiet" | "strong" | "good" | "bad" | "caution";

export interface Line {
  tone: Tone;
  text: string;
}

/** Matches control characters other than tab and newline, and the bidirectional overrides that reorder text. */
const CONTROLS = /(?![\t\n])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** Matches those and all other characters that a reader cannot see, such as zero-width ones. */
const INVISIBLES = /(?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

export const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

const MAX_LISTED = 200;
/** Matches printable ASCII with single spaces, which `oneLine` can return unchanged. */
const ALREADY_ONE_LINE = /^[!-~]+( [!-~]+)*$/;

/** Removes escape sequences and control characters. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(CONTROLS, "");
}

/**
 * Replaces control and invisible characters with their code points, as in ‹1b›. It is for text that the user approves,
 * so nothing is removed.
 */
export function escapeInvisibleCharacters(text: string): string {
  return text.replace(INVISIBLES, (char) => `‹${(char.codePointAt(0) ?? 0).toString(16).padStart(2, "0")}›`);
}

/** Sanitises text, collapses its whitespace, and truncates it to `maxChars` with an ellipsis. */
export function oneLine(text: string, maxChars = 160): string {
  if (text.length <= maxChars && ALREADY_ONE_LINE.test(text)) return text;
  // The text may be huge, so only its start is cleaned.
  const maxReadChars = 4 * maxChars;
  const line = plain(text.slice(0, maxReadChars)).replace(/\s+/g, " ").trim();
  const isCut = line.length > maxChars || text.length > maxReadChars;
  return isCut ? `${line.slice(0, maxChars - 1).toWellFormed()}…` : line;
}

/** Serialises a value as JSON that is safe to print to a terminal. */
export function json(value: unknown): string {
  return escapeControls(JSON.stringify(value));
}

/** Escapes the control characters that JSON allows unescaped. The result parses to the same value. */
export function escapeControls(source: string): string {
  return source
    .replaceAll("\r", "")
    .replace(CONTROLS, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

export function formatStatus(state: { status: string; reason: RunEnded["reason"]; wait?: unknown }): string {
  const { status, reason, wait } = state;
  if (wait) return "waiting";
  return reason === "no_reason" || reason === status ? status : `${status} (${reason})`;
}

/** Puts commas in a whole number. It avoids `toLocaleString`, whose first use costs tens of milliseconds. */
export function groupDigits(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** Formats a number with its noun, as in "1 file" or "1,200 files". */
export function count(number: number, noun: string): string {
  return `${groupDigits(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** Describes the tokens and money spent, if any were. An unknown cost is shown as unknown, never as zero. */
export function describeSpending({ usage, costUsd }: Partial<Pick<RunEnded, "usage" | "costUsd">>): string[] {
  if (!usage?.input) return [];
  const cached = usage.cached ? ` (${groupDigits(usage.cached)} cached)` : "";
  return [count(usage.input + usage.output, "token") + cached, formatCost(costUsd)];
}

/** Writes 128,000 as 128K, and 1,500,000 as 1.5M. */
export function abbreviateNumber(number: number): string {
  if (number < 1000) return String(number);
  if (number < 10_000) return `${Number((number / 1000).toFixed(1))}K`;
  if (number < 999_500) return `${Number((number / 1000).toFixed(0))}K`;
  return `${Number((number / 1e6).toFixed(1))}M`;
}

export function formatDollars(usd: number): string {
  const digits = usd < 1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return `$${usd.toLocaleString("en", digits)}`;
}

export function formatCost(usd: number | undefined): string {
  return usd === undefined ? "cost unknown" : formatDollars(usd);
}

/** Abbreviates the hash that identifies a plan's revision. */
export function shortRevision(revision: string): string {
  return revision.slice(0, 12);
}

export function formatDuration(ms: number): string {
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)}s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes}m${Math.floor(ms / 1000) % 60}s`;
  return `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

const TWO_DIGITS: string[] = Array.from({ length: 60 }, (_, number) => String(number).padStart(2, "0"));

/** Formats a time in the local zone, as YYYY-MM-DD HH:MM:SS. */
export function formatTime(ms: number): string {
  const at = new Date(ms);
  const day = `${at.getFullYear()}-${TWO_DIGITS[at.getMonth() + 1]}-${TWO_DIGITS[at.getDate()]}`;
  const time = `${TWO_DIGITS[at.getHours()]}:${TWO_DIGITS[at.getMinutes()]}:${TWO_DIGITS[at.getSeconds()]}`;
  return [day, time].join(" ");
}

export function formatTable(rows: readonly (readonly string[])[]): string {
  const widths: number[] = [];
  const cells = rows.map((row) =>
    row.map((cell, column) => {
      const text = oneLine(cell, 300);
      widths[column] = Math.max(widths[column] ?? 0, text.length);
      return text;
    }),
  );
  const pad = (cell: string, column: number): string => cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}

export function indentList(lines: readonly string[]): string[] {
  const shown = lines.slice(0, MAX_LISTED).map((line) => `  ${plain(line).replaceAll("\n", " ")}`);
  if (lines.length > MAX_LISTED) shown.push(`  and ${lines.length - MAX_LISTED} more`);
  return shown;
}

export function formatMebibytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MiB`;
}
