// What the supervisor and its clients say over its socket, one line each. A client of any build
// must be able to read a status and to ask for a stop, so this only ever grows.
import type { ProcessName } from "../../proto/sys/paths.ts";

export interface ProcessStatus {
  name: ProcessName;
  pid: number | null;
  state: "starting" | "running" | "stopping" | "stopped";
  address: string;
  startedAtMs: number | null;
  restarts: number;
}

/** Sent on connecting, and after each change. */
export interface Status {
  build: string;
  /** The supervisor first. It is `running` once all five have been. */
  processes: ProcessStatus[];
  /** A Run is live, or a task is running. */
  busy: boolean;
  /** A watcher is live. */
  awake?: boolean;
  /** Clients that are connected. */
  users: number;
  memoryBytes: number;
  /** Why the supervisor gave up. */
  failure?: string;
}

/**
 * `use` keeps the services up while the connection is open. `retire` stops them if nobody else is
 * using them, and is answered with a status either way.
 */
export type Request = "use" | "retire" | "stop";

/** The exit code of a supervisor that cannot load SQLite. */
export const NO_SQLITE = 78;
