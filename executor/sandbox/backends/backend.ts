// The interface between a sandbox and the backend that makes it: bubblewrap, Docker, Seatbelt or the bare host.

import type { Readable, Writable } from "node:stream";
import type { Policy, SandboxKind } from "../../../proto/gen/qi/v1/types.ts";
import type { Refusal } from "../../../proto/sys/errors.ts";
import type { RecorderAttachment } from "../change-recorder.ts";
import type { ViewMounts } from "../layer/layers.ts";
import type { Layout } from "../layout.ts";

/** Where commands find the project's cache. */
export const SANDBOX_CACHE = "/run/qi/cache";

/** Where commands find the skills that were loaded from outside the workspace. */
export const SANDBOX_SKILLS = "/run/qi/skills";

/** Where commands find Qi's own programs. This directory ends their PATH. */
export const SANDBOX_PROGRAMS = "/run/qi/bin";

/** Returns the path by which commands know a host directory. Only the backends that use mounts put it at `target`. */
export function pathInSandbox(kind: SandboxKind, source: string, target: string): string {
  return kind === "docker" || (kind === "local" && process.platform === "linux") ? target : source;
}

/** All that a backend needs to make one sandbox. */
export interface SandboxSpec {
  /** Qi's home, which must be out of reach. */
  home: string;
  /** The Session's id. It is empty when the sandbox is only being tried out. */
  session: string;
  /** The path that commands know the workspace by. */
  workspace: string;
  /** The host directory that stands at that path, which is the workspace itself or a copy. */
  files: string;
  layout: Layout;
  /** The mounts for the layout's view, if it has one. */
  viewMounts?: ViewMounts;
  /** Only a sandbox that can change the workspace is attached to the recorder. */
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
  /** The allow-list proxy's address, which is a Unix socket, or on macOS a loopback port. */
  proxy?: string | number;
  /** The sandbox runs no commands, and exists only so that others can join its network. */
  holdsNetwork?: boolean;
  /** The host directory in which a network holder listens for the connections to forward. */
  forwarderDirectory?: string;
  /** The `networkHandle` of the holder whose network and relay this sandbox uses in place of its own. */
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
  /** What the backend prints, which explains a failed start. */
  errors: Readable;
  /** Resolves once the shell and all that it started have ended. */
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
  /** Another sandbox of the same kind joins this one's network by this value. */
  networkHandle?: Promise<string>;
  /** Asks the running command and its descendants to stop. Without it, the shell is asked to. */
  interrupt?(): Promise<void>;
  /** Kills what a finished command left running, if the shell cannot. Returns their names. */
  sweep?(): Promise<string[]>;
  /** Kills everything. The shell's end confirms it. */
  destroy(): Promise<void>;
  /** Explains why the first command did not run, given what the backend printed. */
  explainFailedStart(cause: string): Refusal;
}

/** Starts a sandbox, or throws a Refusal if that cannot even be tried. */
export type Backend = (spec: SandboxSpec) => Promise<SandboxShell>;
