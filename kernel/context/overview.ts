// What the model is told with a conversation's first prompt. These facts change, so they are not in the system text.
import type { Overview, UncommittedFiles } from "../../proto/gen/qi/v1/executor.ts";
import type { Authority, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { isObtainable } from "../core/grants.ts";

const MAX_NAME_CHARS = 80;
const MINUTE_MS = 60_000;

export interface Surroundings {
  overview: Overview;
  branch: string;
  options: RunOptions;
  authority: Authority;
  /** The date, as YYYY-MM-DD. */
  today: string;
}

export function writeOverview({ overview, branch, options, authority, today }: Surroundings): string {
  const { entries, moreEntries, uncommitted, installed, missing } = overview;
  const lines = [`Today is ${today}.`];
  lines.push(
    entries.length > 0 ? `Top of the workspace: ${listNames(entries, moreEntries)}` : "The workspace is empty.",
  );
  if (branch) lines.push(`Git branch: ${quoteIfOdd(branch)}${describeUncommitted(uncommitted)}`);
  // A container has programs of its own.
  const runsHostPrograms = isObtainable(options, authority, "execute") && authority.sandbox !== "docker";
  if (runsHostPrograms && installed.length > 0) lines.push(`On PATH: ${installed.join(", ")}.`);
  if (runsHostPrograms && missing.length > 0) lines.push(`Not on PATH: ${missing.join(", ")}.`);
  lines.push(`Budget: ${describeBudget(options)}.`);
  return lines.join("\n");
}

function describeUncommitted(uncommitted: UncommittedFiles | undefined): string {
  if (!uncommitted) return "";
  const { paths, more } = uncommitted;
  if (paths.length + more === 0) return ", with nothing uncommitted.";
  return `. Uncommitted before you began: ${listNames(paths, more)}`;
}

function describeBudget({ maxSteps, maxCostUsd, maxTokens, maxTimeMs }: RunOptions): string {
  const limits = [`${maxSteps} steps`];
  if (maxCostUsd) limits.push(`$${maxCostUsd}`);
  if (maxTokens) limits.push(`${maxTokens} tokens`);
  if (maxTimeMs) limits.push(`${Math.ceil(maxTimeMs / MINUTE_MS)} min`);
  return limits.join(", ");
}

function listNames(names: readonly string[], more: number): string {
  return [...names.map(quoteIfOdd), ...(more > 0 ? [`(${more} more)`] : [])].join(" ");
}

/** A repository chooses these names, so one that could pass for a sentence of Qi's is quoted. */
function quoteIfOdd(name: string): string {
  const short = name.slice(0, MAX_NAME_CHARS).toWellFormed();
  return /^[\p{L}\p{N}_./@+-]+$/u.test(short) ? short : JSON.stringify(short);
}
