// A shell that is a child of the executor.
import { type ChildProcess, execFileSync, type SpawnOptions, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { closeSync, constants, openSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { required } from "../../proto/runtime/errors.ts";
import { socketDirectory } from "../../proto/runtime/paths.ts";
import type { Blueprint, Shell } from "./port.ts";

/** The child has one more pipe, as descriptor 3. */
export function spawnShell(
  { home, environment }: Blueprint,
  [program = "", ...args]: string[],
  options: SpawnOptions = {},
): Shell & { child: ChildProcess; ended(): boolean } {
  const { reader, writer } = realPipe(socketDirectory(home));
  const output = new Socket({ fd: reader, readable: true, writable: false });
  const child = spawn(program, args, {
    ...options,
    env: { PATH: environment.PATH },
    stdio: ["pipe", writer, "pipe", "pipe"],
  });
  closeSync(writer);
  return {
    child,
    output,
    input: required(child.stdin ?? undefined, "the shell's input"),
    errors: required(child.stderr ?? undefined, "the shell's errors"),
    gone: new Promise((resolve) => child.on("error", resolve).on("close", resolve)),
    ended: (): boolean => child.exitCode !== null || child.signalCode !== null,
  };
}

/** The target may have just exited, which is as good. */
export function signalQuietly(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {}
}

/** Node's own pipes are sockets, on which `echo >/dev/stderr` fails. */
function realPipe(directory: string): { reader: number; writer: number } {
  const path = join(directory, `${randomBytes(8).toString("hex")}.pipe`);
  execFileSync("mkfifo", [path]);
  try {
    return {
      reader: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK),
      writer: openSync(path, constants.O_WRONLY),
    };
  } finally {
    rmSync(path);
  }
}
