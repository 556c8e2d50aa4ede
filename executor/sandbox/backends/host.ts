// No sandbox: commands have all of the user's rights. They still do not get the user's terminal, and are
// stopped with their descendants, short of one that has detached itself as a daemon.
import { spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { rgPath } from "@vscode/ripgrep";
import { execa } from "execa";
import type { Blueprint, Enclosure } from "../port.ts";
import { signalQuietly, spawnShell } from "../process.ts";
import type { Outlet } from "../stdio.ts";

/** The file in a sandbox's own directory that holds the id of its process group. */
const GROUP_FILE = "process-group";
const GROUP_END_MS = 10_000;
const GROUP_POLL_MS = 50;

export async function encloseOnHost(blueprint: Blueprint): Promise<Enclosure> {
  return encloseInGroup(blueprint, []);
}

/** A shell in a process group of its own. `wrapper` is a command that ends by becoming that shell. */
export function encloseInGroup(blueprint: Blueprint, wrapper: string[], outlet?: Outlet): Enclosure {
  const shell = spawnShell(blueprint, [...wrapper, "/bin/sh"], { detached: true }, outlet);
  const group = shell.pid;
  if (!group) throw new Error("/bin/sh could not be started.");
  writeFileSync(join(blueprint.own, GROUP_FILE), `${group}`);
  // Its stdin closes when the shell or the executor ends, however that happens.
  const watchdog = spawn("/bin/sh", ["-c", `read _; kill -KILL -${group}`], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  void shell.exited.then(() => watchdog.stdin.end());
  /** Those that left the group, remembered from before their parents were stopped. */
  let strays: number[] = [];
  const send = async (signal: NodeJS.Signals): Promise<string[]> => {
    if (shell.hasExited()) return [];
    const found = await descendants(group, strays);
    for (const pid of found.keys()) signalQuietly(pid, signal);
    strays = signal === "SIGKILL" ? [] : [...found.keys()];
    return [...found.values()];
  };
  return {
    ...shell,
    // A daemon that got away may hold the shell's pipes open.
    gone: shell.exited,
    directory: blueprint.files,
    environment: { ...blueprint.environment, PATH: `${blueprint.environment.PATH}:${dirname(rgPath)}` },
    advice: "",
    interrupt: async () => void (await send("SIGTERM")),
    sweep: () => send("SIGKILL"),
    async destroy(): Promise<void> {
      await send("SIGKILL");
      shell.kill();
    },
  };
}

/**
 * Waits for the watchdog of a dead executor's sandbox to end its commands. It sends no signal and gives up after a
 * while, because the group's id may since have gone to another program.
 */
export async function awaitGroupEnd(ownDirectory: string): Promise<void> {
  const file = join(ownDirectory, GROUP_FILE);
  const group = existsSync(file) ? Number(readFileSync(file, "utf8")) : 0;
  const deadline = Date.now() + GROUP_END_MS;
  while (group && Date.now() < deadline && (await descendants(group, [])).size > 0) await sleep(GROUP_POLL_MS);
}

/** By pid, the names of a group's members other than its leader, and of all that descend from them. */
async function descendants(leader: number, known: readonly number[]): Promise<Map<number, string>> {
  const { stdout } = await execa("ps", ["-A", "-o", "pid=,ppid=,pgid=,stat=,comm="], { reject: false });
  const processes = [...(stdout ?? "").matchAll(/^\s*(\d+)\s+(\d+)\s+(\d+)\s+[^Z\s]\S*\s+(.*)$/gm)];
  const found = new Map<number, string>();
  for (let size = -1; size < found.size; ) {
    size = found.size;
    for (const [, ...fields] of processes) {
      const [pid = 0, parent = 0, group] = fields.map(Number);
      const ours = group === leader || parent === leader || found.has(parent) || known.includes(pid);
      if (ours && pid !== leader) found.set(pid, basename(fields[3] ?? ""));
    }
  }
  return found;
}
