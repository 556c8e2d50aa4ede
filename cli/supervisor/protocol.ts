// The messages between the supervisor and its clients, one to a line. A client of any build must be able to read a
// status and to ask for a stop, so nothing here may be renamed or removed.
import type { ProcessName } from "../../proto/sys/paths.ts";

export interface ProcessStatus {
  name: ProcessName;
  pid: number | null;
  state: "starting" | "running" | "stopping" | "stopped";
  address: string;
  startedAtMs: number | null;
  restarts: number;
}

/** The supervisor sends this when a client connects, and after each change. */
export interface Status {
  build: string;
  /** The supervisor comes first. It is `running` from the time when all five services first are. */
  processes: ProcessStatus[];
  /** A Run is live, or a task is running. */
  busy: boolean;
  /** A watcher is live. */
  awake?: boolean;
  /** The number of connected clients that have sent `use`. */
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
export const EXIT_NO_SQLITE = 78;
