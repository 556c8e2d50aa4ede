// A shell that is a child of the executor.
import { type SpawnOptions, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import type { Readable } from "node:stream";
import { required } from "../../proto/sys/errors.ts";
import type { Spawned, Stdio } from "../changes/barrier/spawner.ts";
import type { Blueprint, Shell } from "./port.ts";
import { type Outlet, openOutlet, terminalMasters } from "./stdio.ts";

export interface ChildShell extends Shell {
  pid: number | undefined;
  /** What it writes to its descriptor 3. */
  extra: Readable;
  exited: Promise<unknown>;
  hasExited(): boolean;
  kill(): void;
}

/** It starts behind the write barrier if the blueprint has one. With a terminal, the shell has to lead a session. */
export function spawnShell(
  blueprint: Blueprint,
  command: string[],
  { detached = false } = {},
  { descriptor, output, keyboard, device }: Outlet = openOutlet(blueprint),
): ChildShell {
  const stdio: Stdio = ["pipe", descriptor, "pipe", "pipe"];
  // Whoever has a task's master can type into that task, so the child gets nothing in their places.
  const masters = terminalMasters();
  const nothing = masters.length > 0 ? openSync("/dev/null", "r") : undefined;
  while (nothing && stdio.length <= Math.max(...masters))
    stdio.push(masters.includes(stdio.length) ? nothing : "ignore");
  const env = { PATH: blueprint.environment.PATH };
  const { pipes, ...child } =
    blueprint.attachment?.spawner?.spawn(command, env, stdio) ?? spawnDirectly(command, { env, stdio, detached });
  closeSync(descriptor);
  if (nothing) closeSync(nothing);
  const input = required(pipes[0], "the shell's input");
  const errors = required(pipes[2], "the shell's errors");
  // Opening it makes it the controlling terminal. A sandbox on Linux has a /dev/pts of its own.
  if (device)
    input.on("error", () => {}).write(`exec 1<>${process.platform === "linux" ? "/proc/self/fd/1" : device}\n`);
  const gone = Promise.all([child.exited, new Promise((resolve) => errors.on("close", resolve))]);
  return { ...child, input, output, keyboard, errors, extra: required(pipes[3], "the shell's third pipe"), gone };
}

function spawnDirectly([program = "", ...args]: string[], options: SpawnOptions): Spawned {
  const child = spawn(program, args, options);
  return {
    pid: child.pid,
    pipes: child.stdio as Spawned["pipes"],
    exited: new Promise((resolve) => child.on("error", resolve).on("exit", resolve)),
    hasExited: (): boolean => child.exitCode !== null || child.signalCode !== null,
    kill: (): void => void child.kill("SIGKILL"),
  };
}

/** The target may have just exited, which is as good. */
export function signalQuietly(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {}
}
