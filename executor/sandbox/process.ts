// A shell that is a child of the executor.
import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { required } from "../../proto/runtime/errors.ts";
import { type Outlet, openOutlet, terminalMasters } from "./outlet.ts";
import type { Blueprint, Shell } from "./port.ts";

/** The child has one more pipe, as descriptor 3. With a terminal, the shell has to lead a session. */
export function spawnShell(
  blueprint: Blueprint,
  [program = "", ...args]: string[],
  options: SpawnOptions = {},
  { descriptor, output, keyboard, device }: Outlet = openOutlet(blueprint),
): Shell & { child: ChildProcess; ended(): boolean } {
  const stdio: ("pipe" | "ignore" | number)[] = ["pipe", descriptor, "pipe", "pipe"];
  // Whoever has a task's master can type into that task, so the child gets nothing in their places.
  const masters = terminalMasters();
  const nothing = masters.length > 0 ? openSync("/dev/null", "r") : undefined;
  while (nothing && stdio.length <= Math.max(...masters))
    stdio.push(masters.includes(stdio.length) ? nothing : "ignore");
  const child = spawn(program, args, { ...options, env: { PATH: blueprint.environment.PATH }, stdio });
  closeSync(descriptor);
  if (nothing) closeSync(nothing);
  const input = required(child.stdin ?? undefined, "the shell's input");
  // Opening it makes it the controlling terminal. A sandbox on Linux has a /dev/pts of its own.
  if (device)
    input.on("error", () => {}).write(`exec 1<>${process.platform === "linux" ? "/proc/self/fd/1" : device}\n`);
  return {
    child,
    input,
    output,
    keyboard,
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
