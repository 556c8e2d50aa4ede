// The one place that asks which operating system this is. Other code asks for the fact that it depends on.

export interface Platform {
  /** Node's name for the system. It is for showing, and never for deciding. */
  name: string;
  /** What the local sandbox is made with, where there is one. Seatbelt is what macOS's sandbox-exec applies. */
  localSandbox: "bubblewrap" | "seatbelt" | undefined;
  /** The system has /proc, with its files on processes, sockets and mounts. */
  hasProcFiles: boolean;
  /** The system has user, mount and network namespaces, and overlayfs. */
  hasNamespaces: boolean;
  /** The system has seccomp, capabilities and perhaps Landlock. */
  hasSeccomp: boolean;
  hasInotify: boolean;
  /** Extended attributes are read with Linux's calls, and hold the access control lists too. */
  hasLinuxAttributes: boolean;
  /** The C library has `pipe2`, which makes a pipe that is closed on exec. */
  hasPipe2: boolean;
  /** Files are cloned with `clonefile` and `cp -c`, and not with FICLONE and `cp --reflink`. */
  hasClonefile: boolean;
  /** The event loop reports every change of a named pipe. On macOS it misses a write that is larger than the buffer. */
  reportsNamedPipeEvents: boolean;
  /** The programs that Qi bundles can also run in a Linux container. */
  runsLinuxPrograms: boolean;
  /** Whose conventions say where the system's files are, and a user's caches and settings. */
  directories: "linux" | "apple";
  /** The real path of /tmp. */
  tmp: string;
  /** The program that opens an address in the user's browser. */
  opener: string;
  serviceManager: "systemd" | "launchd";
  nohupRedirectsInput: boolean;
}

export const LINUX: Readonly<Platform> = {
  name: "linux",
  localSandbox: "bubblewrap",
  hasProcFiles: true,
  hasNamespaces: true,
  hasSeccomp: true,
  hasInotify: true,
  hasLinuxAttributes: true,
  hasPipe2: true,
  hasClonefile: false,
  reportsNamedPipeEvents: true,
  runsLinuxPrograms: true,
  directories: "linux",
  tmp: "/tmp",
  opener: "xdg-open",
  serviceManager: "systemd",
  nohupRedirectsInput: true,
};

export const MACOS: Readonly<Platform> = {
  name: "darwin",
  localSandbox: "seatbelt",
  hasProcFiles: false,
  hasNamespaces: false,
  hasSeccomp: false,
  hasInotify: false,
  hasLinuxAttributes: false,
  hasPipe2: false,
  hasClonefile: true,
  reportsNamedPipeEvents: false,
  runsLinuxPrograms: false,
  directories: "apple",
  tmp: "/private/tmp",
  opener: "open",
  serviceManager: "launchd",
  nohupRedirectsInput: false,
};

/** Any other system is taken for a Unix that has nothing special of either. */
const OTHER_UNIX: Readonly<Platform> = {
  ...LINUX,
  localSandbox: undefined,
  hasProcFiles: false,
  hasNamespaces: false,
  hasSeccomp: false,
  hasInotify: false,
  hasLinuxAttributes: false,
  runsLinuxPrograms: false,
};

export const platform: Readonly<Platform> = {
  ...([LINUX, MACOS].find(({ name }) => name === process.platform) ?? OTHER_UNIX),
  name: process.platform,
};
