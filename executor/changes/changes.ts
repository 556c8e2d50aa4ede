// The executor's way into recording and undo. The work itself is done by `Operations`, on a thread for each Session,
// which lasts as long as the Session's Run, its tasks or a request needs it.

import { existsSync } from "node:fs";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import {
  type Comparison,
  type Result,
  type SandboxKind,
  type SessionRef,
  WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import { log } from "../../proto/rpc/log.ts";
import { isProgrammingError, messageOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { changesDirectory } from "../../proto/sys/paths.ts";
import { logFailure, logIfBug } from "../base/bugs.ts";
import { resultOfError } from "../base/error-result.ts";
import { findProgram } from "../base/programs.ts";
import { ToolFailure } from "../base/results.ts";
import { tryLstat, tryRealpath } from "../files/path-info.ts";
import type { ChangeRecorder, RecorderAttachment, SandboxPurpose } from "../sandbox/change-recorder.ts";
import { listSharedIn, type SharedDirectory } from "../sandbox/shared-dependencies.ts";
import type { BarrierSpawner } from "./barrier/spawner.ts";
import type { BackgroundWriters, FileOperation, Operations, UndoSubject } from "./operations.ts";
import { recordingIdentityOf } from "./recording-identity.ts";
import { readMarkers } from "./store/live-markers.ts";
import { Store } from "./store/store.ts";
import { Versions } from "./store/versions.ts";
import { ChangesThread, type OperationResult, type ProgressObserver } from "./thread.ts";

/** The thread of one Session in one workspace, and what is using it. */
interface SessionThread {
  key: string;
  session: string;
  thread: ChangesThread;
  /** The Run, the sandboxes and the requests that need the thread. */
  users: Set<unknown>;
  sandboxes: Set<{ purpose: SandboxPurpose; isScanned: boolean }>;
  /** How many effects are under way. */
  effects: number;
  /** The Run segment that is being recorded. */
  current?: Scope;
  /** The last segment that was the model's work, and not a person's own command or undo. */
  lastModelScope?: Scope;
}

const RUN = Symbol("the live Run");
const SET_USER_ID = 0o4000;
/** Threads that no Session has are kept this long, since starting one takes as long as several Steps. */
const SPARE_MS = 30_000;
const MAX_SPARES = 2;

export class Changes implements ChangeRecorder {
  readonly #home: string;
  readonly #sessions = new Map<string, SessionThread>();
  readonly #spares = new Map<ChangesThread, NodeJS.Timeout>();
  /** No recording begins until those of an executor that died have been ended. */
  readonly #recovered: Promise<unknown>;
  #store: Store | undefined;
  #hasLoggedScanning = false;

  /** A dead executor's command may still be writing, so its recording is ended only after `leftoversCleared`. */
  constructor(home: string, leftoversCleared: Promise<void>) {
    this.#home = home;
    this.#recovered = Promise.resolve();
    if (readMarkers(changesDirectory(home)).length === 0) return;
    this.#recovered = leftoversCleared.then(() => this.#callOnSpare("recover", [])).catch(logRecordingFailure);
  }

  versions(scope: Scope): Versions {
    return new Versions(() => {
      this.#store ??= new Store(this.#home);
      return this.#store;
    }, scope);
  }

  /** Starts a thread for an effect that is about to be granted. */
  prefetch(scope: Scope, startsPrograms: boolean): void {
    if (this.#sessions.has(keyOf(scope))) return;
    const [existing] = this.#spares.keys();
    const spare = existing ?? new ChangesThread(this.#home);
    if (startsPrograms && scope.sandbox === "local") void spare.spawner();
    if (!this.#spares.has(spare)) this.#keepAsSpare(spare);
  }

  /** Gets ready to record an effect, which may take long. Throws a ToolFailure if its originals cannot be kept. */
  async prepare(scope: Scope, programSandbox: SandboxKind | undefined, observer?: ProgressObserver): Promise<void> {
    const state = await this.#acquire(scope, RUN);
    try {
      const scans = programSandbox !== undefined && !(await this.#spawnerFor(state, scope, programSandbox));
      // A scan cannot see into an overlay, and would take the copying for the command's work.
      if (scans) await this.unshare(scope, listSharedIn(scope));
      if (scans || state.current?.segment !== scope.segment) await this.#beginSegment(state, scope, scans, observer);
    } catch (error) {
      if (error instanceof ToolFailure || isProgrammingError(error)) throw error;
      throw new ToolFailure("NOT_RECORDED", `Nothing ran, because Qi could not have undone it: ${messageOf(error)}.`);
    }
  }

  /**
   * Runs an effect, and records its changes before its result goes out. `programSandbox` is the kind of sandbox
   * in which the effect starts programs, if it starts any.
   */
  async record(scope: Scope, programSandbox: SandboxKind | undefined, act: () => Promise<Result>): Promise<Result> {
    const effect = Symbol("an effect");
    const state = await this.#acquire(scope, effect);
    state.effects += 1;
    try {
      if (state.current?.segment !== scope.segment) await this.prepare(scope, programSandbox);
      const result = await act();
      const notes = await state.thread.call("settle", [backgroundWritersOf(state)]).catch((error) => {
        // The effect has happened, so its own result stands even after a bug.
        logIfBug(error);
        return [`[Qi could not finish its record of this, so an undo may be incomplete: ${messageOf(error)}]`];
      });
      return notes.length > 0 ? { ...result, output: [result.output, ...notes].filter(Boolean).join("\n") } : result;
    } catch (error) {
      return resultOfError(error);
    } finally {
      state.effects -= 1;
      await this.#releaseUser(state, effect);
    }
  }

  /** A file tool calls this just before it acts. Throws a ToolFailure if the original cannot be kept. */
  async recordBefore(scope: Scope, operation: FileOperation): Promise<void> {
    await this.call(scope, "before", [operation]).catch((error) => {
      rethrowIfBug(error);
      throw new ToolFailure(
        "NOT_RECORDED",
        `Nothing was changed, because Qi could not have undone it: ${messageOf(error)}.`,
      );
    });
  }

  async attach(scope: Scope, kind: SandboxKind, purpose: SandboxPurpose): Promise<RecorderAttachment> {
    const sandbox = { purpose, isScanned: true };
    const state = await this.#acquire(scope, sandbox);
    const spawner = await this.#spawnerFor(state, scope, kind);
    sandbox.isScanned = !spawner;
    state.sandboxes.add(sandbox);
    const release = async (): Promise<void> => {
      // An effect that is under way settles at its own end.
      const wasAttached = state.sandboxes.delete(sandbox);
      const hasToSettle = wasAttached && purpose !== "commands" && state.effects === 0;
      if (hasToSettle) await state.thread.call("settle", [backgroundWritersOf(state)]).catch(logRecordingFailure);
      await this.#releaseUser(state, sandbox);
    };
    return { spawner, release };
  }

  async unshare(scope: Scope, directories: readonly SharedDirectory[]): Promise<void> {
    if (directories.length > 0) await this.call(scope, "unshare", [scope, directories.map(({ path }) => path)]);
  }

  async redirect(scope: Scope, mounts: [path: string, mounted: string][]): Promise<void> {
    await this.#sessions.get(keyOf(scope))?.thread.call("redirect", [mounts]);
  }

  /** This never rejects. If the changes cannot be listed, the diff says why. */
  async diffWorkspace(scope: Scope): Promise<WorkspaceDiff> {
    const state = this.#sessions.get(keyOf(scope));
    const hasBegun = state?.current?.segment === scope.segment;
    const mayGrow = hasBegun && hasTask(state);
    try {
      return await this.call(scope, "workspaceDiff", [scope, backgroundWritersOf(state), mayGrow]);
    } catch (error) {
      logIfBug(error);
      return WorkspaceDiff.create({
        problem: messageOf(error),
        manifest: hasBegun ? recordingIdentityOf(scope).id : "",
      });
    }
  }

  compare(scope: Scope, subject: UndoSubject, wantsDiff: boolean): Promise<Comparison> {
    const state = this.#sessions.get(keyOf(scope));
    const background = state?.effects ? undefined : backgroundWritersOf(state);
    return this.call(scope, "compare", [scope, subject, wantsDiff, background]);
  }

  /** Runs one of the Operations on the scope's thread. */
  async call<Name extends keyof Operations>(
    scope: Scope,
    name: Name,
    args: Parameters<Operations[Name]>,
    observer?: ProgressObserver,
  ): OperationResult<Name> {
    const request = Symbol(name);
    const state = await this.#acquire(scope, request);
    try {
      return await state.thread.call(name, args, observer);
    } finally {
      await this.#releaseUser(state, request);
    }
  }

  /** Runs an operation on the store as a whole. A home that has no store yet needs none. */
  async maintain<Name extends "share" | "forget" | "prune">(
    name: Name,
    args: Parameters<Operations[Name]>,
  ): Promise<void> {
    await this.#recovered;
    if (existsSync(changesDirectory(this.#home))) await this.#callOnSpare(name, args);
  }

  /** Call this when a Run ends. What its tasks write from here on counts as the work of the model's last Run. */
  async release({ id }: SessionRef): Promise<void> {
    for (const state of [...this.#sessions.values()].filter(({ session }) => session === id)) {
      const { current, lastModelScope, effects } = state;
      if (hasTask(state) && lastModelScope && current?.byUser && effects === 0) {
        await this.#beginSegment(state, lastModelScope, false).catch(logRecordingFailure);
      }
      await this.#releaseUser(state, RUN);
    }
  }

  async #beginSegment(state: SessionThread, scope: Scope, scans: boolean, observer?: ProgressObserver): Promise<void> {
    state.current = undefined;
    await state.thread.call("begin", [scope, scans], observer);
    state.current = scope;
    if (!scope.byUser) state.lastModelScope = scope;
  }

  /** Returns undefined where there is no write barrier. Its filter would keep a setuid bubblewrap from starting. */
  async #spawnerFor(
    { thread }: SessionThread,
    { environment, origin }: Scope,
    kind: SandboxKind,
  ): Promise<BarrierSpawner | undefined> {
    if (kind !== "local") return undefined;
    const bwrap = findProgram("bwrap", environment.PATH, origin);
    const isSetUserId = (tryLstat(tryRealpath(bwrap ?? "/") ?? "/")?.mode ?? 0) & SET_USER_ID;
    const spawner = isSetUserId ? "bubblewrap is installed setuid" : await thread.spawner();
    if (typeof spawner !== "string") return spawner;
    if (!this.#hasLoggedScanning) {
      log("info", `Changes are found by scanning, since there is no write barrier: ${spawner}.`);
    }
    this.#hasLoggedScanning = true;
    return undefined;
  }

  async #acquire(scope: Scope, user: unknown): Promise<SessionThread> {
    await this.#recovered;
    const key = keyOf(scope);
    let state = this.#sessions.get(key);
    if (!state?.thread.isAlive) {
      state = {
        key,
        session: scope.session?.id ?? "",
        thread: this.#takeSpare(),
        users: new Set(),
        sandboxes: new Set(),
        effects: 0,
      };
      this.#sessions.set(key, state);
    }
    state.users.add(user);
    return state;
  }

  /**
   * The Session gives up its thread only after its recording has ended, so that two threads never write the same one.
   */
  async #releaseUser(state: SessionThread, user: unknown): Promise<void> {
    if (!state.users.delete(user) || state.users.size > 0) return;
    state.current = undefined;
    await state.thread.call("end", []).catch(logRecordingFailure);
    if (state.users.size > 0 || this.#sessions.get(state.key) !== state) return;
    this.#sessions.delete(state.key);
    this.#keepAsSpare(state.thread);
  }

  async #callOnSpare<Name extends keyof Operations>(name: Name, args: Parameters<Operations[Name]>): Promise<void> {
    const thread = this.#takeSpare();
    await thread.call(name, args).finally(() => this.#keepAsSpare(thread));
  }

  #takeSpare(): ChangesThread {
    for (const [thread, timer] of this.#spares) {
      clearTimeout(timer);
      this.#spares.delete(thread);
      if (thread.isAlive) return thread;
    }
    return new ChangesThread(this.#home);
  }

  #keepAsSpare(thread: ChangesThread): void {
    const close = (): void => {
      this.#spares.delete(thread);
      thread.close();
    };
    if (this.#spares.size >= MAX_SPARES) close();
    else this.#spares.set(thread, setTimeout(close, SPARE_MS).unref());
  }
}

function logRecordingFailure(error: unknown): void {
  logFailure("A recording could not be brought up to date", error);
}

function hasTask({ sandboxes }: SessionThread): boolean {
  return [...sandboxes].some(({ purpose }) => purpose === "task");
}

function keyOf({ session, workspace }: Scope): string {
  return `${session?.id} ${workspace}`;
}

function backgroundWritersOf(state: SessionThread | undefined): BackgroundWriters {
  const running = [...(state?.sandboxes ?? [])].filter(({ purpose }) => purpose !== "commands");
  return { barrier: running.some(({ isScanned }) => !isScanned), scan: running.some(({ isScanned }) => isScanned) };
}
