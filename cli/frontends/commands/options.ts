// The flags that several commands share, and how their values are checked.

import { type Command, InvalidArgumentError, Option } from "commander";
import { addressProblem } from "../../../proto/domain/providers.ts";
import type { WatcherHours } from "../../../proto/gen/qi/v1/watchers.ts";
import {
  CAPABILITIES,
  EFFORTS,
  HOST_ADVICE,
  MAX_ATTEMPTS,
  MAX_RUNS,
  MAX_STEPS,
  MAX_SYSTEM_PROMPT_CHARS,
  MAX_TIME_MS,
  MODES,
  normalHost,
  SANDBOXES,
  VARIABLE_ADVICE,
  VARIABLE_NAME,
} from "../../settings/choices.ts";

const UNITS_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DAY_MS = 86_400_000;
export const MAX_TOKENS: number = 10 ** 12;

export function withGrantFlags(command: Command): Command {
  return command
    .addOption(allowOption())
    .option("--verify <command>", "a check that must pass when the model stops; may repeat", repeated(filled))
    .addOption(domainOption())
    .option("--add-dir <dir>", "let it read this directory or file too; may repeat", repeated(filled))
    .option(
      "--writable-dir <dir>",
      "with write, let commands write in this directory too; may repeat",
      repeated(filled),
    )
    .option("--allow-socket <path>", "let commands connect to this Unix socket; may repeat", repeated(filled))
    .option("--pass-env <name>", "give commands this withheld variable; may repeat", repeated(variableName))
    .option("--reveal <path>", "grant the content of a sensitive file, such as .env; may repeat", repeated(filled))
    .option("--safe", "only read, whatever is granted")
    .addOption(new Option("--mode <mode>", "ask and plan only read").choices(MODES))
    .addOption(sandboxOption())
    .addOption(imageOption())
    .addOption(configOption());
}

export function allowOption(): Option {
  return new Option("--allow <list>", `grant some of: ${CAPABILITIES.join(",")}`).argParser(capabilities);
}

export function domainOption(): Option {
  return new Option("--allow-domain <host>", "grant network, to this host and others so listed; may repeat").argParser(
    repeated(host),
  );
}

/** How to reach a fleet. */
export function withFleetFlags(
  command: Command,
  address = "the Temporal server (default: $TEMPORAL_ADDRESS)",
): Command {
  return command
    .option("--address <host:port>", address, filled)
    .option("--namespace <name>", "its namespace (default: $TEMPORAL_NAMESPACE, or default)", filled)
    .option("--queue <name>", "its task queue (default: qi)", filled)
    .option("--tls", "connect with TLS, as do the flags below and $TEMPORAL_API_KEY")
    .option("--tls-ca <file>", "trust this authority's certificate", filled)
    .option("--tls-cert <file>", "a client certificate", filled)
    .option("--tls-key <file>", "its private key", filled)
    .option("--tls-server-name <name>", "the name in the server's certificate", filled);
}

export function withRunFlags(command: Command): Command {
  return withModelFlags(command)
    .option("--attach <file>", 'give it a text, a document or an image; "-" reads stdin; may repeat', repeated(filled))
    .addOption(worktreeOption());
}

export function worktreeOption(): Option {
  return new Option("--worktree", "work in a copy of the workspace, to apply or drop afterwards");
}

/** Those that can hold for many Runs. */
export function withModelFlags(command: Command): Command {
  return withChoiceFlags(withGrantFlags(command));
}

/** The model, what it is told, and how much it may spend. */
export function withChoiceFlags(command: Command, steps = "default 200"): Command {
  return withProviderFlags(command)
    .addOption(new Option("--effort <level>", "how hard the model thinks").choices(EFFORTS))
    .option(
      "--max-steps <n>",
      `model calls, the last being a hand-off (${steps}, at most ${MAX_STEPS})`,
      wholeNumber(MAX_STEPS),
    )
    .option("--max-cost <usd>", "park once it has cost this many US dollars", dollars)
    .option("--max-time <duration>", "park after this long, such as 90s, 20m or 1h30m", milliseconds())
    .option("--max-tokens <n>", "park once it has used this many tokens", wholeNumber(MAX_TOKENS))
    .option("--system-prompt <text>", "in place of Qi's own words on its role and conduct", systemText)
    .option("--append-system-prompt <text>", "after them", systemText)
    .option("--codeact", "let it call tools from a JavaScript program; needs execute");
}

export function withSessionFlags(command: Command): Command {
  return withRunFlags(command)
    .addOption(new Option("--session <id>", "go on in this Session").conflicts("continue"))
    .option("-c, --continue", "go on in this workspace's latest Session");
}

/** For a Run that inherits the flags of the one before it. */
export function withSequelFlags(command: Command): Command {
  return withRunFlags(command).addOption(detachOption()).option("--no-safe", "lift the --safe that the Run had");
}

export function answerOption(): Option {
  return new Option("--answer <text>", "answer its question, or say what is still missing").argParser(filled);
}

export function withAttemptFlags(command: Command): Command {
  return command
    .option(
      "--best-of <n>",
      `make up to ${MAX_ATTEMPTS} attempts at once, and apply the best`,
      wholeNumber(MAX_ATTEMPTS),
    )
    .addOption(
      new Option("--pick <how>", "among those that pass the check (default: self)").choices(["self", "majority"]),
    );
}

export function schemaOption(): Option {
  return new Option("--output-schema <file>", "a JSON Schema for the answer; stdout is then just that JSON").argParser(
    filled,
  );
}

export function maxRunsOption(description: string): Option {
  return new Option("--max-runs <n>", description).argParser(wholeNumber(MAX_RUNS));
}

export function detachOption(): Option {
  return new Option("--detach", "print the Session's id, and leave the Run going");
}

export function runOption(description = "this Run, such as r2"): Option {
  return new Option("--run <run>", description).argParser(runName);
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

function systemText(value: string): string {
  if (value.length > MAX_SYSTEM_PROMPT_CHARS)
    throw new InvalidArgumentError(`It is over ${MAX_SYSTEM_PROMPT_CHARS} characters.`);
  return filled(value).trim();
}

export function capabilities(list: string, earlier: string[] = []): string[] {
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

function variableName(value: string): string {
  if (VARIABLE_NAME.test(value)) return value;
  throw new InvalidArgumentError(`It ${VARIABLE_ADVICE}.`);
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

export function dollars(value: string): number {
  const amount = Number(/^\$?(\d+\.?\d*|\.\d+)$/.exec(value.trim())?.[1]);
  if (amount > 0 && amount < Infinity) return amount;
  throw new InvalidArgumentError("Give an amount above 0, such as 2.50.");
}

export function milliseconds(mostMs: number = MAX_TIME_MS): (value: string) => number {
  return (value): number => {
    const text = value.toLowerCase().replaceAll(" ", "");
    const parts = [...text.matchAll(/(\d+(?:\.\d+)?)(ms|[smhd])/g)];
    const total = Math.ceil(
      parts.reduce((sum, [, count, unit = ""]) => sum + Number(count) * (UNITS_MS[unit] ?? 0), 0),
    );
    if (parts.map(([part]) => part).join("") === text && total > 0 && total <= mostMs) return total;
    throw new InvalidArgumentError(
      `Give a time with its unit, such as 90s, 20m or 1h30m, of at most ${mostMs / DAY_MS}d.`,
    );
  };
}

/** Such as 22:00-07:00, or 22-7. */
export function hours(value: string): WatcherHours {
  const [from, to, more] = value.split(/[-–]/).map((time) => {
    const [, hour, minute = 0] = /^([01]?\d|2[0-4])(?::([0-5]\d))?$/.exec(time.trim()) ?? [];
    return (60 * Number(hour) + Number(minute)) % (24 * 60);
  });
  if (from !== undefined && to !== undefined && more === undefined && Math.abs(from - to) > 0) return { from, to };
  throw new InvalidArgumentError("Give two different times of day, such as 22:00-07:00.");
}

export function eventName(value: string): string {
  if (/^[\p{L}\p{N}][\p{L}\p{N}_.:-]{0,63}$/u.test(value)) return value.toLowerCase();
  throw new InvalidArgumentError("Give one word of up to 64 letters, digits and _.:- such as deploy-done.");
}

export function withProviderFlags(command: Command): Command {
  return command
    .addOption(providerOption())
    .option("--model <name>", "the provider's name for the model", filled)
    .option("--base-url <url>", "the provider's address", baseUrl);
}
