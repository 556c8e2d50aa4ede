// The flags that several commands share, and how their values are checked.
import { type Command, InvalidArgumentError, Option } from "commander";
import {
  addressProblem,
  CAPABILITIES,
  EFFORTS,
  HOST_ADVICE,
  MAX_STEPS,
  MODES,
  normalHost,
  SANDBOXES,
} from "./config/choices.ts";

const UNITS_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
/** As long as a lease lasts. */
const MAX_TIME_MS = 7 * 86_400_000;

export function withGrantFlags(command: Command): Command {
  return command
    .option("--allow <list>", `grant some of: ${CAPABILITIES.join(",")}`, capabilities)
    .option("--verify <command>", "a check that must pass when the model stops; may repeat", repeated(filled))
    .option("--allow-domain <host>", "grant network, to this host and others so listed; may repeat", repeated(host))
    .option("--add-dir <dir>", "let it read this directory too; may repeat", repeated(filled))
    .option("--reveal <path>", "grant the content of a sensitive file, such as .env; may repeat", repeated(filled))
    .option("--safe", "only read, whatever is granted")
    .addOption(new Option("--mode <mode>", "ask and plan only read").choices(MODES))
    .addOption(sandboxOption())
    .addOption(imageOption())
    .addOption(configOption());
}

export function withRunFlags(command: Command): Command {
  return withGrantFlags(command)
    .addOption(providerOption())
    .option("--model <name>", "the provider's name for the model", filled)
    .option("--base-url <url>", "the provider's address", baseUrl)
    .addOption(new Option("--effort <level>", "how hard the model thinks").choices(EFFORTS))
    .option(
      "--max-steps <n>",
      `model calls, the last being a hand-off (default 200, at most ${MAX_STEPS})`,
      wholeNumber(MAX_STEPS),
    )
    .option("--max-cost <usd>", "park once it has cost this many US dollars", dollars)
    .option("--max-time <duration>", "park after this long, such as 90s, 20m or 1h30m", milliseconds)
    .option("--attach <file>", 'give it a text, a document or an image; "-" reads stdin; may repeat', repeated(filled))
    .option("--worktree", "work in a copy of the workspace, to apply or drop afterwards");
}

export function withSessionFlags(command: Command): Command {
  return withRunFlags(command)
    .addOption(new Option("--session <id>", "go on in this Session").conflicts("continue"))
    .option("-c, --continue", "go on in this workspace's latest Session");
}

export function detachOption(): Option {
  return new Option("--detach", "print the Session's id, and leave the Run going");
}

export function runOption(): Option {
  return new Option("--run <run>", "this Run, such as r2").argParser(runName);
}

export function runName(value: string): string {
  return filled(value)
    .toLowerCase()
    .replace(/^(?=\d)/, "r");
}

export function sandboxOption(): Option {
  return new Option("--sandbox <kind>", "where commands run; host is no sandbox").choices(SANDBOXES);
}

export function imageOption(): Option {
  return new Option("--image <name>", "run commands in a container of this Docker image").argParser(filled);
}

export function providerOption(): Option {
  return new Option("--provider <name>", "a built-in or configured provider").argParser((value) =>
    filled(value).toLowerCase(),
  );
}

export function configOption(): Option {
  return new Option("--config <file>", "in place of $QI_HOME/config.toml").argParser(filled);
}

export function filled(value: string): string {
  if (!value.trim()) throw new InvalidArgumentError("It is empty.");
  return value;
}

function capabilities(list: string, earlier: string[] = []): string[] {
  const names = list
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const unknown = names.find((name) => !CAPABILITIES.some((known) => known === name));
  if (unknown) throw new InvalidArgumentError(`There is no grant ${unknown}. Choose from ${CAPABILITIES.join(",")}.`);
  return [...earlier, ...names];
}

export function wholeNumber(most: number): (value: string) => number {
  return (value): number => {
    if (/^[1-9]\d*$/.test(value) && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from 1 to ${most}.`);
  };
}

export function repeated(check: (value: string) => string): (value: string, earlier?: string[]) => string[] {
  return (value, earlier = []): string[] => [...earlier, check(value)];
}

function host(value: string): string {
  const entry = normalHost(value);
  if (!entry) throw new InvalidArgumentError(`It ${HOST_ADVICE}.`);
  return entry;
}

export function baseUrl(value: string): string {
  const problem = addressProblem(value);
  if (problem) throw new InvalidArgumentError(`It ${problem}.`);
  return value;
}

function dollars(value: string): number {
  const amount = Number(/^\$?(\d+\.?\d*|\.\d+)$/.exec(value.trim())?.[1]);
  if (amount > 0) return amount;
  throw new InvalidArgumentError("Give an amount above 0, such as 2.50.");
}

function milliseconds(value: string): number {
  const text = value.toLowerCase().replaceAll(" ", "");
  const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|[smhd])/g)];
  const total = Math.ceil(parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS_MS[unit] ?? 0), 0));
  if (parts.map(([part]) => part).join("") === text && total > 0 && total <= MAX_TIME_MS) return total;
  throw new InvalidArgumentError("Give a time with its unit, such as 90s, 20m or 1h30m, of at most 7d.");
}
