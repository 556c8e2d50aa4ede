// Starts a shell as a child of the executor, which every backend but Docker does.

import { type SpawnOptions, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import type { Readable } from "node:stream";
import { required } from "../../../proto/sys/errors.ts";
import type { SpawnedProcess, StdioSpec } from "../change-recorder.ts";
import type { SandboxSpec, ShellStreams } from "./backend.ts";
import { listTerminalMasters, openShellStdio, type ShellStdio } from "./stdio.ts";

export interface ChildShell extends ShellStreams {
  pid: number | undefined;
  /** What the child writes to its descriptor 3. */
  extra: Readable;
  exited: Promise<unknown>;
  hasExited(): boolean;
  kill(): void;
}

/** The shell starts behind the write barrier if the spec has one. With a terminal, it has to lead a session. */
export function spawnShell(
  spec: SandboxSpec,
  command: string[],
  { detached = false } = {},
  { descriptor, output, keyboard, device }: ShellStdio = openShellStdio(spec),
): ChildShell {
  const stdio: StdioSpec = ["pipe", descriptor, "pipe", "pipe"];
  // Whoever has a task's terminal master can type into that task, so the child gets /dev/null in their places.
  const masters = listTerminalMasters();
  const devNull = masters.length > 0 ? openSync("/dev/null", "r") : undefined;
  while (devNull && stdio.length <= Math.max(...masters)) {
    stdio.push(masters.includes(stdio.length) ? devNull : "ignore");
  }
  const env = { PATH: spec.environment.PATH };
  const { pipes, ...child } =
    spec.attachment?.spawner?.spawn(command, env, stdio) ?? spawnDirectly(command, { env, stdio, detached });
  closeSync(descriptor);
  if (devNull) closeSync(devNull);
  const input = required(pipes[0], "the shell's input");
  const errors = required(pipes[2], "the shell's errors");
  if (device) {
    // The shell opens the device again to make it its controlling terminal. A sandbox on Linux has a /dev/pts of its
    // own.
    const path = process.platform === "linux" ? "/proc/self/fd/1" : device;
    input.on("error", () => {}).write(`exec 1<>${path}\n`);
  }
  const gone = Promise.all([child.exited, new Promise((resolve) => errors.on("close", resolve))]);
  return { ...child, input, output, keyboard, errors, extra: required(pipes[3], "the shell's third pipe"), gone };
}

function spawnDirectly([program = "", ...args]: string[], options: SpawnOptions): SpawnedProcess {
  const child = spawn(program, args, options);
  return {
    pid: child.pid,
    pipes: child.stdio as SpawnedProcess["pipes"],
    exited: new Promise((resolve) => child.on("error", resolve).on("exit", resolve)),
    hasExited: (): boolean => child.exitCode !== null || child.signalCode !== null,
    kill: (): void => void child.kill("SIGKILL"),
  };
}
