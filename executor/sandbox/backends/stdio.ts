// Opens what a child shell prints to, which is a pipe, or for a task a terminal.

import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { join } from "node:path";
import { type Readable, Writable } from "node:stream";
import { ReadStream } from "node:tty";
import { codeOf } from "../../../proto/sys/errors.ts";
import { socketDirectory } from "../../../proto/sys/paths.ts";
import { logIfBug } from "../../base/bugs.ts";
import { TERMINAL_COLUMNS, TERMINAL_ROWS } from "../../base/limits.ts";
import type { SandboxSpec, ShellStreams } from "./backend.ts";

export interface ShellStdio extends Pick<ShellStreams, "output" | "keyboard"> {
  /** The shell's end of the pipe or the terminal. */
  descriptor: number;
  /** The terminal's path. */
  device?: string;
}

interface NativePty {
  open(columns: number, rows: number): { master: number; slave: number; pty: string };
}

const RETRY_MS = 20;
const masters = new Map<number, Readable>();

export function openShellStdio({ home, terminal }: SandboxSpec): ShellStdio {
  return terminal ? openTerminal() : openRealPipe(socketDirectory(home));
}

/** Lists descriptors that every child inherits, since node-pty does not mark them close-on-exec and Node cannot. */
export function listTerminalMasters(): number[] {
  for (const [descriptor, { destroyed }] of masters) {
    if (destroyed) masters.delete(descriptor);
  }
  return [...masters.keys()];
}

/** Node's own pipes are sockets, on which `echo >/dev/stderr` fails. */
function openRealPipe(directory: string): ShellStdio {
  const path = join(directory, `${randomBytes(8).toString("hex")}.pipe`);
  execFileSync("mkfifo", [path]);
  try {
    const fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    return {
      descriptor: openSync(path, constants.O_WRONLY),
      output: new Socket({ fd, readable: true, writable: false }),
    };
  } finally {
    rmSync(path);
  }
}

/** The package's own `open` reads from the shell's end too, and so would take the input. */
function openTerminal(): ShellStdio {
  const native: NativePty = createRequire(import.meta.url)("@lydell/node-pty/requireBinary.js").requireBinary(
    "pty.node",
  );
  const { master, slave, pty } = native.open(TERMINAL_COLUMNS, TERMINAL_ROWS);
  // The shell's end is opened again, so that it blocks as programs expect and is close-on-exec.
  const descriptor = openSync(pty, constants.O_RDWR | constants.O_NOCTTY);
  closeSync(slave);
  // Reading fails once the other end is closed.
  const output = new ReadStream(master).on("error", () => {});
  masters.set(master, output);
  return { descriptor, output, keyboard: keyboardOf(master, output), device: pty };
}

/**
 * Node writes to a terminal's master without yielding, so a program that reads nothing would hold up the executor. This
 * stream retries instead, until the terminal closes, which is at the end of the task's lifetime at the latest.
 */
function keyboardOf(master: number, output: Readable): Writable {
  function type(keys: Buffer, done: (error?: Error) => void): void {
    let taken = 0;
    try {
      // The descriptor may be another file's by now.
      taken = output.destroyed ? keys.length : writeSync(master, keys);
    } catch (error) {
      logIfBug(error);
      if (codeOf(error) !== "EAGAIN") taken = keys.length;
    }
    if (taken < keys.length) setTimeout(type, RETRY_MS, keys.subarray(taken), done);
    else done();
  }
  return new Writable({ write: (keys, _, done): void => type(keys, done) });
}
