import type { ChildProcess } from "node:child_process";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";

/** What a sandbox is to be like. */
export interface Blueprint extends Pick<Sandbox, "writable" | "network"> {
  /** Qi's home, which must be out of reach. */
  home: string;
  workspace: string;
  /** What stands in the workspace's place: itself, or a scratch copy. */
  files: string;
  /** Host directories for /tmp and for tools' caches. */
  tmp: string;
  cache: string;
  environment: Record<string, string>;
}

/** A POSIX sh that reads its script from stdin, inside some enclosure. */
export interface Enclosure {
  shell: ChildProcess;
  /** Where commands start, and what they get beside the Run's environment. */
  directory: string;
  environment: Record<string, string>;
  /** Asks the running command and its descendants to stop. */
  interrupt(): Promise<void>;
  /** Kills what a finished command left running, if the shell cannot. Returns their names. */
  sweep(): Promise<string[]>;
  /** Kills everything. The shell's exit confirms it. */
  destroy(): Promise<void>;
}

/** Starts the shell with this descriptor as its stdout. Throws a Refusal if it cannot be tried. */
export type Enclose = (blueprint: Blueprint, stdout: number) => Enclosure;

/** The target may have just exited, which is as good. */
export function signalQuietly(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {}
}
