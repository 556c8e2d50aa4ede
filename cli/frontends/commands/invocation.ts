// What every command is given, and the few things that they all do with it.
import { createInterface } from "node:readline/promises";
import type { Command } from "commander";
import type { MemoryScope } from "../../../proto/gen/qi/v1/types.ts";
import type { ServerFlags } from "../../batch/fleet/sdk.ts";
import { Connection } from "../../client/client.ts";
import type { Watch } from "../../client/watchers.ts";
import type { Origin, RunFlags } from "../../settings/flags.ts";
import { type Layer, untrustedWarnings } from "../../settings/settings.ts";
import { plain } from "../../view/text.ts";

export const EXIT = { completed: 0, failed: 1, usage: 2, parked: 3, cancelled: 130, brokenPipe: 141 } as const;

const STOP_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

export interface Flags extends RunFlags, Watch, ServerFlags {
  json?: boolean;
  all?: boolean;
  stat?: boolean;
  bestOf?: number;
  pick?: "self" | "majority";
  assert?: string[];
  revision?: string;
  session?: string;
  continue?: boolean;
  accept?: boolean;
  answer?: string;
  archived?: boolean;
  run?: string;
  force?: boolean;
  dryRun?: boolean;
  yes?: boolean;
  format?: string;
  attach?: string[];
  command?: string[];
  revoke?: boolean;
  list?: boolean;
  port?: number;
  host?: string;
  ask?: string[];
  outputSchema?: string;
  scope?: MemoryScope;
  stop?: string;
  as?: "completed" | "failed";
  effect?: "read" | "execute" | "network";
  env?: string[];
  header?: string[];
  sse?: boolean;
  inWorkspace?: boolean;
  timeout?: number;
  clientId?: string;
  clientSecret?: string;
  privateKey?: string;
  machine?: boolean;
  callbackPort?: number;
  only?: string[];
  repeat?: number;
  out?: string;
  keep?: boolean;
  concurrency?: number;
  batch?: string;
  retry?: boolean;
}

export interface Invocation extends Origin {
  flags: Flags;
}

/** Returns its exit code, if that is not 0. */
export type Handler<Args extends unknown[] = string[]> = (
  invocation: Invocation,
  ...args: Args
) => Promise<number | undefined>;

export type Add = <Args extends unknown[] = string[]>(
  parent: Command,
  usage: string,
  description: string,
  handler: Handler<Args>,
) => Command;

export function warn(text: string): void {
  process.stderr.write(`${process.stderr.isTTY ? "\r\x1b[K" : ""}qi: ${plain(text)}\n`);
}

export function warnOfUntrusted(layers: readonly Layer[]): void {
  for (const warning of untrustedWarnings(layers)) warn(warning);
}

export async function withQi<T>({ home, environment }: Invocation, use: (qi: Connection) => Promise<T>): Promise<T> {
  const qi = await Connection.connect(home, environment);
  try {
    return await use(qi);
  } finally {
    qi.close();
  }
}

/** The first signal cancels the work and waits for it to end. A second does not wait. */
export async function cancellable(work: (cancel: AbortSignal) => Promise<number>): Promise<number> {
  const cancel = new AbortController();
  const onSignal = (): void => (cancel.signal.aborted ? process.exit(EXIT.cancelled) : cancel.abort());
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal);
  try {
    return await work(cancel.signal);
  } catch (error) {
    if (cancel.signal.aborted) return EXIT.cancelled;
    throw error;
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  }
}

/** For text that has been through `plain`, `table` or `json`. */
export function print(text: string): undefined {
  process.stdout.write(`${text}\n`);
}

/** Asks only on a terminal; elsewhere, typing the command was the consent. */
export async function confirm({ flags }: Invocation, question: string): Promise<boolean> {
  if (flags.yes || !process.stdin.isTTY || !process.stderr.isTTY) return true;
  const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const closed = new Promise<string>((resolve) => lines.on("close", () => resolve("")));
  const answer = await Promise.race([lines.question(`${question} [y/N] `), closed]);
  lines.close();
  return /^y(es)?$/i.test(answer.trim());
}
