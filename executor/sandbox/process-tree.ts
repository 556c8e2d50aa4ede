// Lists the machine's processes, for the sandboxes that have no PID namespace.

import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { execa } from "execa";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { overridable } from "../../proto/sys/failpoints.ts";
import { platform } from "../../proto/sys/platform.ts";

export interface ProcessInfo {
  pid: number;
  parent: number;
  group: number;
  name: string;
  isZombie: boolean;
  /** Whether it has a controlling terminal. Only /proc tells. */
  hasTerminal?: boolean;
}

/** A container often has no `ps`, and macOS has no /proc. */
export async function listProcesses(): Promise<ProcessInfo[]> {
  if (overridable("processes are listed in /proc", platform.hasProcFiles)) return listProcessesInProc();
  const { stdout } = await execa("ps", ["-A", "-o", "pid=,ppid=,pgid=,stat=,comm="], { reject: false });
  return [...(stdout ?? "").matchAll(/^\s*(\d+)\s+(\d+)\s+(\d+)\s+(\S+)\s+(.*)$/gm)].map(
    ([, pid, parent, group, state = "", command = ""]) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      name: basename(command),
      isZombie: state.startsWith("Z"),
    }),
  );
}

export function listProcessesInProc(): ProcessInfo[] {
  return readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) ? (readProcess(Number(name)) ?? []) : []));
}

/** Returns undefined if there is no such process. */
export function readProcess(pid: number): ProcessInfo | undefined {
  const stat = readProcFile(`${pid}/stat`) ?? "";
  const [, name, state, parent, group, terminal] = /\((.*)\) (\S) (\d+) (\d+) \d+ (-?\d+)/s.exec(stat) ?? [];
  if (name === undefined) return undefined;
  const hasTerminal = terminal !== "0";
  return { pid, name, parent: Number(parent), group: Number(group), isZombie: state === "Z", hasTerminal };
}

/** This is much quicker than a listing. It is false where Linux does not tell. */
export function isKnownToHaveNoChild(pid: number): boolean {
  return readProcFile(`${pid}/task/${pid}/children`) === "";
}

export function readProcFile(name: string): string | undefined {
  try {
    return readFileSync(`/proc/${name}`, "utf8");
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}
