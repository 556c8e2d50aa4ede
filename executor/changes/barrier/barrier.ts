// The write barrier. Each system call that would change a file waits here until the recorder has kept the original, and
// then goes on. If the original cannot be kept, the call fails. The barrier only records and is no security boundary,
// since a process can change a path in its memory after that was read.

import { type BigIntStats, existsSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { logIfBug } from "../../base/bugs.ts";
import { childOf, decodePath } from "../../files/tree/encoded-paths.ts";
import { gitFileOf } from "../git-files.ts";
import type { PendingChange, WriteRecorder } from "../record/write-recorder.ts";
import type { Workspace } from "../workspace.ts";
import { LinuxCalls, type Notification } from "./linux-calls.ts";
import { type CallIntent, StoppedCall } from "./stopped-call.ts";
import { type Architecture, type Syscall, syscallsOf } from "./syscalls.ts";

/** The workspace whose changes are recorded, and its recorder. */
export interface BarrierTarget {
  workspace: Workspace;
  recorder: WriteRecorder;
}

/** After a call, the barrier waits this long for the next before it goes back to its thread's other work. */
const LINGER_MICROSECONDS = 300;
const MAX_TURN_MS = 20;
/** A call that was let through is taken to have happened after this long. Pending files are checked this often. */
const REST_MS = 1000;
const MAX_REFUSALS = 5;
const { EFAULT, EIO, ENAMETOOLONG, ENOSPC } = constants.errno;

export class Barrier {
  /** There is no destination while no Session has this thread. */
  destination: BarrierTarget | undefined;
  /** This function may answer a call in Linux's place, with an error number or with 0. */
  intercept: (access: CallIntent["access"], paths: string[]) => number | undefined = () => undefined;
  readonly #linux = new LinuxCalls();
  readonly #listener: number;
  readonly #syscalls: Map<number, Syscall>;
  /** Calls that were received during other work. Until a call is received, a signal would fail it with EINTR. */
  readonly #received: Notification[] = [];
  #refusals: string[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(listener: number, architecture: Architecture) {
    this.#listener = listener;
    this.#syscalls = syscallsOf(architecture);
    this.#linux.watch(listener, () => this.#serve());
  }

  /** Long work calls this often, so that no call is left unreceived. */
  readonly receiveWaitingCalls = (): void => {
    for (let next = this.#linux.receive(this.#listener, 0); next; next = this.#linux.receive(this.#listener, 0)) {
      if (this.#received.length === 0) setImmediate(() => this.#serve());
      this.#received.push(next);
    }
  };

  /** Says which changes were refused since the last time, and why. */
  takeRefusals(): string[] {
    const refusals = this.#refusals;
    this.#refusals = [];
    return refusals;
  }

  readonly isBusy = ({ tree }: Workspace, { change, process, atMs }: PendingChange): boolean => {
    if (process && Date.now() - atMs < REST_MS && this.#mayBeInCall(process)) return true;
    try {
      return Boolean(tree.stat(change.path)?.isFile()) && this.#linux.isOpenForWriting(tree.open(change.path));
    } catch (error) {
      logIfBug(error);
      return false;
    }
  };

  /** A process that has exited, or that waits in a call of another kind, is done with the one that was let through. */
  #mayBeInCall(process: number): boolean {
    try {
      const number = Number.parseInt(readFileSync(`/proc/${process}/syscall`, "latin1"), 10);
      return Number.isNaN(number) || this.#syscalls.has(number);
    } catch {
      // Some machines do not let Qi read that file, and a living process is then taken to be in its call.
      return existsSync(`/proc/${process}`);
    }
  }

  #serve(): void {
    const turnEndMs = Date.now() + MAX_TURN_MS;
    while (this.#received.length > 0 || Date.now() < turnEndMs) {
      const next = this.#received.shift() ?? this.#linux.receive(this.#listener, LINGER_MICROSECONDS);
      if (!next) break;
      this.#linux.answer(this.#listener, next, this.#handle(next));
    }
    this.#settleLater();
  }

  /** Returns the error with which the call is to fail, if any. */
  #handle(notification: Notification): number | undefined {
    const syscall = this.#syscalls.get(notification.number);
    let intent: CallIntent | undefined;
    try {
      const call = new StoppedCall(this.#linux, notification);
      intent = syscall && call.read(syscall);
      const { destination } = this;
      const path = this.#toWorkspacePath(intent?.path);
      const to = intent && "to" in intent ? this.#toWorkspacePath(intent.to) : undefined;
      if (!intent || !destination || !(path || to)) return undefined;
      if (!this.#linux.isWaiting(this.#listener, notification)) return undefined;
      destination.recorder.process = notification.process;
      const answer = this.intercept(intent.access, [path ?? "", to ?? ""]);
      if (answer === undefined) recordIntent(destination.recorder, { ...intent, path, to }, call.unnamed);
      return answer;
    } catch (error) {
      // The call fails after a bug too, since it must never go on unrecorded.
      logIfBug(error);
      if (Object(error).errno === -EFAULT) return EFAULT;
      if (!this.#linux.isWaiting(this.#listener, notification)) return EIO;
      const path = this.#toWorkspacePath(intent?.path);
      const refusal = `${path ? decodePath(path) : "a file"}: ${messageOf(error)}`;
      if (this.#refusals.length < MAX_REFUSALS && !this.#refusals.includes(refusal)) this.#refusals.push(refusal);
      if (codeOf(error) === "ENAMETOOLONG") return ENAMETOOLONG;
      return /space|full|must be kept/.test(refusal) ? ENOSPC : EIO;
    }
  }

  /** Turns a path in the sandbox into a change's path, or returns undefined if nothing there is recorded. */
  #toWorkspacePath(target: string | undefined): string | undefined {
    const root = target && this.destination?.workspace.roots.find((each) => isWithin(each.target, target));
    if (!root) return undefined;
    return target === root.target ? root.path : childOf(root.path, target.slice(root.target.length + 1));
  }

  /**
   * Checks the pending changes once in a while, for as long as there are any. The end of the recording ends them all.
   */
  #settleLater(): void {
    if (this.#timer || !this.destination?.recorder.hasPending) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      try {
        this.destination?.recorder.settleIdle();
      } catch (error) {
        // The changes stay pending, and the effect's end reports what is wrong.
        logIfBug(error);
      }
      this.#settleLater();
    }, REST_MS);
  }
}

/** The intent's paths are relative to the workspace here, and absent if they lie outside it. */
function recordIntent(
  recorder: WriteRecorder,
  intent: CallIntent & { to: string | undefined },
  unnamed: BigIntStats | undefined,
): void {
  const { path, to } = intent;
  const keepsContent = intent.access === "metadata" || intent.access === "times";
  if (unnamed && path) recorder.beforeUnnamed(keepsContent ? "metadata" : "write", unnamed);
  switch (intent.access) {
    case "move":
    case "exchange":
      // Each recorded directory is a mount of its own, so Linux refuses a move from outside.
      if (path && to) recorder.beforeMove(path, to, intent.access === "exchange");
      return;
    case "link":
      if (to) recorder.beforeLink(path, to);
      return;
    case "times":
      // git freshens the times of objects that it already has.
      if (path && gitFileOf(path)?.role !== "object") recorder.before("metadata", path);
      return;
    default:
      if (path) recorder.before(intent.access, path);
  }
}
