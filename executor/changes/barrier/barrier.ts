// The write barrier. A seccomp filter suspends each syscall that would change a file. The barrier has the recorder back
// up the file, and then lets the syscall continue. If the backup fails, so does the syscall. The barrier is not a
// security boundary, because a process can rewrite the path argument after we read it (TOCTOU).

import { type BigIntStats, existsSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { logIfBug } from "../../base/bugs.ts";
import { childOf, decodePath } from "../../files/tree/encoded-paths.ts";
import { gitFileOf } from "../git-files.ts";
import type { PendingChange, WriteRecorder } from "../record/write-recorder.ts";
import { isOutOfSpace } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { LinuxCalls, type Notification } from "./linux-calls.ts";
import { type CallIntent, StoppedCall } from "./stopped-call.ts";
import { type Architecture, type Syscall, syscallsOf } from "./syscalls.ts";

/** The workspace whose changes are recorded, and its recorder. */
export interface RecordedWorkspace {
  workspace: Workspace;
  recorder: WriteRecorder;
}

/** After a syscall, the barrier blocks this long for the next one before it returns to the event loop. */
const LINGER_MICROSECONDS = 300;
/** The barrier handles syscalls for at most this long before it yields to the event loop. */
const MAX_BATCH_MS = 20;
/**
 * A syscall that was allowed is assumed to have finished after this long. Pending changes are polled at this interval.
 */
const SETTLE_INTERVAL_MS = 1000;
const MAX_REFUSALS = 5;
const { EFAULT, EIO, ENAMETOOLONG, ENOSPC } = constants.errno;

export class Barrier {
  /** This is undefined while the thread is not assigned to a Session. */
  liveRecording: RecordedWorkspace | undefined;
  /** A hook that can emulate a syscall. It returns an errno, 0 for success, or undefined to let Linux run it. */
  intercept: (access: CallIntent["access"], paths: string[]) => number | undefined = () => undefined;
  readonly #linux = new LinuxCalls();
  readonly #listener: number;
  readonly #syscalls: Map<number, Syscall>;
  /**
   * Syscalls that were received during other work, and are not handled yet. They are received early because a signal
   * would fail a syscall with EINTR until then.
   */
  readonly #received: Notification[] = [];
  #refusals: string[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(listener: number, architecture: Architecture) {
    this.#listener = listener;
    this.#syscalls = syscallsOf(architecture);
    this.#linux.watch(listener, () => this.#serve());
  }

  /** Queues the waiting syscalls without handling them. Long-running work on this thread must call it regularly. */
  readonly receiveWaitingCalls = (): void => {
    for (let next = this.#linux.receive(this.#listener, 0); next; next = this.#linux.receive(this.#listener, 0)) {
      if (this.#received.length === 0) setImmediate(() => this.#serve());
      this.#received.push(next);
    }
  };

  /** Returns and clears the messages about the syscalls that the barrier failed, each with the path and the reason. */
  takeRefusals(): string[] {
    const refusals = this.#refusals;
    this.#refusals = [];
    return refusals;
  }

  /** True if the process is possibly still in its syscall, or if some process has the file open for writing. */
  readonly mayStillBeWriting = ({ tree }: Workspace, { change, process, atMs }: PendingChange): boolean => {
    if (process && Date.now() - atMs < SETTLE_INTERVAL_MS && this.#mayBeInSyscall(process)) return true;
    try {
      return Boolean(tree.stat(change.path)?.isFile()) && this.#linux.isOpenForWriting(tree.open(change.path));
    } catch (error) {
      logIfBug(error);
      return false;
    }
  };

  /**
   * False if the process has exited or is blocked in an unfiltered syscall, since the allowed one has then finished.
   */
  #mayBeInSyscall(process: number): boolean {
    try {
      const number = Number.parseInt(readFileSync(`/proc/${process}/syscall`, "latin1"), 10);
      return Number.isNaN(number) || this.#syscalls.has(number);
    } catch {
      // Some machines deny access to that file. Assume then that a live process is still in the syscall.
      return existsSync(`/proc/${process}`);
    }
  }

  #serve(): void {
    const batchEndMs = Date.now() + MAX_BATCH_MS;
    while (this.#received.length > 0 || Date.now() < batchEndMs) {
      const next = this.#received.shift() ?? this.#linux.receive(this.#listener, LINGER_MICROSECONDS);
      if (!next) break;
      this.#linux.answer(this.#listener, next, this.#handle(next));
    }
    this.#settleLater();
  }

  /** Returns the errno to fail the syscall with, 0 if it was emulated successfully, or undefined to let it continue. */
  #handle(notification: Notification): number | undefined {
    const syscall = this.#syscalls.get(notification.number);
    let intent: CallIntent | undefined;
    try {
      const call = new StoppedCall(this.#linux, notification);
      intent = syscall && call.read(syscall);
      const { liveRecording } = this;
      const path = this.#toWorkspacePath(intent?.path);
      const to = intent && "to" in intent ? this.#toWorkspacePath(intent.to) : undefined;
      if (!intent || !liveRecording || !(path || to)) return undefined;
      if (!this.#linux.isWaiting(this.#listener, notification)) return undefined;
      liveRecording.recorder.process = notification.pid;
      const answer = this.intercept(intent.access, [path ?? "", to ?? ""]);
      if (answer === undefined) recordIntent(liveRecording.recorder, { ...intent, path, to }, call.unlinkedFile);
      return answer;
    } catch (error) {
      // A bug also fails the syscall, because no change may happen without being recorded.
      logIfBug(error);
      if (Object(error).errno === -EFAULT) return EFAULT;
      if (!this.#linux.isWaiting(this.#listener, notification)) return EIO;
      const path = this.#toWorkspacePath(intent?.path);
      const refusal = `${path ? decodePath(path) : "a file"}: ${messageOf(error)}`;
      if (this.#refusals.length < MAX_REFUSALS && !this.#refusals.includes(refusal)) this.#refusals.push(refusal);
      if (codeOf(error) === "ENAMETOOLONG") return ENAMETOOLONG;
      return isOutOfSpace(error) ? ENOSPC : EIO;
    }
  }

  /** Converts a sandbox path to an encoded workspace path. Returns undefined if it is outside the recorded roots. */
  #toWorkspacePath(path: string | undefined): string | undefined {
    const root = path && this.liveRecording?.workspace.roots.find((each) => isWithin(each.sandboxPath, path));
    if (!root) return undefined;
    return path === root.sandboxPath ? root.path : childOf(root.path, path.slice(root.sandboxPath.length + 1));
  }

  /**
   * Polls the pending changes, and finalises the idle ones, until none is left. Closing the recording finalises all
   * pending changes.
   */
  #settleLater(): void {
    if (this.#timer || !this.liveRecording?.recorder.hasPending) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      try {
        this.liveRecording?.recorder.settleIdle();
      } catch (error) {
        // The changes stay pending, and the error is reported when the effect ends.
        logIfBug(error);
      }
      this.#settleLater();
    }, SETTLE_INTERVAL_MS);
  }
}

/**
 * Tells the recorder what a syscall is about to do. The intent's paths are relative to the workspace here, and
 * undefined if they are outside it. `unlinkedFile` is set if the syscall reaches a deleted file through a descriptor.
 */
function recordIntent(
  recorder: WriteRecorder,
  intent: CallIntent & { to: string | undefined },
  unlinkedFile: BigIntStats | undefined,
): void {
  const { path, to } = intent;
  const isMetadataOnly = intent.access === "metadata" || intent.access === "times";
  if (unlinkedFile && path) recorder.beforeUnlinkedFileChange(isMetadataOnly ? "metadata" : "write", unlinkedFile);
  switch (intent.access) {
    case "move":
    case "exchange":
      // Each recorded root is a separate mount, so a rename into or out of it fails with EXDEV.
      if (path && to) recorder.beforeMove(path, to, intent.access === "exchange");
      return;
    case "link":
      if (to) recorder.beforeLink(path, to);
      return;
    case "times":
      // git updates the mtime of objects that it already has, which is not worth recording.
      if (path && gitFileOf(path)?.role !== "object") recorder.before("metadata", path);
      return;
    default:
      if (path) recorder.before(intent.access, path);
  }
}
