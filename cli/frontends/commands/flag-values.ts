// Parsers for flag values. The terminal client also uses them to parse form input.

import { InvalidArgumentError } from "commander";
import { addressProblem } from "../../../proto/domain/providers.ts";
import type { WatcherHours } from "../../../proto/gen/qi/v1/watchers.ts";
import {
  CAPABILITIES,
  HOST_ADVICE,
  MAX_SYSTEM_PROMPT_CHARS,
  MAX_TIME_MS,
  normalizeHost,
  VARIABLE_ADVICE,
  VARIABLE_NAME,
} from "../../settings/choices.ts";
import { parseHours } from "../../settings/hours.ts";

const UNITS_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DAY_MS = 86_400_000;

/** A Session's Runs are named `r1`, `r2` and so on. A bare number is accepted too: `2` is read as `r2`. */
export function parseRunName(value: string): string {
  return parseText(value)
    .toLowerCase()
    .replace(/^(?=\d)/, "r");
}

export function parseText(value: string): string {
  if (!value.trim()) throw new InvalidArgumentError("It is empty.");
  return value;
}

export function parseSystemPrompt(value: string): string {
  if (value.length > MAX_SYSTEM_PROMPT_CHARS)
    throw new InvalidArgumentError(`It is over ${MAX_SYSTEM_PROMPT_CHARS} characters.`);
  return parseText(value).trim();
}

export function parseGrants(list: string, previous: string[] = []): string[] {
  const names = list
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const unknown = names.find((name) => !CAPABILITIES.some((known) => known === name));
  if (unknown) throw new InvalidArgumentError(`There is no grant ${unknown}. Choose from ${CAPABILITIES.join(",")}.`);
  return [...previous, ...names];
}

export function createWholeNumberParser(max: number): (value: string) => number {
  return (value): number => {
    if (/^[1-9]\d*$/.test(value) && Number(value) <= max) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from 1 to ${max}.`);
  };
}

/** Returns a parser for a flag that may be given several times, which collects its values. */
export function repeatable(check: (value: string) => string): (value: string, previous?: string[]) => string[] {
  return (value, previous = []): string[] => [...previous, check(value)];
}

export function parseVariableName(value: string): string {
  if (VARIABLE_NAME.test(value)) return value;
  throw new InvalidArgumentError(`It ${VARIABLE_ADVICE}.`);
}

export function parseHost(value: string): string {
  const entry = normalizeHost(value);
  if (!entry) throw new InvalidArgumentError(`It ${HOST_ADVICE}.`);
  return entry;
}

export function parseAddress(value: string): string {
  const problem = addressProblem(value);
  if (problem) throw new InvalidArgumentError(`It ${problem}.`);
  return value;
}

export function parseDollars(value: string): number {
  const amount = Number(/^\$?(\d+\.?\d*|\.\d+)$/.exec(value.trim())?.[1]);
  if (amount > 0 && amount < Infinity) return amount;
  throw new InvalidArgumentError("Give an amount above 0, such as 2.50.");
}

export function createDurationParser(maxMs: number = MAX_TIME_MS): (value: string) => number {
  return (value): number => {
    const text = value.toLowerCase().replaceAll(" ", "");
    const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|[smhd])/g)];
    let sum = 0;
    for (const [, count, unit = ""] of parts) sum += Number(count) * (UNITS_MS[unit] ?? 0);
    const total = Math.ceil(sum);
    const isWhollyParsed = parts.map(([part]) => part).join("") === text;
    if (isWhollyParsed && total > 0 && total <= maxMs) return total;
    throw new InvalidArgumentError(
      `Give a time with its unit, such as 90s, 20m or 1h30m, of at most ${maxMs / DAY_MS}d.`,
    );
  };
}

/** Reads a range such as 22:00-07:00, or 22-7. */
export function parseQuietHours(value: string): WatcherHours {
  const hours = parseHours(value);
  if (hours) return hours;
  throw new InvalidArgumentError("Give two different times of day, such as 22:00-07:00.");
}

export function parseEventName(value: string): string {
  if (/^[\p{L}\p{N}][\p{L}\p{N}_.:-]{0,63}$/u.test(value)) return value.toLowerCase();
  throw new InvalidArgumentError("Give one word of up to 64 letters, digits and _.:- such as deploy-done.");
}
