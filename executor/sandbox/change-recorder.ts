// What a sandbox needs from whoever records its changes for undo. `changes/` implements this.

import type { Socket } from "node:net";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { SandboxKind } from "../../proto/gen/qi/v1/types.ts";
import type { Confinement } from "./landlock/confinement.ts";
import type { SharedDirectory } from "./shared-dependencies.ts";

export interface ChangeRecorder {
  /**
   * Registers a sandbox that can write to the workspace, or that uses Landlock, before it starts. A Landlock sandbox
   * needs a supervisor, which answers the syscalls that its seccomp filter stops.
   */
  attach(scope: Scope, kind: SandboxKind, purpose: SandboxPurpose): Promise<RecorderAttachment>;
  /**
   * Copies dependency directories into the scope's worktree, which until then shared them with the user's workspace.
   */
  copyInShared(scope: Scope, directories: readonly SharedDirectory[]): Promise<void>;
  /**
   * Tells the recorder where the shared directories are mounted. This applies until the Run and its tasks have ended.
   */
  setSharedMounts(scope: Scope, mounts: [path: string, mounted: string][]): Promise<void>;
}

/**
 * A task outlives its Run, and a `server`, which is an isolated sandbox such as an MCP server's, may run between the
 * Run's effects. Other commands run only during an effect. An `unrecorded` sandbox is attached only for its supervisor.
 */
export type SandboxPurpose = "commands" | "server" | "task" | "unrecorded";

/** Keeps a Session's recording open for as long as one sandbox runs. */
export interface RecorderAttachment {
  /** bubblewrap has to be started through this. It is absent where changes are found by scanning. */
  spawner?: ProcessSpawner;
  /**
   * Prepares a Landlock sandbox's supervisor. Returns the channel for the sandbox's first process. The caller closes
   * it.
   */
  supervise(confinement: Confinement): Promise<number>;
  /** Call this after every process in the sandbox has exited. */
  release(): Promise<void>;
}

/** Starts a program in such a way that the recorder sees its writes. */
export interface ProcessSpawner {
  spawn(command: string[], env: Record<string, string | undefined>, stdio: StdioSpec): SpawnedProcess;
}

export type StdioSpec = ("pipe" | "ignore" | number)[];

/** A started program, with a socket for each descriptor that was asked for as "pipe". */
export interface SpawnedProcess {
  pid: number | undefined;
  pipes: (Socket | undefined)[];
  exited: Promise<unknown>;
  hasExited(): boolean;
  kill(): void;
}
