// Opens a child shell's stdout: a pipe, or a pseudo-terminal (pty) for a background task.

import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { join } from "node:path";
import { type Readable, Writable } from "node:stream";
import { ReadStream } from "node:tty";
import type Koffi from "koffi";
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
let mkfifo: ((path: string, mode: number) => number) | undefined;
const masters = new Map<number, Readable>();

export function openShellStdio({ home, terminal }: SandboxSpec): ShellStdio {
  return terminal ? openTerminal() : openRealPipe(socketDirectory(home));
}

/** Lists the open pty masters. Every child inherits them, since neither node-pty nor Node sets close-on-exec. */
export function listTerminalMasters(): number[] {
  for (const [descriptor, { destroyed }] of masters) {
    if (destroyed) masters.delete(descriptor);
  }
  return [...masters.keys()];
}

/** Opens a FIFO, because Node's stdio pipes are really sockets, on which `echo >/dev/stderr` fails. */
function openRealPipe(directory: string): ShellStdio {
  const path = join(directory, `${randomBytes(8).toString("hex")}.pipe`);
  makeFifo(path);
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

/** Calls the C library, because starting the `mkfifo` program would block the executor for several milliseconds. */
function makeFifo(path: string): void {
  const koffi: typeof Koffi = createRequire(import.meta.url)("koffi");
  mkfifo ??= koffi.load(null).func("int mkfifo(const char *path, unsigned int mode)");
  if (mkfifo?.(path, 0o666) !== 0) throw new Error(`The pipe ${path} could not be made (error ${koffi.errno()}).`);
}

/**
 * Uses node-pty's native binding directly. Its public `open` also reads from the slave, and would consume the input.
 */
function openTerminal(): ShellStdio {
  const native: NativePty = createRequire(import.meta.url)("@lydell/node-pty/requireBinary.js").requireBinary(
    "pty.node",
  );
  const { master, slave, pty } = native.open(TERMINAL_COLUMNS, TERMINAL_ROWS);
  // The slave is reopened to get a descriptor that is blocking, as programs expect, and close-on-exec.
  const descriptor = openSync(pty, constants.O_RDWR | constants.O_NOCTTY);
  closeSync(slave);
  // Reading fails once the other end is closed.
  const output = new ReadStream(master).on("error", () => {});
  masters.set(master, output);
  return { descriptor, output, keyboard: keyboardOf(master, output), device: pty };
}

/**
 * Returns a stream that writes to the pty master without blocking. Node's own writes to it are synchronous, so a
 * program that reads no input would block the executor. This retries on EAGAIN until the terminal closes, which happens
 * at the latest when the task's lifetime ends.
 */
function keyboardOf(master: number, output: Readable): Writable {
  function writeKeys(keys: Buffer, done: (error?: Error) => void): void {
    let writtenBytes = 0;
    try {
      // Input is discarded once the terminal has closed, since the descriptor may have been reused.
      writtenBytes = output.destroyed ? keys.length : writeSync(master, keys);
    } catch (error) {
      logIfBug(error);
      if (codeOf(error) !== "EAGAIN") writtenBytes = keys.length;
    }
    if (writtenBytes < keys.length) setTimeout(writeKeys, RETRY_MS, keys.subarray(writtenBytes), done);
    else done();
  }
  return new Writable({ write: (keys, _, done): void => writeKeys(keys, done) });
}
