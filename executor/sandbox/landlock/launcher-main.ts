// The first process of a Landlock sandbox. It gives up its rights, hands its seccomp listener to the supervisor
// (supervisor.ts), and becomes the shell. A thread of the executor could not do this, since a command may ptrace
// anything that is under the same Landlock ruleset.
import { closeSync, writeFileSync, writeSync } from "node:fs";
import { constants } from "node:os";
import koffi from "koffi";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { installFilter } from "../seccomp/install.ts";
import { isSupportedArchitecture } from "../seccomp/syscalls.ts";
import { sendHandover } from "./channel.ts";
import { CHANNEL_DESCRIPTOR, RULESET_DESCRIPTOR, STOPS_SIGNALS } from "./confinement.ts";
import { buildLandlockFilter } from "./filter.ts";

const RESTRICT_SELF = 446;
const SET_CHILD_SUBREAPER = 36;
const CAPABILITY_VERSION = 0x20080522;
const SET_DESCRIPTOR_FLAGS = 2;
const STDERR = 2;

const libc: ReturnType<typeof koffi.load> = koffi.load(null);

function launch(stopsSignals: boolean, shell: string): string {
  const { arch, pid } = process;
  if (!isSupportedArchitecture(arch)) return `Qi has no table of system calls for ${arch}`;
  volunteerForOomKiller();
  undoNodesSettings();
  // A process whose parent has ended then becomes the shell's child, so that it is found and ended with its command.
  libc.func("int prctl(int option, long, long, long, long)")(SET_CHILD_SUBREAPER, 1, 0, 0, 0);
  const capset = libc.func("int capset(void *header, void *capabilities)");
  if (capset(Uint32Array.of(CAPABILITY_VERSION, 0), new Uint32Array(6)) !== 0) return "root's privileges stayed";
  const installed = installFilter(arch, buildLandlockFilter(arch, stopsSignals));
  if ("problem" in installed) return installed.problem;
  const restrictSelf = libc.func("long syscall(long number, long ruleset, long flags)");
  if (restrictSelf(RESTRICT_SELF, RULESET_DESCRIPTOR, 0) !== 0) return `Landlock failed with error ${koffi.errno()}`;
  if (!sendHandover(CHANNEL_DESCRIPTOR, { listener: installed.listener, pid })) return "the supervisor has gone";
  for (const descriptor of [installed.listener, RULESET_DESCRIPTOR, CHANNEL_DESCRIPTOR]) closeSync(descriptor);
  libc.func("int execv(const char *path, const char **arguments)")(shell, [shell, null]);
  return `${shell} could not be started (error ${koffi.errno()})`;
}

/** The shell cannot do this itself, since nothing in /proc is writable for it. */
function volunteerForOomKiller(): void {
  try {
    writeFileSync("/proc/self/oom_score_adj", "1000");
  } catch (error) {
    rethrowIfBug(error);
  }
}

/** Node ignores two signals, and marks its standard streams to be closed. The shell would inherit both. */
function undoNodesSettings(): void {
  const signal = libc.func("void *signal(int number, void *handler)");
  for (const number of [constants.signals.SIGPIPE, constants.signals.SIGXFSZ]) signal(number, null);
  const fcntl = libc.func("int fcntl(int descriptor, int command, long argument)");
  for (const descriptor of [0, 1, STDERR]) fcntl(descriptor, SET_DESCRIPTOR_FLAGS, 0);
}

// `launch` returns only if it has failed.
writeSync(STDERR, launch(process.argv[2] === STOPS_SIGNALS, process.argv[3] ?? ""));
libc.func("void _exit(int code)")(1);
