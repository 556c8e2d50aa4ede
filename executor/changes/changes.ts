// The executor's entry point for recording and undo. The work is done by `Operations`, on one worker thread per
// Session. To "settle" there is to write the changes so far to the recording. The thread is reference-counted: the
// Session holds it while a Run, a sandbox or a request uses it.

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
import { isNoSpaceError, isProgrammingError, messageOf, rethrowIfBug } from "../../proto/sys/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import { changesDirectory } from "../../proto/sys/paths.ts";
import { logFailure, logIfBug } from "../base/bugs.ts";
import { resultOfError } from "../base/error-result.ts";
import { findProgram } from "../base/programs.ts";
import { ToolFailure } from "../base/results.ts";
import { stripRoot, tryLstat, tryRealpath } from "../files/path-info.ts";
import type { ChangeRecorder, RecorderAttachment, SandboxPurpose } from "../sandbox/change-recorder.ts";
import type { Confinement } from "../sandbox/landlock/confinement.ts";
import { listSharedIn, type SharedDirectory } from "../sandbox/shared-dependencies.ts";
import type { BarrierSpawner } from "./barrier/spawner.ts";
import type { TracedGit } from "./git-trace.ts";
import type { FileOperation, Operations, UndoSubject, WantedComparison } from "./operations.ts";
import type { BackgroundWriters } from "./record/live-recording.ts";
import { recordingIdentityOf } from "./recording-identity.ts";
import { readMarkers } from "./store/live-markers.ts";
import { Standings } from "./store/standings.ts";
import { Store } from "./store/store.ts";
import { Versions } from "./store/versions.ts";
import { ChangesThread, type OperationResult, type ProgressObserver } from "./thread.ts";

/** The thread of one Session in one workspace, and what is using it. */
interface SessionThread {
  key: string;
  session: string;
  thread: ChangesThread;
  /** One token for each Run, sandbox or request that is using the thread. */
  users: Set<unknown>;
  /** `isScanned` means that the sandbox has no write barrier, so its changes are found by scanning the workspace. */
  sandboxes: Set<{ purpose: SandboxPurpose; isScanned: boolean }>;
  /** The number of effects in progress. */
  effects: number;
  /** The latest effect runs without the write barrier. */
  isEffectScanned?: boolean;
  /** The Run segment that is being recorded. */
  current?: Scope;
  /** The last segment that belonged to the model, as opposed to a user operation such as a shell command or an undo. */
  lastModelScope?: Scope;
}

const LIVE_RUN = Symbol("the live Run");
const SET_USER_ID = 0o4000;
/** An idle ("spare") thread is pooled for this long, because starting one takes as long as several Steps. */
const SPARE_IDLE_MS = 30_000;
const MAX_SPARES = 2;

export class Changes implements ChangeRecorder {
  readonly #home: string;
  readonly #sessions = new Map<string, SessionThread>();
  readonly #spares = new Map<ChangesThread, NodeJS.Timeout>();
  /** Resolves once a crashed executor's recordings have been finalised. New recordings wait for it. */
  readonly #recovered: Promise<unknown>;
  #store: Store | undefined;
  #hasLoggedScanning = false;

  /** A crashed executor's commands may still be writing, so recovery waits until `leftoversCleared` resolves. */
  constructor(home: string, leftoversCleared: Promise<void>) {
    this.#home = home;
    this.#recovered = Promise.resolve();
    if (readMarkers(changesDirectory(home)).length === 0) return;
    this.#recovered = leftoversCleared.then(() => this.#callOnSpare("recover", [])).catch(logRecordingFailure);
  }

  versions(scope: Scope): Versions {
    return new Versions(this.#home, () => this.#openStore(), scope);
  }

  /** Makes a completed Run's changes to product code part of later baselines. */
  async complete(scope: Scope, isVerified: boolean): Promise<void> {
    if (!existsSync(changesDirectory(this.#home))) return;
    const store = this.#openStore();
    await store.awaitExclusively(() => new Standings(store).complete(scope, isVerified));
  }

  /** Says which files a command that is about to run edits by hand. `paths` are as `listEditedPaths` gives them. */
  async noteEdits(scope: Scope, paths: readonly string[]): Promise<void> {
    const inside = paths.map((path) => stripRoot(path, scope.origin)).filter((path) => !/^[/~]/.test(path));
    if (inside.length > 0) await this.#sessions.get(keyOf(scope))?.thread.call("noteEdits", [inside]);
  }

  /** Whether the effect under way has no write barrier, so that a scan finds its changes. */
  isEffectScanned(scope: Scope): boolean {
    return this.#sessions.get(keyOf(scope))?.isEffectScanned ?? false;
  }

  /** Lists the files that git has tried to change during the effect under way, whose command has ended. */
  listGitAttempts(scope: Scope, traced: TracedGit | undefined): Promise<string[]> {
    const background = backgroundWritersOf(this.#sessions.get(keyOf(scope)));
    return this.call(scope, "listGitAttempts", [background, traced]);
  }

  /** Takes back what git has changed during the effect under way. Returns the names of whatever stood in the way. */
  takeBackGitChanges(scope: Scope): Promise<string[]> {
    const background = backgroundWritersOf(this.#sessions.get(keyOf(scope)));
    return this.call(scope, "takeBackGitChanges", [background, this.isEffectScanned(scope)]);
  }

  /** Whether a background task or an MCP server of the Session's may be changing its files. */
  hasBackgroundWriter(scope: Scope): boolean {
    const { barrier, scan } = backgroundWritersOf(this.#sessions.get(keyOf(scope)));
    return barrier || scan;
  }

  /** Warms up a thread for an effect that is about to be granted. */
  prefetch(scope: Scope, startsPrograms: boolean): void {
    if (this.#sessions.has(keyOf(scope))) return;
    const [existing] = this.#spares.keys();
    const spare = existing ?? new ChangesThread(this.#home);
    if (startsPrograms && scope.sandbox === "local") void spare.spawner();
    if (!this.#spares.has(spare)) this.#keepAsSpare(spare);
  }

  /** Prepares to record an effect, which can be slow. Throws a ToolFailure if the files cannot be backed up. */
  async prepare(scope: Scope, programSandbox: SandboxKind | undefined, observer?: ProgressObserver): Promise<void> {
    const state = await this.#acquire(scope, LIVE_RUN);
    try {
      const scans =
        programSandbox !== undefined && isScanned(programSandbox, await this.#spawnerFor(state, scope, programSandbox));
      state.isEffectScanned = scans;
      // A scan cannot see into an overlay, and Landlock has none, so shared dependencies are copied into the worktree
      // first. Copying them later would count as the command's change.
      if (scans || programSandbox === "landlock") await this.copyInShared(scope, listSharedIn(scope));
      if (scans || state.current?.segment !== scope.segment) await this.#beginSegment(state, scope, scans, observer);
    } catch (error) {
      if (error instanceof ToolFailure || isProgrammingError(error)) throw error;
      throw new ToolFailure("NOT_RECORDED", `Nothing ran, because Qi could not have undone it: ${messageOf(error)}.`);
    }
  }

  /**
   * Runs an effect, and records its changes before returning its result. `programSandbox` is the kind of sandbox in
   * which the effect starts programs, if it starts any.
   */
  async record(scope: Scope, programSandbox: SandboxKind | undefined, act: () => Promise<Result>): Promise<Result> {
    const effect = Symbol("an effect");
    const state = await this.#acquire(scope, effect);
    state.effects += 1;
    try {
      if (state.current?.segment !== scope.segment) await this.prepare(scope, programSandbox);
      const result = await act();
      const notes = await state.thread.call("settle", [backgroundWritersOf(state)]).catch((error) => {
        // The effect has already happened, so its result is returned even after a bug.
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

  /** A file tool calls this just before it changes a file. Throws a ToolFailure if the file cannot be backed up. */
  async recordBefore(scope: Scope, operation: FileOperation): Promise<void> {
    await this.call(scope, "before", [operation]).catch((error) => {
      rethrowIfBug(error);
      throw new ToolFailure(
        "NOT_RECORDED",
        `Nothing was changed, because Qi could not have undone it: ${messageOf(error)}.`,
      );
    });
    failpoint("after a file tool's backup");
  }

  /** Registers a new sandbox, and returns the spawner that starts it behind the write barrier, if there is one. */
  async attach(scope: Scope, kind: SandboxKind, purpose: SandboxPurpose): Promise<RecorderAttachment> {
    const sandbox = { purpose, isScanned: true };
    const state = await this.#acquire(scope, sandbox);
    const spawner = await this.#spawnerFor(state, scope, kind);
    sandbox.isScanned = isScanned(kind, spawner);
    const isRecorded = purpose !== "unrecorded";
    if (isRecorded) state.sandboxes.add(sandbox);
    const release = async (): Promise<void> => {
      // If an effect is in progress, the changes are flushed when it ends.
      const wasAttached = state.sandboxes.delete(sandbox);
      const hasToSettle = wasAttached && purpose !== "commands" && state.effects === 0;
      if (hasToSettle) await state.thread.call("settle", [backgroundWritersOf(state)]).catch(logRecordingFailure);
      await this.#releaseUser(state, sandbox);
    };
    const supervise = (confinement: Confinement): Promise<number> =>
      state.thread.call("supervise", [confinement, isRecorded]);
    return { spawner, release, supervise };
  }

  /** Replaces a worktree's shared dependency directories (overlays on the user's own) with private copies. */
  async copyInShared(scope: Scope, directories: readonly SharedDirectory[]): Promise<void> {
    if (directories.length > 0) await this.call(scope, "copyInShared", [scope, directories.map(({ path }) => path)]);
  }

  /** Tells the recorder where the overlays of shared directories are mounted, so that it reads their files there. */
  async setSharedMounts(scope: Scope, mounts: [path: string, mounted: string][]): Promise<void> {
    await this.#sessions.get(keyOf(scope))?.thread.call("setSharedMounts", [mounts]);
  }

  /** This rejects only for a full disk. Otherwise, if the changes cannot be listed, the diff says why. */
  async diffWorkspace(scope: Scope): Promise<WorkspaceDiff> {
    const state = this.#sessions.get(keyOf(scope));
    const hasBegun = state?.current?.segment === scope.segment;
    const mayGrow = hasBegun && hasTask(state);
    try {
      return await this.call(scope, "workspaceDiff", [scope, mayGrow, writersBetweenEffects(state)]);
    } catch (error) {
      if (isNoSpaceError(error)) throw error;
      logIfBug(error);
      return WorkspaceDiff.create({
        problem: messageOf(error),
        manifest: hasBegun ? recordingIdentityOf(scope).id : "",
      });
    }
  }

  compare(scope: Scope, subject: UndoSubject, wanted: WantedComparison): Promise<Comparison> {
    const state = this.#sessions.get(keyOf(scope));
    return this.call(scope, "compare", [scope, subject, wanted, writersBetweenEffects(state)]);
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

  /** Runs a store-wide maintenance operation. It does nothing if the store has not been created yet. */
  async maintain<Name extends "share" | "forget" | "prune">(
    name: Name,
    args: Parameters<Operations[Name]>,
  ): Promise<void> {
    await this.#recovered;
    if (existsSync(changesDirectory(this.#home))) await this.#callOnSpare(name, args);
  }

  /** Call this when a Run ends. Later writes by background tasks are attributed to the model's last Run. */
  async release({ id }: SessionRef): Promise<void> {
    for (const state of [...this.#sessions.values()].filter(({ session }) => session === id)) {
      const { current, lastModelScope, effects } = state;
      if (hasTask(state) && lastModelScope && current?.byUser && effects === 0) {
        await this.#beginSegment(state, lastModelScope, false).catch(logRecordingFailure);
      }
      await this.#releaseUser(state, LIVE_RUN);
    }
  }

  #openStore(): Store {
    this.#store ??= new Store(this.#home);
    return this.#store;
  }

  async #beginSegment(state: SessionThread, scope: Scope, scans: boolean, observer?: ProgressObserver): Promise<void> {
    state.current = undefined;
    await state.thread.call("begin", [scope, scans], observer);
    state.current = scope;
    if (!scope.byUser) state.lastModelScope = scope;
  }

  /**
   * Returns undefined if the write barrier is unavailable. A setuid bubblewrap cannot start under its seccomp filter.
   */
  async #spawnerFor(
    { thread }: SessionThread,
    { environment, origin }: Scope,
    kind: SandboxKind,
  ): Promise<BarrierSpawner | undefined> {
    if (kind !== "local") return undefined;
    const bwrap = findProgram("bwrap", environment.PATH, origin);
    const isSetuid = (tryLstat(tryRealpath(bwrap ?? "/") ?? "/")?.mode ?? 0) & SET_USER_ID;
    const spawner = isSetuid ? "bubblewrap is installed setuid" : await thread.spawner();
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
   * Drops one reference. The last one closes the recording, and only then returns the thread to the pool, so that two
   * threads never write the same recording.
   */
  async #releaseUser(state: SessionThread, user: unknown): Promise<void> {
    if (!state.users.delete(user) || state.users.size > 0) return;
    state.current = undefined;
    await state.thread.call("end", []).catch(logRecordingFailure);
    // Another user may have acquired the thread during the await.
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
    else this.#spares.set(thread, setTimeout(close, SPARE_IDLE_MS).unref());
  }
}

function logRecordingFailure(error: unknown): void {
  logFailure("A recording could not be brought up to date", error);
}

/** A Landlock sandbox always has the write barrier, through its supervisor. */
function isScanned(kind: SandboxKind, spawner: BarrierSpawner | undefined): boolean {
  return kind !== "landlock" && !spawner;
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

/** Returns undefined while an effect is in progress, since only its end may finalise its changes. */
function writersBetweenEffects(state: SessionThread | undefined): BackgroundWriters | undefined {
  return state?.effects ? undefined : backgroundWritersOf(state);
}
