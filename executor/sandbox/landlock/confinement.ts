// What a Landlock sandbox may do, as plain data, which the backend hands to the thread that supervises the sandbox.
// All paths are the host's own, since nothing is mounted.

export interface Confinement {
  readable: string[];
  /** The directories that can be written. A file cannot be moved or linked from one of them into another. */
  writable: string[];
  /** The paths in those that cannot be changed. */
  readOnly: string[];
  /** The directories that cannot be moved or removed, since they hold a protected path. */
  pinned: string[];
  masks: HiddenPath[];
  /** The Unix sockets outside the writable directories that the user has allowed. */
  sockets: string[];
  /** The sandbox has the machine's network. Otherwise it reaches only its own servers, and `ports`. */
  hasNetwork: boolean;
  /** The loopback ports of the allow-list's proxy and of its loopback entries. */
  ports: number[];
  /** The sandboxes of one group can reach each other's servers. */
  group: string;
}

export interface HiddenPath {
  path: string;
  /** The file that is opened in its place. Without one, it cannot be opened. */
  placeholder?: string;
}

/**
 * With this argument, the launcher (the sandbox's first process) has the supervising thread judge signals, since
 * Landlock itself does not.
 */
export const STOPS_SIGNALS = "stops-signals";

/** The launcher finds the Landlock ruleset at this descriptor, and the channel to that thread at the next. */
export const RULESET_DESCRIPTOR = 4;
export const CHANNEL_DESCRIPTOR = 5;
