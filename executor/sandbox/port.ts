import type { Readable, Writable } from "node:stream";
import type { Policy, SandboxKind } from "../../proto/gen/qi/v1/types.ts";
import type { Attachment } from "../changes/changes.ts";
import type { ViewMounts } from "./layer/layers.ts";
import type { Layout } from "./layout.ts";

/** Where a sandbox has the project's cache. */
export const CACHE = "/run/qi/cache";

/** Where it has the skills that were loaded from outside the workspace. */
export const SKILLS = "/run/qi/skills";

/** Where it has Qi's own programs, which end its PATH. */
export const PROGRAMS = "/run/qi/bin";

/** The path by which commands know a host directory. Only some sandboxes mount it elsewhere. */
export function knownAs(kind: SandboxKind, source: string, target: string): string {
  return kind === "docker" || (kind === "local" && process.platform === "linux") ? target : source;
}

/** What a sandbox is to be like. */
export interface Blueprint {
  /** Qi's home, which must be out of reach. */
  home: string;
  /** Empty for a trial. */
  session: string;
  /** The path that commands know the workspace by, and what stands there: itself, or a copy. */
  workspace: string;
  files: string;
  layout: Layout;
  /** What stands at each place of the layout's view, if that has one. */
  viewMounts?: ViewMounts;
  /** It is there if the sandbox can change the workspace. */
  attachment?: Attachment;
  /** Host directories: for /tmp, for tools' caches, and one for the sandbox's own making. */
  tmp: string;
  cache: string;
  own: string;
  /** For SKILLS, if the Run has any. */
  skills?: string;
  /** It shares the host's network. Otherwise it has none, except through the proxy if there is one. */
  network: boolean;
  /** A Unix socket, or on macOS a loopback port. */
  proxy?: string | number;
  /** It is there only for others to join its network. */
  holds?: boolean;
  /** For a holder: the host directory in which it listens for connections to forward. */
  inlet?: string;
  /** The handle of the holder whose network, and relay, it has in place of its own. */
  joins?: string;
  /** Its commands run on a terminal. */
  terminal?: boolean;
  policy: Policy;
  environment: Record<string, string>;
}

/** A POSIX sh that reads its script from `input`. */
export interface Shell {
  input: Writable;
  output: Readable;
  /** There if `output` is a terminal's. */
  keyboard?: Writable;
  /** What explains a failed start. */
  errors: Readable;
  gone: Promise<unknown>;
}

/** A shell inside some enclosure. */
export interface Enclosure extends Shell {
  /** Where commands start, and all that they get as variables. */
  directory: string;
  environment: Record<string, string>;
  /** What the shell runs first. */
  setUp?: string;
  /** The command line of a relay to the proxy, which the shell keeps running. */
  relay?: string;
  /** What another sandbox of its kind joins its network by. */
  handle?: Promise<string>;
  /** Asks the running command and its descendants to stop. Without it, the shell is asked to. */
  interrupt?(): Promise<void>;
  /** Kills what a finished command left running, if the shell cannot. Returns their names. */
  sweep?(): Promise<string[]>;
  /** Kills everything. The shell's end confirms it. */
  destroy(): Promise<void>;
  /** For a person, if it does not start. */
  advice: string;
}

/** Throws a Refusal if it cannot be tried. */
export type Enclose = (blueprint: Blueprint) => Promise<Enclosure>;

export const WITHOUT_SANDBOX = "To run commands with no sandbox, and with all of your rights, add: --sandbox host";
