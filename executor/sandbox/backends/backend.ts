// The interface between a sandbox and the backend that makes it: bubblewrap, Landlock, Docker, Seatbelt (macOS's
// `sandbox-exec`) or the bare host.

import type { Readable, Writable } from "node:stream";
import { hasMounts } from "../../../proto/domain/sandboxes.ts";
import type { Policy, SandboxKind } from "../../../proto/gen/qi/v1/types.ts";
import type { Refusal } from "../../../proto/sys/errors.ts";
import type { RecorderAttachment } from "../change-recorder.ts";
import type { ViewMounts } from "../layer/layers.ts";
import type { Layout } from "../layout.ts";

/** Where commands find the project's directory for tools' caches, which is `SandboxSpec.cache`. */
export const SANDBOX_CACHE = "/run/qi/cache";

/** Where commands find the skills that were loaded from outside the workspace. */
export const SANDBOX_SKILLS = "/run/qi/skills";

/** Where commands find the programs that Qi bundles. This directory is last on their PATH. */
export const SANDBOX_PROGRAMS = "/run/qi/bin";

/**
 * Returns the path at which commands see the host directory `source`. That is `target` for a backend that uses mounts
 * (Docker and bubblewrap), and `source` itself for the others.
 */
export function pathInSandbox(kind: SandboxKind, source: string, target: string): string {
  return hasMounts(kind) ? target : source;
}

/** All that a backend needs to make one sandbox. */
export interface SandboxSpec {
  /** Qi's home, which commands must not be able to access. */
  home: string;
  /** The Session's id. It is empty for a probe, which only tests that a sandbox starts. */
  session: string;
  /** The workspace's path inside the sandbox. */
  workspace: string;
  /** The host directory that is mounted at `workspace`: the user's own directory, or a copy of it. */
  files: string;
  layout: Layout;
  /** The mounts for `layout.view`, the system and toolchain directories of the host that the sandbox shows. */
  viewMounts?: ViewMounts;
  /** The link to the recorder of changes for undo. A sandbox has one if it can write to the workspace, or is Landlock's. */
  attachment?: RecorderAttachment;
  /** The host directory that commands have as /tmp. */
  tmp: string;
  /** The host directory for tools' caches. */
  cache: string;
  /** A host directory for the backend's own files, which is removed with the sandbox. */
  scratch: string;
  /** The host directory to show at SANDBOX_SKILLS, if the Run has any skills. */
  skills?: string;
  /** The sandbox shares the host's network. Otherwise it has none, except through the proxy if there is one. */
  network: boolean;
  /** The allow-list proxy's address, which is a Unix socket, or without mounts a loopback port. */
  proxy?: string | number;
  /** The sandbox is a network holder: it runs no commands, and exists so that others can join its network namespace. */
  holdsNetwork?: boolean;
  /**
   * For a network holder, the host directory for the socket of the helper process that forwards background tasks' ports
   * to the host.
   */
  forwarderDirectory?: string;
  /** The `networkHandle` of a holder. This sandbox then uses the holder's network namespace and proxy relay. */
  joinsNetwork?: string;
  /** The sandbox's commands run on a terminal. */
  terminal?: boolean;
  policy: Policy;
  environment: Record<string, string>;
}

/** The streams of a POSIX sh that reads its script from `input`. */
export interface ShellStreams {
  input: Writable;
  output: Readable;
  /** The terminal's input, if `output` is a terminal's. */
  keyboard?: Writable;
  /** The backend's stderr, which explains a failed start. */
  errors: Readable;
  /** Resolves once the shell and all its descendants have exited. */
  gone: Promise<unknown>;
}

/** A shell that a backend has started inside a sandbox. */
export interface SandboxShell extends ShellStreams {
  /** The directory in which commands start. */
  directory: string;
  /** All the variables that commands get. */
  environment: Record<string, string>;
  /** A line that the shell runs before any command. */
  setUp?: string;
  /** The command line of a relay to the proxy, which the shell keeps running. */
  relay?: string;
  /** Identifies this sandbox's network namespace, for another sandbox's `joinsNetwork`. */
  networkHandle?: Promise<string>;
  /** Sends SIGTERM to the running command and its descendants. If this is absent, the shell sends it from inside. */
  interrupt?(): Promise<void>;
  /**
   * Kills the processes that a finished command left running, and returns their names. It is only for backends whose
   * shell cannot do that itself.
   */
  sweep?(): Promise<string[]>;
  /** Kills every process in the sandbox. `gone` resolves once they have exited. */
  destroy(): Promise<void>;
  /** Explains why the first command did not run, given what the backend printed. */
  explainFailedStart(cause: string): Refusal;
}

/** Starts a sandbox. Throws a Refusal if a prerequisite, such as the backend's program, is missing. */
export type Backend = (spec: SandboxSpec) => Promise<SandboxShell>;
