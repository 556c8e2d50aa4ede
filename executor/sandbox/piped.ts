// A program in a sandbox of its own, with its input and output in the executor's hands. The resident
// shell's input is taken by its script, so these go through named pipes in that sandbox's /tmp.
import { execFileSync } from "node:child_process";
import { constants, openSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../proto/sys/errors.ts";
import { quote } from "../../proto/sys/shell.ts";
import { FOREVER_MS } from "../base/limits.ts";
import { printable } from "../process/output.ts";
import type { Apart } from "./sandboxes.ts";

/** For what it wrote just before its end. */
const DRAIN_MS = 20;
const KEPT_ERROR_CHARS = 2000;

export interface Piped {
  input: Writable;
  output: Readable;
  /** Resolves once it and all that it started are gone, with how it ended and the last that it said on stderr. */
  ended: Promise<string>;
  close(): Promise<unknown>;
}

/** The sandbox is closed with it. It starts in the workspace, or `away` from it. */
export function startPiped(
  apart: Apart,
  command: readonly string[],
  variables: Record<string, string>,
  away = false,
): Piped {
  const { outside, inside } = apart.tmp;
  const [input, output] = ["in", "out"].map((name) => {
    const path = join(outside, `.qi-${name}`);
    execFileSync("mkfifo", ["-m", "600", path]);
    const fd = openSync(path, constants.O_RDWR | constants.O_NONBLOCK);
    return new Socket({ fd, readable: name === "out", writable: name === "in" }).on("error", () => {});
  }) as [Socket, Socket];
  const stop = new AbortController();
  let said = "";
  const onOutput = (chunk: Buffer): void => {
    said = (said + chunk).slice(-KEPT_ERROR_CHARS);
  };
  const line = `${away ? `cd ${quote(inside)} && ` : ""}exec ${command.map(quote).join(" ")} <${quote(`${inside}/.qi-in`)} >${quote(`${inside}/.qi-out`)}`;
  const ended = apart
    .run({ line, variables, timeoutMs: FOREVER_MS, signal: stop.signal, onOutput })
    .then((outcome) => (outcome.how === "exited" ? `exit code ${outcome.exitCode}` : "stopped"), messageOf)
    .then(async (how) => {
      await Promise.all([apart.close(), sleep(DRAIN_MS)]);
      for (const pipe of [input, output]) pipe.destroy();
      return `${printable(said)}\n[${how}]`.trim();
    });
  const close = (): Promise<unknown> => {
    stop.abort();
    return ended;
  };
  return { input, output, ended, close };
}
