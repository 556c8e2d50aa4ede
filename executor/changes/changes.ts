// What Runs change in their workspaces, as the rest of the executor deals with it. The work is done on a thread for
// each Session, which lasts as long as its Run, its tasks or a request needs it.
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
import { messageOf } from "../../proto/sys/errors.ts";
import { changesDirectory } from "../../proto/sys/paths.ts";
import { findProgram } from "../base/programs.ts";
import { resultOf, ToolFailure } from "../base/results.ts";
import { look, resolved } from "../files/places.ts";
import type { Spawner } from "./barrier/spawner.ts";
import { labelOf } from "./label.ts";
import type { Background, FileOperation, Operations, Subject } from "./operations.ts";
import { readMarkers } from "./store/markers.ts";
import { Store } from "./store/store.ts";
import { Versions } from "./store/versions.ts";
import { type Answer, ChangesThread, type Observer } from "./thread.ts";
import { type SharedDirectory, sharedIn } from "./worktree/shared.ts";

/** A sandbox's hold on its Session's recording. */
export interface Attachment {
  /** Absent where the sandbox's changes are found by scanning. */
  spawner?: Spawner;
  /** Call it once nothing in the sandbox runs any more. */
  release(): Promise<void>;
}

/** What a sandbox is for. A task outlives its Run, and a server runs between the Run's effects. */
export type Purpose = "commands" | "server" | "task";

/** One Session's work in one workspace. */
interface Tenancy {
  key: string;
  session: string;
  thread: ChangesThread;
  /** The Run, the sandboxes and the requests that need the thread. */
  users: Set<unknown>;
  sandboxes: Set<{ purpose: Purpose; isScanned: boolean }>;
  /** How many are under way. */
  effects: number;
  /** The stretch that is being recorded, and the last that was the model's. */
  current?: Scope;
  lastOfModel?: Scope;
}

const RUN = Symbol("the live Run");
const SET_USER_ID = 0o4000;
/** Threads that no Session has are kept this long, since starting one takes as long as several Steps. */
const SPARE_MS = 30_000;
const MAX_SPARES = 2;

export class Changes {
  readonly #home: string;
  readonly #tenancies = new Map<string, Tenancy>();
  readonly #spares = new Map<ChangesThread, NodeJS.Timeout>();
  /** No recording begins until those of an executor that died have been ended. */
  readonly #recovered: Promise<unknown>;
  #store: Store | undefined;
  #hasToldOfScanning = false;

  /** A dead executor's command may still be writing, so its recording is ended only after `leftoversCleared`. */
  constructor(home: string, leftoversCleared: Promise<void>) {
    this.#home = home;
    const isNeeded = readMarkers(changesDirectory(home)).length > 0;
    this.#recovered = isNeeded
      ? leftoversCleared.then(() => this.#onSpare("recover", [])).catch((error) => log("error", messageOf(error)))
      : Promise.resolve();
  }

  versions(scope: Scope): Versions {
    return new Versions(() => {
      this.#store ??= new Store(this.#home);
      return this.#store;
    }, scope);
  }

  /** Starts a thread for an effect that is about to be granted. */
  prefetch(scope: Scope, startsPrograms: boolean): void {
    if (this.#tenancies.has(keyOf(scope))) return;
    const [spare = new ChangesThread(this.#home)] = this.#spares.keys();
    if (startsPrograms && scope.sandbox === "local") void spare.spawner();
    if (!this.#spares.has(spare)) this.#putAside(spare);
  }

  /** Makes ready to record an effect, which may take long. Throws a Feedback if its originals cannot be kept. */
  async prepare(scope: Scope, programs: SandboxKind | undefined, observer?: Observer): Promise<void> {
    const tenancy = await this.#enter(scope, RUN);
    try {
      const scans = programs !== undefined && !(await this.#spawnerFor(tenancy, scope, programs));
      // A scan cannot see into an overlay, and would take the copying for the command's work.
      if (scans) await this.unshare(scope, sharedIn(scope));
      if (scans || tenancy.current?.segment !== scope.segment) await this.#switch(tenancy, scope, scans, observer);
    } catch (error) {
      if (error instanceof ToolFailure) throw error;
      throw new ToolFailure("NOT_RECORDED", `Nothing ran, because Qi could not have undone it: ${messageOf(error)}.`);
    }
  }

  /** Runs an effect, and records its changes before its result goes out. `programs` is the kind of sandbox in which it starts any. */
  async record(scope: Scope, programs: SandboxKind | undefined, act: () => Promise<Result>): Promise<Result> {
    const effect = Symbol("an effect");
    const tenancy = await this.#enter(scope, effect);
    tenancy.effects += 1;
    try {
      if (tenancy.current?.segment !== scope.segment) await this.prepare(scope, programs);
      const result = await act();
      const notes = await tenancy.thread
        .call("settle", [backgroundOf(tenancy)])
        .catch((error) => [
          `[Qi could not finish its record of this, so an undo may be incomplete: ${messageOf(error)}]`,
        ]);
      return notes.length > 0 ? { ...result, output: [result.output, ...notes].filter(Boolean).join("\n") } : result;
    } catch (error) {
      return resultOf(error);
    } finally {
      tenancy.effects -= 1;
      await this.#leave(tenancy, effect);
    }
  }

  /** For a file tool, just before it acts. Throws a Feedback if the original cannot be kept. */
  async before(scope: Scope, operation: FileOperation): Promise<void> {
    await this.call(scope, "before", [operation]).catch((error) => {
      throw new ToolFailure(
        "NOT_RECORDED",
        `Nothing was changed, because Qi could not have undone it: ${resultOf(error).output}.`,
      );
    });
  }

  /** For a sandbox that can write the workspace, and is about to start. */
  async attach(scope: Scope, kind: SandboxKind, purpose: Purpose): Promise<Attachment> {
    const sandbox = { purpose, isScanned: true };
    const tenancy = await this.#enter(scope, sandbox);
    const spawner = await this.#spawnerFor(tenancy, scope, kind);
    sandbox.isScanned = !spawner;
    tenancy.sandboxes.add(sandbox);
    const release = async (): Promise<void> => {
      // An effect that is under way settles at its own end.
      const hasToSettle = tenancy.sandboxes.delete(sandbox) && purpose !== "commands" && tenancy.effects === 0;
      if (hasToSettle)
        await tenancy.thread.call("settle", [backgroundOf(tenancy)]).catch((error) => log("error", messageOf(error)));
      await this.#leave(tenancy, sandbox);
    };
    return { spawner, release };
  }

  /** Copies directories that the scope's worktree has shared until now. */
  async unshare(scope: Scope, directories: readonly SharedDirectory[]): Promise<void> {
    if (directories.length > 0) await this.call(scope, "unshare", [scope, directories.map(({ path }) => path)]);
  }

  /** Says where the shared directories are mounted. That holds until the Session's Run and its tasks have ended. */
  async redirect(scope: Scope, places: [path: string, mounted: string][]): Promise<void> {
    await this.#tenancies.get(keyOf(scope))?.thread.call("redirect", [places]);
  }

  async workspaceDiff(scope: Scope): Promise<WorkspaceDiff> {
    const tenancy = this.#tenancies.get(keyOf(scope));
    const hasBegun = tenancy?.current?.segment === scope.segment;
    const goesOn = hasBegun && hasTask(tenancy);
    return this.call(scope, "workspaceDiff", [scope, backgroundOf(tenancy), goesOn]).catch((error) =>
      WorkspaceDiff.create({ problem: messageOf(error), manifest: hasBegun ? labelOf(scope).id : "" }),
    );
  }

  compare(scope: Scope, subject: Subject, wantsDiff: boolean): Promise<Comparison> {
    const tenancy = this.#tenancies.get(keyOf(scope));
    return this.call(scope, "compare", [
      scope,
      subject,
      wantsDiff,
      tenancy?.effects ? undefined : backgroundOf(tenancy),
    ]);
  }

  async call<Name extends keyof Operations>(
    scope: Scope,
    name: Name,
    args: Parameters<Operations[Name]>,
    observer?: Observer,
  ): Answer<Name> {
    const request = Symbol(name);
    const tenancy = await this.#enter(scope, request);
    try {
      return await tenancy.thread.call(name, args, observer);
    } finally {
      await this.#leave(tenancy, request);
    }
  }

  /** For work on the store as a whole. A home that has no store yet needs none. */
  async maintain<Name extends "share" | "forget" | "prune">(
    name: Name,
    args: Parameters<Operations[Name]>,
  ): Promise<void> {
    await this.#recovered;
    if (existsSync(changesDirectory(this.#home))) await this.#onSpare(name, args);
  }

  /** For the end of a Run. What its tasks write from here on counts as the work of the model's last Run. */
  async release({ id }: SessionRef): Promise<void> {
    for (const tenancy of [...this.#tenancies.values()].filter(({ session }) => session === id)) {
      const { current, lastOfModel, effects } = tenancy;
      if (hasTask(tenancy) && lastOfModel && current?.byUser && effects === 0)
        await this.#switch(tenancy, lastOfModel, false).catch((error) => log("error", messageOf(error)));
      await this.#leave(tenancy, RUN);
    }
  }

  async #switch(tenancy: Tenancy, scope: Scope, scans: boolean, observer?: Observer): Promise<void> {
    tenancy.current = undefined;
    await tenancy.thread.call("begin", [scope, scans], observer);
    tenancy.current = scope;
    if (!scope.byUser) tenancy.lastOfModel = scope;
  }

  /** The filter would keep a bubblewrap that is installed setuid from starting. */
  async #spawnerFor(
    { thread }: Tenancy,
    { environment, origin }: Scope,
    kind: SandboxKind,
  ): Promise<Spawner | undefined> {
    if (kind !== "local") return undefined;
    const bwrap = findProgram("bwrap", environment.PATH, origin);
    const isSetUserId = (look(resolved(bwrap ?? "/") ?? "/")?.mode ?? 0) & SET_USER_ID;
    const spawner = isSetUserId ? "bubblewrap is installed setuid" : await thread.spawner();
    if (typeof spawner !== "string") return spawner;
    if (!this.#hasToldOfScanning)
      log("info", `Changes are found by scanning, since there is no write barrier: ${spawner}.`);
    this.#hasToldOfScanning = true;
    return undefined;
  }

  async #enter(scope: Scope, user: unknown): Promise<Tenancy> {
    await this.#recovered;
    const key = keyOf(scope);
    let tenancy = this.#tenancies.get(key);
    if (!tenancy?.thread.isAlive) {
      tenancy = {
        key,
        session: scope.session?.id ?? "",
        thread: this.#takeSpare(),
        users: new Set(),
        sandboxes: new Set(),
        effects: 0,
      };
      this.#tenancies.set(key, tenancy);
    }
    tenancy.users.add(user);
    return tenancy;
  }

  /** The tenancy ends only after its recording has, so that two threads never write the same one. */
  async #leave(tenancy: Tenancy, user: unknown): Promise<void> {
    if (!tenancy.users.delete(user) || tenancy.users.size > 0) return;
    tenancy.current = undefined;
    await tenancy.thread.call("end", []).catch((error) => log("error", messageOf(error)));
    if (tenancy.users.size > 0 || this.#tenancies.get(tenancy.key) !== tenancy) return;
    this.#tenancies.delete(tenancy.key);
    this.#putAside(tenancy.thread);
  }

  async #onSpare<Name extends keyof Operations>(name: Name, args: Parameters<Operations[Name]>): Promise<void> {
    const thread = this.#takeSpare();
    await thread.call(name, args).finally(() => this.#putAside(thread));
  }

  #takeSpare(): ChangesThread {
    for (const [thread, timer] of this.#spares) {
      clearTimeout(timer);
      this.#spares.delete(thread);
      if (thread.isAlive) return thread;
    }
    return new ChangesThread(this.#home);
  }

  #putAside(thread: ChangesThread): void {
    const close = (): void => {
      this.#spares.delete(thread);
      thread.close();
    };
    if (this.#spares.size >= MAX_SPARES) close();
    else this.#spares.set(thread, setTimeout(close, SPARE_MS).unref());
  }
}

function hasTask({ sandboxes }: Tenancy): boolean {
  return [...sandboxes].some(({ purpose }) => purpose === "task");
}

function keyOf({ session, workspace }: Scope): string {
  return `${session?.id} ${workspace}`;
}

function backgroundOf(tenancy: Tenancy | undefined): Background {
  const running = [...(tenancy?.sandboxes ?? [])].filter(({ purpose }) => purpose !== "commands");
  return { barrier: running.some(({ isScanned }) => !isScanned), scan: running.some(({ isScanned }) => isScanned) };
}
