// What a shell that is the executor's child prints to: a pipe, or for a task a terminal.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync, writeSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { join } from "node:path";
import { type Readable, Writable } from "node:stream";
import { ReadStream } from "node:tty";
import { codeOf } from "../../proto/sys/errors.ts";
import { socketDirectory } from "../../proto/sys/paths.ts";
import { TERMINAL_COLUMNS, TERMINAL_ROWS } from "../base/limits.ts";
import type { Blueprint, Shell } from "./port.ts";

export interface Outlet extends Pick<Shell, "output" | "keyboard"> {
  /** The shell's end. */
  descriptor: number;
  /** A terminal's path. */
  device?: string;
}

interface NativePty {
  open(columns: number, rows: number): { master: number; slave: number; pty: string };
}

const RETRY_MS = 20;
const masters = new Map<number, Readable>();

export function openOutlet({ home, terminal }: Blueprint): Outlet {
  return terminal ? openTerminal() : realPipe(socketDirectory(home));
}

/** Descriptors that every child inherits, since node-pty does not mark them close-on-exec and Node cannot. */
export function terminalMasters(): number[] {
  for (const [descriptor, { destroyed }] of masters) if (destroyed) masters.delete(descriptor);
  return [...masters.keys()];
}

/** Node's own pipes are sockets, on which `echo >/dev/stderr` fails. */
function realPipe(directory: string): Outlet {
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
function openTerminal(): Outlet {
  const native: NativePty = createRequire(import.meta.url)("@lydell/node-pty/requireBinary.js").requireBinary(
    "pty.node",
  );
  const { master, slave, pty } = native.open(TERMINAL_COLUMNS, TERMINAL_ROWS);
  // Opened again, it blocks as programs expect, and is close-on-exec.
  const descriptor = openSync(pty, constants.O_RDWR | constants.O_NOCTTY);
  closeSync(slave);
  // Reading fails once the other end is closed.
  const output = new ReadStream(master).on("error", () => {});
  masters.set(master, output);
  return { descriptor, output, keyboard: keyboardOf(master, output), device: pty };
}

/** Node writes to a terminal's master without yielding, so a program that reads nothing would hold up the executor. */
function keyboardOf(master: number, output: Readable): Writable {
  function type(keys: Buffer, done: (error?: Error) => void): void {
    let taken = 0;
    try {
      // The descriptor may be another file's by now.
      taken = output.destroyed ? keys.length : writeSync(master, keys);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") taken = keys.length;
    }
    if (taken < keys.length) setTimeout(type, RETRY_MS, keys.subarray(taken), done);
    else done();
  }
  return new Writable({ write: (keys, _, done): void => type(keys, done) });
}
