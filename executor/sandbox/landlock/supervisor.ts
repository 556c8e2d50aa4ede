// Answers the syscalls that a Landlock sandbox's seccomp filter stops. It runs on the Session's recording thread, ahead
// of the write barrier, since a process can have only one seccomp listener.
import { closeSync, openSync } from "node:fs";
import { constants } from "node:os";
import type { LinuxCalls, Notification } from "../seccomp/linux-calls.ts";
import type { CallIntent, ChangeIntent, StoppedCall } from "../seccomp/stopped-call.ts";
import type { Architecture } from "../seccomp/syscalls.ts";
import type { Handover } from "./channel.ts";
import type { Confinement } from "./confinement.ts";
import { nameSyscalls, type SyscallName } from "./filter.ts";
import { PathGuard } from "./path-guard.ts";
import { followsLinks, STAT_CALLS, type StatCall, statPlaceholder } from "./placeholder-stats.ts";
import { ProcessGuard } from "./process-guard.ts";
import { isOwnSocket, SocketGuard } from "./socket-guard.ts";

const { EACCES, EEXIST, ENOENT, ESRCH } = constants.errno;
const IN_PROC = /^\/proc\/(\d+)(\/|$)/;

/**
 * An errno ends the syscall, where 0 is success, and undefined lets it go on. "answered" means that the supervisor sees
 * to it.
 */
export type Ruling = number | "answered" | undefined;

export class Supervisor {
  readonly #linux: LinuxCalls;
  readonly #listener: number;
  readonly #processes: ProcessGuard;
  readonly #names: Map<number, SyscallName>;
  readonly #paths: PathGuard;
  readonly #sockets: SocketGuard;

  constructor(linux: LinuxCalls, architecture: Architecture, { listener, pid }: Handover, confinement: Confinement) {
    this.#linux = linux;
    this.#listener = listener;
    this.#processes = new ProcessGuard(pid);
    this.#names = nameSyscalls(architecture);
    // The layout masks the machine's Unix sockets. Without a network namespace, those include the sockets of the
    // Session's own tasks, which have to stay reachable.
    const masks = confinement.masks.filter(({ path }) => !isOwnSocket(confinement.group, path));
    this.#paths = new PathGuard({ ...confinement, masks });
    this.#sockets = new SocketGuard(linux, listener, confinement, this.#paths);
  }

  close(): void {
    this.#sockets.close();
  }

  /** `intent` is what the syscall would do to a file, if anything. */
  rule(notification: Notification, call: StoppedCall, intent: CallIntent | undefined): Ruling {
    const name = this.#names.get(notification.number);
    if (name === "bind") return this.#ruleOnBind(intent);
    if (intent?.access === "read") return this.#ruleOnRead(notification, intent.resolvePath() ?? "", intent.flags);
    if (intent) return this.#ruleOnChange(notification, call, intent);
    switch (name) {
      case undefined:
        return undefined;
      case "socket":
        return this.#sockets.create(notification);
      case "socketpair":
        return this.#sockets.judgePair(notification);
      case "connect":
        return this.#sockets.connect(call, notification);
      case "listen":
        this.#sockets.noteListening(notification);
        return undefined;
      case "stat":
      case "lstat":
      case "newfstatat":
      case "statx":
        return this.#ruleOnStat(notification, call, name);
      case "access":
        return this.#ruleOnName(call.resolve({ name: 0 }, true) ?? "");
      case "faccessat":
      case "faccessat2":
        return this.#ruleOnName(call.resolve({ directory: 0, name: 1 }, true) ?? "");
      default:
        return this.#processes.allows(name, notification) ? undefined : ESRCH;
    }
  }

  #ruleOnBind(intent: CallIntent | undefined): Ruling {
    this.#sockets.releaseClosed();
    if (intent?.access !== "create" || !intent.path) return undefined;
    const ruling = this.#paths.judgeChange(intent);
    if (ruling === undefined) this.#sockets.noteBinding(intent.path);
    return ruling;
  }

  #ruleOnChange(notification: Notification, call: StoppedCall, intent: ChangeIntent): Ruling {
    // An open file that has been unlinked has no path to judge.
    if (call.unlinkedFile && !("to" in intent)) return undefined;
    const ruling = this.#paths.judgeChange(intent);
    const flags = "readFlags" in intent && ruling === EEXIST ? intent.readFlags : undefined;
    return flags === undefined ? ruling : this.#ruleOnRead(notification, intent.path ?? "", flags);
  }

  #ruleOnRead(notification: Notification, path: string, flags: number): Ruling {
    const mask = this.#paths.findMask(path);
    if (!mask) return this.#ruleOnName(path);
    if (!mask.placeholder) return EACCES;
    const descriptor = openSync(mask.placeholder, "r");
    this.#linux.answerWithDescriptor(this.#listener, notification, descriptor, flags);
    closeSync(descriptor);
    return "answered";
  }

  /** git and cp refuse a file that is not the same when it is opened as when they looked at it. */
  #ruleOnStat(notification: Notification, call: StoppedCall, name: StatCall): Ruling {
    const path = call.resolve(STAT_CALLS[name].path, followsLinks(notification, name)) ?? "";
    const { placeholder } = this.#paths.findMask(path) ?? {};
    if (!placeholder || !this.#linux.isWaiting(this.#listener, notification)) return this.#ruleOnName(path);
    return statPlaceholder(this.#linux, notification, name, placeholder);
  }

  /**
   * Makes what the sandbox does not show seem absent, because a tool that looks for its settings above the project
   * gives up at a file that is there and cannot be read.
   */
  #ruleOnName(path: string): Ruling {
    // Landlock closes other processes' memory and environment, but not their command lines.
    const [, pid] = IN_PROC.exec(path) ?? [];
    const isHidden = pid ? !this.#processes.isInside(Number(pid)) : this.#paths.isUnshownFile(path);
    return isHidden ? ENOENT : undefined;
  }
}
