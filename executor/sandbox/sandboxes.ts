import { join } from "node:path";
import type { Writable } from "node:stream";
import { policyDigest } from "../../proto/domain/digests.ts";
import type { Scope, ViewReport } from "../../proto/gen/qi/v1/executor.ts";
import { Sandbox, type SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { projectDirectory, sessionTmp } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { findProgram } from "../base/programs.ts";
import { ToolFailure } from "../base/results.ts";
import type { Changes } from "../changes/changes.ts";
import { look } from "../files/places.ts";
import type { Forwarder } from "./forwarder.ts";
import type { Instance, Outcome } from "./instance.ts";
import { type Launch, Launcher } from "./launcher.ts";
import { type Layout, LayoutBuilder, type LayoutTerms, OPEN } from "./layout.ts";
import { Loopbacks, type Share } from "./loopbacks.ts";
import { MountMonitor } from "./mount-monitor.ts";
import { knownAs } from "./port.ts";
import type { Command } from "./runner.ts";
import { reportView } from "./view/report.ts";
import type { Audience } from "./view/view.ts";

/**
 * Where a command runs. `session` is the Session's long-lived sandbox. `check` is a new one with the same view, and
 * given a function it is over a throwaway view of the workspace that the function may change first. `inspection` is
 * a new one for Qi's own reading of the repository, which shares nothing with the model's commands.
 */
export type Placement = "session" | "check" | "inspection" | ((copy: string) => Promise<void>);

/** What a sandbox that stands apart is for. */
export interface ApartTerms {
  audience: Audience;
  /** The directory that keeps its cache and its layer, or "project" for the project's. Without it, it has neither. */
  store?: string;
}

/** What is kept for a Session from one command to the next. */
interface Kept {
  /** The stretch and the policy that it is for. */
  purpose: string;
  surveyor: LayoutBuilder;
  idle?: { instance: Instance; made: string; holder?: Instance };
}

/** A sandbox with a terminal, for one task. */
export interface TaskSandbox {
  keyboard: Writable;
  walls: MountMonitor;
  /** Absent where its ports are not forwarded. */
  forwarder?: Forwarder;
  run(command: Command): Promise<Outcome>;
  close(): Promise<void>;
}

export interface Apart extends Pick<TaskSandbox, "run" | "close"> {
  tmp: { outside: string; inside: string };
  /** It still covers all that a new one would. */
  fits(): Promise<boolean>;
}

const MAX_STARTS = 5;

export class Sandboxes {
  readonly #home: string;
  readonly #cleared: Promise<void>;
  readonly #kept = new Map<string, Kept>();
  readonly #passed = new Set<string>();
  readonly #loopbacks: Loopbacks;
  readonly #launcher: Launcher;

  constructor(home: string, changes: Changes, leftoversCleared: Promise<void>) {
    this.#home = home;
    this.#loopbacks = new Loopbacks(home);
    this.#launcher = new Launcher(home, changes);
    this.#cleared = leftoversCleared;
  }

  async run(scope: Scope, sandbox: Sandbox, where: Placement, command: Command): Promise<Outcome> {
    try {
      await this.#cleared;
      const kept = this.#keep(scope);
      const startMs = Date.now();
      const terms = termsOf(sandbox.kind, sandbox.writable || typeof where === "function", where === "inspection");
      return await withLayout(terms, kept.surveyor, (layout) =>
        where === "session"
          ? this.#inSession(scope, sandbox, kept, layout, command)
          : this.#inNew(scope, sandbox, where, layout, command),
      ).finally(() => {
        if (sandbox.kind === "host") this.#launcher.layers.markStale();
        const couldWrite = sandbox.writable && typeof where === "string";
        kept.surveyor.covers.commandEnded(startMs, couldWrite ? command.line : undefined);
      });
    } catch (error) {
      this.#passed.clear();
      throw asFeedback(error);
    }
  }

  /** It has the Session's /tmp, cache and loopback, and is not released with the Run. */
  async openForTask(scope: Scope, sandbox: Sandbox): Promise<TaskSandbox> {
    let share: Share | undefined;
    try {
      await this.#cleared;
      const { surveyor } = this.#keep(scope);
      // A holder's trial starts a shell from the Run's PATH, so it is closed off like any other sandbox.
      share = await this.#loopbacks.hold(scope, sandbox, (inlet) =>
        withLayout(termsOf(sandbox.kind, false), surveyor, (layout) =>
          this.#startInSession(scope, sandbox, { layout, inlet, holds: true }),
        ),
      );
      const { holder, forwarder, leave } = share ?? {};
      return await withLayout(termsOf(sandbox.kind, sandbox.writable), surveyor, async (layout) => {
        const walls = new MountMonitor(layout, surveyor, sandbox.kind);
        const instance = await this.#startInSession(scope, sandbox, {
          layout,
          holder,
          terminal: true,
          purpose: "task",
        });
        return {
          keyboard: required(instance.keyboard, "the keyboard"),
          walls,
          forwarder,
          close: (): Promise<void> => instance.close().then(leave),
          run: (command): Promise<Outcome> => instance.run(command, layout),
        };
      });
    } catch (error) {
      await share?.leave();
      throw asFeedback(error);
    }
  }

  /** One that no other command can reach, with a /tmp of its own. */
  async openApart(scope: Scope, sandbox: Sandbox, { audience, store }: ApartTerms): Promise<Apart> {
    try {
      await this.#cleared;
      const surveyor = new LayoutBuilder(this.#home, scope, audience);
      const terms = termsOf(sandbox.kind, sandbox.writable);
      return await withLayout(terms, surveyor, async (layout) => {
        const storage = store === "project" ? this.#projectStore(scope) : { store };
        const { instance, tmp } = await this.#launcher.start(scope, sandbox, { layout, ...storage, purpose: "server" });
        return {
          tmp: { outside: tmp, inside: knownAs(sandbox.kind, tmp, "/tmp") },
          run: (command): Promise<Outcome> => instance.run(command, layout),
          fits: (): Promise<boolean> => withLayout(terms, surveyor, async ({ stamp }) => stamp === layout.stamp),
          close: (): Promise<void> => instance.close(),
        };
      });
    } catch (error) {
      throw asFeedback(error);
    }
  }

  /** What the local sandbox would show. Its overlays are tried on a throwaway layer. */
  async describeView(scope: Scope): Promise<ViewReport> {
    await this.#cleared;
    const layout = await new LayoutBuilder(this.#home, scope).layout({ writable: false, local: true });
    const own = this.#launcher.makeDirectory();
    const storage = { layer: join(own, "layer"), cache: join(own, "cache"), own, onCopy: false };
    const viewMounts = await this.#launcher.layers.use(required(layout.view, "the view"), storage, scope);
    await viewMounts.release();
    void removeTree(own);
    return reportView(layout, viewMounts, scope.policy);
  }

  /** What lays out the sandboxes of the scope's stretch. */
  surveyor(scope: Scope): LayoutBuilder {
    return this.#keep(scope).surveyor;
  }

  /** Works out the layout of a Run's next command while that is decided, committed and journaled. */
  foresee({ session }: Scope): void {
    this.#kept.get(session?.id ?? "")?.surveyor.foresee();
  }

  /** Like `probe`, and at once if that has passed for this scope with the same bubblewrap, and no sandbox has failed since. */
  async probeOnce(scope: Scope, kind: Sandbox["kind"]): Promise<void> {
    const { workspace, environment, policy } = scope;
    const bwrap = findProgram("bwrap", environment.PATH, workspace);
    const tried = sha256(
      JSON.stringify([kind, workspace, environment.PATH, policyDigest(policy), bwrap && look(bwrap)?.ctimeMs]),
    );
    if (!this.#passed.has(tried)) await this.probe(scope, kind);
    this.#passed.add(tried);
  }

  /** Throws a Refusal that says how to get a sandbox, if this kind does not work here. Runs `command` in one that does. */
  async probe(scope: Scope, kind: Sandbox["kind"], command?: Command): Promise<void> {
    await withLayout(termsOf(kind, false), new LayoutBuilder(this.#home, scope), async (layout) => {
      const { instance } = await this.#launcher.start(scope, Sandbox.create({ kind }), { layout });
      await Promise.resolve(command && instance.run(command, OPEN)).finally(() => instance.close());
    });
  }

  /** A file tool has made a sensitive file. Its content is the model's own, so commands may see it. */
  adopt(scope: Scope, path: string): void {
    this.#keep(scope).surveyor.covers.adopt(path);
  }

  async release({ id }: SessionRef): Promise<void> {
    const idle = this.#kept.get(id)?.idle;
    this.#kept.delete(id);
    await idle?.instance.close();
    await this.#launcher.layers.release(id);
  }

  #keep(scope: Scope): Kept {
    const session = required(scope.session, "session");
    const known = this.#kept.get(session.id);
    const purpose = `${scope.segment} ${policyDigest(scope.policy)}`;
    if (known?.purpose === purpose) return known;
    const kept = { purpose, surveyor: new LayoutBuilder(this.#home, scope) };
    this.#kept.set(session.id, kept);
    void known?.idle?.instance.close();
    return kept;
  }

  async #inSession(scope: Scope, sandbox: Sandbox, kept: Kept, layout: Layout, command: Command): Promise<Outcome> {
    const session = required(scope.session, "session");
    const made = JSON.stringify([sandbox, scope.environment, layout.stamp]);
    const { idle } = kept;
    kept.idle = undefined;
    const { holder, forwarder, leave } = this.#loopbacks.join(scope, sandbox) ?? {};
    let instance = idle?.made === made && idle.holder === holder && idle.instance.alive ? idle.instance : undefined;
    try {
      if (!instance) await idle?.instance.close();
      const ready = instance ?? (await this.#startInSession(scope, sandbox, { layout, holder }));
      instance = ready;
      const run = (): Promise<Outcome> => ready.run(command, layout);
      return await (forwarder ? forwarder.during(run) : run());
    } finally {
      if (instance && this.#kept.get(session.id) === kept) kept.idle = { instance, made, holder };
      else await instance?.close();
      await leave?.();
    }
  }

  async #startInSession(scope: Scope, sandbox: Sandbox, launch: Launch): Promise<Instance> {
    const tmp = sessionTmp(this.#home, required(scope.session, "session"));
    return (await this.#launcher.start(scope, sandbox, { ...launch, ...this.#projectStore(scope), tmp })).instance;
  }

  #projectStore(scope: Scope): Pick<Launch, "store" | "session"> {
    const { project, id } = required(scope.session, "session");
    return { store: projectDirectory(this.#home, project), session: id };
  }

  async #inNew(
    scope: Scope,
    sandbox: Sandbox,
    where: Exclude<Placement, "session">,
    plain: Layout,
    command: Command,
  ): Promise<Outcome> {
    const throwaway = typeof where === "function" ? { prepare: where, signal: command.signal } : undefined;
    const purpose = where === "inspection" ? {} : { ...this.#projectStore(scope), forCheck: true };
    const { instance, layout, removedSettings } = await this.#launcher.start(scope, sandbox, {
      layout: plain,
      throwaway,
      ...purpose,
    });
    const outcome = await instance.run(command, layout).finally(() => instance.close());
    return { ...outcome, removedSettings };
  }
}

/** Returns undefined for the host, which has no layout. */
function termsOf(kind: Sandbox["kind"], writable: boolean, history = false): LayoutTerms | undefined {
  return kind === "host" ? undefined : { writable, local: kind === "local", history };
}

function asFeedback(error: unknown): unknown {
  return error instanceof Refusal ? new ToolFailure("SANDBOX_UNAVAILABLE", error.message) : error;
}

/** A sandbox does not start if something that it was to cover has just gone, so then it is laid out again. */
async function withLayout<T>(
  terms: LayoutTerms | undefined,
  surveyor: LayoutBuilder,
  use: (layout: Layout) => Promise<T>,
): Promise<T> {
  if (!terms) return use(OPEN);
  for (let [layout, tries] = [await surveyor.layout(terms), 1]; ; tries += 1) {
    try {
      return await use(layout);
    } catch (error) {
      if (!(error instanceof Refusal) || tries >= MAX_STARTS) throw error;
      const { stamp } = layout;
      layout = await surveyor.layout(terms);
      if (layout.stamp === stamp) throw error;
    }
  }
}
