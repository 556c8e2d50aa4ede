// The `Invocation` that every command handler receives, and shared helpers for output, signals and connections.

import { createInterface } from "node:readline/promises";
import { problemOf } from "../../../proto/rpc/errors.ts";
import { HangUp } from "../../client/abort-signals.ts";
import { Connection } from "../../client/client.ts";
import { describeError } from "../../client/errors.ts";
import type { RunEnding } from "../../client/run-summary.ts";
import type { LaunchContext, RunFlags } from "../../settings/flags.ts";
import type { Layer } from "../../settings/layers.ts";
import { plain } from "../../view/text.ts";
import { listUntrustedWarnings } from "../../view/warnings.ts";
import { STOP_SIGNALS } from "./hang-up.ts";

export const EXIT = { completed: 0, failed: 1, usage: 2, parked: 3, cancelled: 130, brokenPipe: 141 } as const;

/** `OwnFlags` are the command's flags that are not a Run's settings. */
export interface Invocation<OwnFlags = object> extends LaunchContext {
  flags: RunFlags & { json?: boolean } & OwnFlags;
}

export function exitCodeOfRun({ ended: { status } }: RunEnding): number {
  return status === "running" ? EXIT.failed : EXIT[status];
}

export function warn(text: string): void {
  process.stderr.write(`${process.stderr.isTTY ? "\r\x1b[K" : ""}qi: ${plain(text)}\n`);
}

export function warnOfUntrusted(layers: readonly Layer[]): void {
  for (const warning of listUntrustedWarnings(layers)) warn(warning);
}

export async function withConnection<T>(
  { home, environment }: Invocation,
  use: (qi: Connection) => Promise<T>,
): Promise<T> {
  return closeAfter(await Connection.connect(home, environment), use);
}

/** This is for a command that only lists, follows or stops Runs, and so can use another build's busy services. */
export async function withAnyBuild<T>(
  { home, environment }: Invocation,
  use: (qi: Connection) => Promise<T>,
): Promise<T> {
  return closeAfter(await Connection.connect(home, environment, true), use);
}

async function closeAfter<T>(qi: Connection, use: (qi: Connection) => Promise<T>): Promise<T> {
  try {
    return await use(qi);
  } finally {
    qi.close();
  }
}

/** Runs `work` with a signal that the first stop signal aborts. A second SIGINT or SIGTERM exits immediately. */
export async function withStopSignals(work: (cancel: AbortSignal) => Promise<number>): Promise<number> {
  const cancel = new AbortController();
  const onSignal = (signal: NodeJS.Signals): void => {
    // One hang-up can arrive twice, from the shell and from the system.
    if (signal === "SIGHUP") cancel.abort(new HangUp());
    else if (cancel.signal.aborted) process.exit(EXIT.cancelled);
    else cancel.abort();
  };
  for (const signal of STOP_SIGNALS) process.on(signal, onSignal);
  try {
    return await work(cancel.signal);
  } catch (error) {
    if (!cancel.signal.aborted) throw error;
    // A problem that a service reports, such as a full disk that delays the cancel, is still worth knowing of.
    if (problemOf(error)) warn(describeError(error));
    return EXIT.cancelled;
  } finally {
    for (const signal of STOP_SIGNALS) process.off(signal, onSignal);
  }
}

/**
 * Prints a line on stdout without escaping, so the text must already be sanitised by `plain`, `formatTable` or `json`.
 */
export function print(text: string): undefined {
  process.stdout.write(`${text}\n`);
}

/** Asks for confirmation on a terminal. Without a terminal, or with --yes, it returns true without asking. */
export async function confirm({ flags }: Invocation<{ yes?: boolean }>, question: string): Promise<boolean> {
  if (flags.yes || !process.stdin.isTTY || !process.stderr.isTTY) return true;
  const reader = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
  const closed = new Promise<string>((resolve) => reader.on("close", () => resolve("")));
  const answer = await Promise.race([reader.question(`${question} [y/N] `), closed]);
  reader.close();
  return /^y(es)?$/i.test(answer.trim());
}
