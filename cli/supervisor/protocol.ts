// The messages between the supervisor and its clients, one to a line. A client of any build must be able to read a
// status and to ask for a stop, so nothing here may be renamed or removed.
import type { ProcessName } from "../../proto/sys/paths.ts";

export interface ProcessStatus {
  name: ProcessName;
  pid: number | null;
  /** An `unresponsive` process has missed its probes. It is either hung or in a long computation. */
  state: "starting" | "running" | "unresponsive" | "stopping" | "stopped";
  address: string;
  startedAtMs: number | null;
  restarts: number;
}

/** The supervisor sends this when a client connects, and after each change. */
export interface Status {
  build: string;
  /** The supervisor comes first. Its state becomes `running` once all five services have started. */
  processes: ProcessStatus[];
  /** A Run or a background task is in progress, so the services must not be stopped. */
  busy: boolean;
  /** A watcher is waiting for its trigger. This prevents the idle shutdown, but not a `retire`. */
  awake?: boolean;
  /** The number of connected clients that have sent `use`. */
  users: number;
  /**
   * Set once another build has asked to take over. It is `blocked` while clients or background tasks prevent that, and
   * then `draining` until every Run is held between two Steps.
   */
  handover?: "blocked" | "draining";
  memoryBytes: number;
  /** Why the supervisor gave up. */
  failure?: string;
}

/**
 * `use` keeps the services up while the connection is open. `retire` comes from a client of another build, and stops
 * the services unless they are busy or in use. It is answered with a status either way. `stop` always stops them.
 * `status` only asks for a status. `succeed` has a `Successor` as JSON, which the supervisor starts in its own place as
 * soon as that loses no work. Qi 0.1.0 answers it with a status alone.
 */
export type Request = "use" | "retire" | "stop" | "status" | `succeed ${string}`;

/** How to start the supervisor of some build: the paths of Node and of its script, and its version of Qi. */
export interface Successor {
  node: string;
  script: string;
  version: string;
}

/** The exit code of a supervisor that cannot load SQLite. */
export const EXIT_NO_SQLITE = 78;
