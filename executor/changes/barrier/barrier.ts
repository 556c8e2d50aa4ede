// The write barrier. Each call that would change a file waits here until the recorder has kept the original, and
// then goes on. If the original cannot be kept, the call fails. The barrier records; it is not one of the sandbox's
// walls, since a process can change a path in its memory after that was read.
import { type BigIntStats, existsSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { childOf, decodePath } from "../entry.ts";
import { gitFileOf } from "../git-files.ts";
import type { Pending, WriteRecorder } from "../record/writes.ts";
import type { Workspace } from "../workspace.ts";
import { Call, type Intent } from "./calls.ts";
import { type Architecture, type Syscall, syscallsOf } from "./syscalls.ts";
import { Linux, type Notification } from "./system.ts";

/** Where the calls go. */
export interface Destination {
  workspace: Workspace;
  recorder: WriteRecorder;
}

/** After a call, the barrier waits this long for the next before it goes back to its thread's other work. */
const LINGER_MICROSECONDS = 300;
const MAX_TURN_MS = 20;
/** A call that was let through has happened after this long. It is also how often files are looked at. */
const REST_MS = 1000;
const MAX_REFUSALS = 5;
const { EFAULT, EIO, ENAMETOOLONG, ENOSPC } = constants.errno;

export class Barrier {
  /** Absent while no Session has this thread. */
  destination: Destination | undefined;
  /** It may answer a call in the kernel's place, with an error number or with 0. */
  answerFirst: (access: Intent["access"], paths: string[]) => number | undefined = () => undefined;
  readonly #linux = new Linux();
  readonly #listener: number;
  readonly #syscalls: Map<number, Syscall>;
  /** Calls that were taken from the kernel during other work. Until then, a signal would have failed them with EINTR. */
  readonly #taken: Notification[] = [];
  #refusals: string[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(listener: number, architecture: Architecture) {
    this.#listener = listener;
    this.#syscalls = syscallsOf(architecture);
    this.#linux.watch(listener, () => this.#serve());
  }

  /** Long work calls this often. */
  readonly takeWaiting = (): void => {
    for (let next = this.#linux.receive(this.#listener, 0); next; next = this.#linux.receive(this.#listener, 0))
      if (this.#taken.push(next) === 1) setImmediate(() => this.#serve());
  };

  /** Says which changes were refused since the last time, and why. */
  takeRefusals(): string[] {
    const refusals = this.#refusals;
    this.#refusals = [];
    return refusals;
  }

  readonly isBusy = ({ tree }: Workspace, { change, process, atMs }: Pending): boolean => {
    if (process && Date.now() - atMs < REST_MS && this.#mayBeInCall(process)) return true;
    try {
      return Boolean(tree.stat(change.path)?.isFile()) && this.#linux.isOpenForWriting(tree.open(change.path));
    } catch {
      return false;
    }
  };

  /** A process that has exited, or that waits in a call of another kind, is done with the one that was let through. */
  #mayBeInCall(process: number): boolean {
    try {
      const number = Number.parseInt(readFileSync(`/proc/${process}/syscall`, "latin1"), 10);
      return Number.isNaN(number) || this.#syscalls.has(number);
    } catch {
      return existsSync(`/proc/${process}`);
    }
  }

  #serve(): void {
    for (const end = Date.now() + MAX_TURN_MS; this.#taken.length > 0 || Date.now() < end; ) {
      const next = this.#taken.shift() ?? this.#linux.receive(this.#listener, LINGER_MICROSECONDS);
      if (!next) break;
      this.#linux.answer(this.#listener, next, this.#handle(next));
    }
    this.#settleLater();
  }

  /** Returns the error with which the call is to fail, if any. */
  #handle(notification: Notification): number | undefined {
    const syscall = this.#syscalls.get(notification.number);
    let intent: Intent | undefined;
    try {
      const call = new Call(this.#linux, notification);
      intent = syscall && call.read(syscall);
      const { destination } = this;
      const path = this.#inWorkspace(intent?.path);
      const to = intent && "to" in intent ? this.#inWorkspace(intent.to) : undefined;
      if (!intent || !destination || !(path || to) || !this.#linux.isWaiting(this.#listener, notification))
        return undefined;
      destination.recorder.process = notification.process;
      const answer = this.answerFirst(intent.access, [path ?? "", to ?? ""]);
      if (answer === undefined) record(destination.recorder, { ...intent, path, to }, call.unnamed);
      return answer;
    } catch (error) {
      if (Object(error).errno === -EFAULT) return EFAULT;
      if (!this.#linux.isWaiting(this.#listener, notification)) return EIO;
      const path = this.#inWorkspace(intent?.path);
      const refusal = `${path ? decodePath(path) : "a file"}: ${messageOf(error)}`;
      if (this.#refusals.length < MAX_REFUSALS && !this.#refusals.includes(refusal)) this.#refusals.push(refusal);
      if (codeOf(error) === "ENAMETOOLONG") return ENAMETOOLONG;
      return /space|full|must be kept/.test(refusal) ? ENOSPC : EIO;
    }
  }

  /** The path that a change has for a path in the sandbox, or undefined if nothing there is recorded. */
  #inWorkspace(target: string | undefined): string | undefined {
    const root = target && this.destination?.workspace.roots.find((each) => isWithin(each.target, target));
    if (!root) return undefined;
    return target === root.target ? root.path : childOf(root.path, target.slice(root.target.length + 1));
  }

  #settleLater(): void {
    if (this.#timer || !this.destination?.recorder.hasPending) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      try {
        this.destination?.recorder.settleIdle();
      } catch {
        // The changes stay pending, and the effect's end reports what is wrong.
      }
      this.#settleLater();
    }, REST_MS);
  }
}

/** The intent's paths are those that changes have, and absent outside the workspace. */
function record(
  recorder: WriteRecorder,
  intent: Intent & { to: string | undefined },
  unnamed: BigIntStats | undefined,
): void {
  const { path, to } = intent;
  const keepsContent = intent.access === "metadata" || intent.access === "times";
  if (unnamed && path) recorder.beforeUnnamed(keepsContent ? "metadata" : "write", unnamed);
  switch (intent.access) {
    case "move":
    case "exchange":
      // Each recorded directory is a mount of its own, so the kernel refuses a move from outside.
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
