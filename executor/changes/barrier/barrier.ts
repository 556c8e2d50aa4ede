// The write barrier. A seccomp filter suspends each syscall that would change a file. The barrier has the recorder back
// up the file, and then lets the syscall continue. If the backup fails, so does the syscall. The barrier is not a
// security boundary, because a process can rewrite the path argument after we read it (TOCTOU). In a Landlock sandbox,
// Qi's `Supervisor`, which enforces what Landlock cannot, rules on each syscall first.

import { type BigIntStats, existsSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { logIfBug } from "../../base/bugs.ts";
import { childOf, decodePath } from "../../files/tree/encoded-paths.ts";
import { openChannel, receiveHandover } from "../../sandbox/landlock/channel.ts";
import type { Confinement } from "../../sandbox/landlock/confinement.ts";
import { type Ruling, Supervisor } from "../../sandbox/landlock/supervisor.ts";
import { LinuxCalls, type Notification } from "../../sandbox/seccomp/linux-calls.ts";
import { type CallIntent, type ChangeIntent, StoppedCall } from "../../sandbox/seccomp/stopped-call.ts";
import { type Architecture, type Syscall, syscallsOf } from "../../sandbox/seccomp/syscalls.ts";
import { gitFileOf } from "../git-files.ts";
import type { PendingChange, WriteRecorder } from "../record/write-recorder.ts";
import { isOutOfSpace } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { GitAttempts } from "./git-attempts.ts";

/** The workspace whose changes are recorded, and its recorder. */
export interface RecordedWorkspace {
  workspace: Workspace;
  recorder: WriteRecorder;
}

/** All of a thread's bubblewrap sandboxes share one seccomp listener. Each Landlock sandbox has its own. */
interface Listener {
  descriptor: number;
  /** Only a Landlock sandbox has one. */
  supervisor?: Supervisor;
  isRecorded: boolean;
  close(): void;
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
  intercept: (access: ChangeIntent["access"], paths: string[]) => number | undefined = () => undefined;
  readonly gitAttempts: GitAttempts = new GitAttempts();
  readonly #linux = new LinuxCalls();
  readonly #architecture: Architecture;
  readonly #listeners = new Set<Listener>();
  readonly #syscalls: Map<number, Syscall>;
  /**
   * Syscalls that were received during other work, and are not handled yet. They are received early because a signal
   * would fail a syscall with EINTR until then.
   */
  readonly #received: [Listener, Notification][] = [];
  #refusals: string[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(architecture: Architecture) {
    this.#architecture = architecture;
    this.#syscalls = syscallsOf(architecture);
  }

  listen(descriptor: number, supervisor?: Supervisor, isRecorded = true): void {
    this.#linux.wakeOnSameCpu(descriptor);
    const close = this.#linux.watch(descriptor, () => this.#serve(listener));
    const listener: Listener = { descriptor, supervisor, isRecorded, close };
    this.#listeners.add(listener);
  }

  /** Returns a channel on which the program that starts a Landlock sandbox is to send its listener. */
  supervise(confinement: Confinement, isRecorded: boolean): number {
    const { ours, theirs } = openChannel();
    const closeChannel = this.#linux.watch(ours, () => {
      const handover = receiveHandover(ours);
      closeChannel();
      if (handover)
        this.listen(
          handover.listener,
          new Supervisor(this.#linux, this.#architecture, handover, confinement),
          isRecorded,
        );
    });
    return theirs;
  }

  /** Ends the supervision of the Landlock sandboxes. A process that has outlived one can then open no file. */
  stopSupervising(): void {
    for (const listener of this.#listeners) this.#closeSupervised(listener);
  }

  /** Queues the waiting syscalls without handling them. Long-running work on this thread must call it regularly. */
  readonly receiveWaitingCalls = (): void => {
    for (const listener of this.#listeners) {
      const receive = (): Notification | undefined => this.#linux.receive(listener.descriptor, 0);
      for (let next = receive(); next; next = receive()) {
        if (this.#received.length === 0) setImmediate(() => this.#serveReceived());
        this.#received.push([listener, next]);
      }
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

  #serve(listener: Listener): void {
    const batchEndMs = Date.now() + MAX_BATCH_MS;
    while (Date.now() < batchEndMs) {
      this.#serveReceived();
      const next = this.#linux.receive(listener.descriptor, LINGER_MICROSECONDS);
      if (!next) break;
      this.#answer(listener, next);
    }
    if (listener.supervisor && this.#linux.hasHungUp(listener.descriptor)) this.#closeSupervised(listener);
  }

  #serveReceived(): void {
    for (let next = this.#received.shift(); next; next = this.#received.shift()) this.#answer(...next);
  }

  #answer(listener: Listener, notification: Notification): void {
    if (!this.#listeners.has(listener)) return;
    const ruling = this.#handle(listener, notification);
    if (ruling !== "answered") this.#linux.answer(listener.descriptor, notification, ruling);
    this.#settleLater();
  }

  #closeSupervised(listener: Listener): void {
    if (!listener.supervisor || !this.#listeners.delete(listener)) return;
    listener.supervisor.close();
    listener.close();
  }

  #handle({ descriptor, supervisor, isRecorded }: Listener, notification: Notification): Ruling {
    const syscall = this.#syscalls.get(notification.number);
    let intent: CallIntent | undefined;
    try {
      const call = new StoppedCall(this.#linux, notification);
      intent = syscall && call.read(syscall);
      const ruling = supervisor?.rule(notification, call, intent);
      const { liveRecording } = this;
      if (!isRecorded || !liveRecording || !intent || intent.access === "read") return ruling;
      const isGit = this.gitAttempts.note(liveRecording.workspace, notification.pid, intent);
      if (ruling !== undefined) return ruling;
      const path = this.#toWorkspacePath(intent.path, supervisor);
      const to = "to" in intent ? this.#toWorkspacePath(intent.to, supervisor) : undefined;
      if (!(path || to) || !this.#linux.isWaiting(descriptor, notification)) return undefined;
      liveRecording.recorder.process = notification.pid;
      liveRecording.recorder.isGit = isGit;
      if (isGit && path?.endsWith("/index.lock")) liveRecording.recorder.settleAroundGit();
      const answer = this.intercept(intent.access, [path ?? "", to ?? ""]);
      if (answer === undefined) recordIntent(liveRecording.recorder, { ...intent, path, to }, call.unlinkedFile);
      return answer;
    } catch (error) {
      // A bug also fails the syscall, because no change may happen without being recorded.
      logIfBug(error);
      if (Object(error).errno === -EFAULT) return EFAULT;
      if (!this.#linux.isWaiting(descriptor, notification)) return EIO;
      if (intent?.access === "read" || !syscall) return EIO;
      const path = this.#toWorkspacePath(intent?.path, supervisor);
      const refusal = `${path ? decodePath(path) : "a file"}: ${messageOf(error)}`;
      if (this.#refusals.length < MAX_REFUSALS && !this.#refusals.includes(refusal)) this.#refusals.push(refusal);
      if (codeOf(error) === "ENAMETOOLONG") return ENAMETOOLONG;
      return isOutOfSpace(error) ? ENOSPC : EIO;
    }
  }

  /** Converts a sandbox path to an encoded workspace path. Returns undefined if it is outside the recorded roots. */
  #toWorkspacePath(path: string | undefined, supervisor: Supervisor | undefined): string | undefined {
    for (const root of this.liveRecording?.workspace.roots ?? []) {
      // Under Landlock nothing is mounted, so commands see a worktree where it lies.
      const seenAt = supervisor ? root.hostPath : root.sandboxPath;
      if (path && isWithin(seenAt, path))
        return path === seenAt ? root.path : childOf(root.path, path.slice(seenAt.length + 1));
    }
    return undefined;
  }

  /**
   * Polls the pending changes, whose new state is not recorded yet, and finalises the idle ones, until none is left.
   * Closing the recording finalises all pending changes.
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
  intent: { access: ChangeIntent["access"]; path: string | undefined; to: string | undefined },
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
