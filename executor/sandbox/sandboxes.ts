// The entry point to sandboxing. It keeps one sandbox for each Session's commands, and opens separate ones for checks,
// background tasks, hooks and MCP servers. layout.ts defines a layout, which is what a sandbox shows and hides.

import { join } from "node:path";
import type { Writable } from "node:stream";
import { policyDigest } from "../../proto/domain/digests.ts";
import { hasMounts, showsView } from "../../proto/domain/sandboxes.ts";
import type { Scope, ViewReport } from "../../proto/gen/qi/v1/executor.ts";
import { Sandbox, type SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/sys/errors.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { projectDirectory, sessionTmp } from "../../proto/sys/paths.ts";
import { removeTree } from "../../proto/sys/remove.ts";
import { findProgram } from "../base/programs.ts";
import { ToolFailure } from "../base/results.ts";
import { tryLstat } from "../files/path-info.ts";
import { pathInSandbox } from "./backends/backend.ts";
import type { ChangeRecorder } from "./change-recorder.ts";
import { withoutLayer } from "./layer/layers.ts";
import { type Layout, type LayoutOptions, UNRESTRICTED_LAYOUT } from "./layout.ts";
import { LayoutBuilder } from "./layout-builder.ts";
import { MountMonitor } from "./mount-monitor.ts";
import type { PortForwarder } from "./network/port-forwarder.ts";
import { type NetworkShare, SharedNetworks } from "./network/shared-networks.ts";
import { Provisioner, type SandboxRequest } from "./provisioner.ts";
import type { Command } from "./resident-shell.ts";
import type { CommandOutcome, RunningSandbox } from "./running-sandbox.ts";
import type { ThrowawayView } from "./throwaway-copy.ts";
import { reportView } from "./view/report.ts";
import type { ViewAudience } from "./view/view.ts";

/**
 * Where a command runs.
 * - `session` is the Session's long-lived sandbox.
 * - `inspection` is a new sandbox for Qi's own reading of the repository. It shares nothing with the model's commands.
 * - A check gets a new sandbox with the same view as the Session's.
 */
export type Placement = "session" | "inspection" | CheckPlacement;

export interface CheckPlacement {
  /** With this, the check gets a throwaway view of the workspace, which the function may change first. */
  prepareView?(directory: string): Promise<void>;
  /** With this too, the view covers the rest of the repository. */
  repository?: ThrowawayView["repository"];
  /** Returns the shell statements to run before the command. */
  begin(tmp: IsolatedSandbox["tmp"]): string;
  /** Reads what the command has left, before the sandbox goes. `files` is where the executor sees its workspace. */
  end(files: string, tmp: string): Promise<void>;
}

export interface IsolationOptions {
  audience: ViewAudience;
  /** The directory that persists the sandbox's caches, or "project" to share the project's. By default none persist. */
  store?: string;
}

/** What is kept for a Session from one command to the next. */
interface SessionState {
  /** The Run segment and the policy that this state is valid for. */
  validFor: string;
  layoutBuilder: LayoutBuilder;
  /** The last command's sandbox. The next command reuses it if it has the same `configuration` and network holder. */
  idle?: { instance: RunningSandbox; configuration: string; holder?: RunningSandbox };
}

/** A sandbox with a terminal, for one task. */
export interface TaskSandbox {
  keyboard: Writable;
  monitor: MountMonitor;
  /** The forwarder is absent where ports are not forwarded. */
  forwarder?: PortForwarder;
  run(command: Command): Promise<CommandOutcome>;
  close(): Promise<void>;
}

/** A sandbox that no other command can reach. */
export interface IsolatedSandbox extends Pick<TaskSandbox, "run" | "close"> {
  /** The path of the sandbox's /tmp on the host, and inside the sandbox. */
  tmp: { outside: string; inside: string };
  /** Returns false if a protected file has been created, removed or replaced since the sandbox started. */
  isUpToDate(): Promise<boolean>;
}

/** How many times `withLayout` tries to start a sandbox. */
const MAX_START_ATTEMPTS = 5;

export class Sandboxes {
  readonly #home: string;
  /** Resolves once the commands of a crashed predecessor have stopped. */
  readonly #leftoversCleared: Promise<void>;
  readonly #sessions = new Map<string, SessionState>();
  readonly #passedProbes = new Set<string>();
  readonly #networks: SharedNetworks;
  readonly #provisioner: Provisioner;

  constructor(home: string, recorder: ChangeRecorder, leftoversCleared: Promise<void>) {
    this.#home = home;
    this.#networks = new SharedNetworks(home);
    this.#provisioner = new Provisioner(home, recorder);
    this.#leftoversCleared = leftoversCleared;
  }

  async run(scope: Scope, sandbox: Sandbox, where: Placement, command: Command): Promise<CommandOutcome> {
    try {
      await this.#leftoversCleared;
      const state = this.#stateOf(scope);
      const startMs = Date.now();
      const isThrowaway = typeof where === "object" && where.prepareView !== undefined;
      const showsHistory = where === "inspection";
      // A throwaway copy is writable whatever the grant, since its changes are discarded.
      const options = layoutOptionsOf(sandbox.kind, sandbox.writable || isThrowaway, showsHistory);
      return await withLayout(options, state.layoutBuilder, (layout) =>
        where === "session"
          ? this.#runInSession(scope, sandbox, state, layout, command)
          : this.#runInNew(scope, sandbox, where, layout, command),
      ).finally(() => {
        if (sandbox.kind === "host") this.#provisioner.layers.markStale();
        const couldWrite = sandbox.writable && !isThrowaway;
        state.layoutBuilder.masks.commandEnded(startMs, couldWrite ? command.line : undefined);
      });
    } catch (error) {
      this.#passedProbes.clear();
      throw toToolFailure(error);
    }
  }

  /** The task's sandbox has the Session's /tmp, cache and loopback, and is not released with the Run. */
  async openForTask(scope: Scope, sandbox: Sandbox): Promise<TaskSandbox> {
    let share: NetworkShare | undefined;
    try {
      await this.#leftoversCleared;
      const { layoutBuilder } = this.#stateOf(scope);
      // A holder is the sandbox that owns the Session's shared network. It runs a shell from the Run's PATH, so it gets
      // the same restrictions as any other.
      share = await this.#networks.hold(scope, sandbox, (forwarderDirectory) =>
        withLayout(layoutOptionsOf(sandbox.kind, false), layoutBuilder, (layout) =>
          this.#startInSession(scope, sandbox, { layout, forwarderDirectory, holdsNetwork: true }),
        ),
      );
      const { holder, forwarder, leave } = share ?? {};
      return await withLayout(layoutOptionsOf(sandbox.kind, sandbox.writable), layoutBuilder, async (layout) => {
        const monitor = new MountMonitor(layout, layoutBuilder, sandbox.kind);
        const instance = await this.#startInSession(scope, sandbox, {
          layout,
          holder,
          terminal: true,
          purpose: "task",
        });
        return {
          keyboard: required(instance.keyboard, "the keyboard"),
          monitor,
          forwarder,
          close: (): Promise<void> => instance.close().then(leave),
          run: (command): Promise<CommandOutcome> => instance.run(command, layout),
        };
      });
    } catch (error) {
      await share?.leave();
      throw toToolFailure(error);
    }
  }

  /** Opens a sandbox that no other command can reach, with a /tmp of its own. */
  async openIsolated(scope: Scope, sandbox: Sandbox, { audience, store }: IsolationOptions): Promise<IsolatedSandbox> {
    try {
      await this.#leftoversCleared;
      const layoutBuilder = new LayoutBuilder(this.#home, scope, audience);
      const options = layoutOptionsOf(sandbox.kind, sandbox.writable);
      return await withLayout(options, layoutBuilder, async (layout) => {
        const storage = store === "project" ? this.#projectStore(scope) : { store };
        const { instance, tmp } = await this.#provisioner.start(scope, sandbox, {
          layout,
          ...storage,
          purpose: "server",
        });
        return {
          tmp: { outside: tmp, inside: pathInSandbox(sandbox.kind, tmp, "/tmp") },
          run: (command): Promise<CommandOutcome> => instance.run(command, layout),
          isUpToDate: (): Promise<boolean> =>
            withLayout(options, layoutBuilder, async ({ stamp }) => stamp === layout.stamp),
          close: (): Promise<void> => instance.close(),
        };
      });
    } catch (error) {
      throw toToolFailure(error);
    }
  }

  /** Reports what the local sandbox would show. The overlays are test-mounted in a temporary directory. */
  async describeView(scope: Scope): Promise<ViewReport> {
    await this.#leftoversCleared;
    const layout = await new LayoutBuilder(this.#home, scope).build({ writable: false, local: true });
    const scratch = this.#provisioner.makeDirectory();
    const storage = { layer: join(scratch, "layer"), cache: join(scratch, "cache"), scratch, onCopy: false };
    const view = required(layout.view, "the view");
    const viewMounts = hasMounts(scope.sandbox)
      ? await this.#provisioner.layers.use(view, storage, scope)
      : { ...withoutLayer(view, storage), problem: "this sandbox has no mounts" };
    await viewMounts.release();
    void removeTree(scratch);
    return reportView(layout, viewMounts, scope.policy);
  }

  /** Returns the builder for the scope's segment of a Run. */
  layoutBuilder(scope: Scope): LayoutBuilder {
    return this.#stateOf(scope).layoutBuilder;
  }

  /**
   * Precomputes the layout for a Run's next command while that command is being authorized, committed and journaled.
   */
  prefetch({ session }: Scope): void {
    this.#sessions.get(session?.id ?? "")?.layoutBuilder.prefetch();
  }

  /**
   * Works like `probe`, but starts no sandbox if one has started with the same bubblewrap and policy, and none has
   * failed since. A workspace that no sandbox could protect is still refused.
   */
  async probeOnce(scope: Scope, kind: Sandbox["kind"]): Promise<void> {
    const { workspace, environment, policy } = scope;
    const bwrap = findProgram("bwrap", environment.PATH, workspace);
    const bwrapChangedMs = bwrap && tryLstat(bwrap)?.ctimeMs;
    const machine = sha256(JSON.stringify([kind, environment.PATH, policyDigest(policy), bwrapChangedMs]));
    const machineAndWorkspace = `${machine} ${workspace}`;
    if (this.#passedProbes.has(machineAndWorkspace)) return;
    if (!this.#passedProbes.has(machine)) await this.probe(scope, kind);
    else if (kind !== "host") await new LayoutBuilder(this.#home, scope).build({ writable: false, local: false });
    this.#passedProbes.add(machine).add(machineAndWorkspace);
  }

  /**
   * Starts a sandbox of this kind and runs `command` in it. Throws a Refusal that says why, if it does not work here.
   */
  async probe(scope: Scope, kind: Sandbox["kind"], command?: Command): Promise<void> {
    await withLayout(layoutOptionsOf(kind, false), new LayoutBuilder(this.#home, scope), async (layout) => {
      const { instance } = await this.#provisioner.start(scope, Sandbox.create({ kind }), { layout });
      try {
        if (command) await instance.run(command, UNRESTRICTED_LAYOUT);
      } finally {
        await instance.close();
      }
    });
  }

  /** Lets commands see a sensitive file that a file tool has made, since its content is the model's own. */
  leaveUnmasked(scope: Scope, path: string): void {
    this.#stateOf(scope).layoutBuilder.masks.leaveUnmasked(path);
  }

  async closeIdle({ id }: SessionRef): Promise<void> {
    const state = this.#sessions.get(id);
    const idle = state?.idle;
    if (state) state.idle = undefined;
    await idle?.instance.close();
  }

  async release({ id }: SessionRef): Promise<void> {
    const idle = this.#sessions.get(id)?.idle;
    this.#sessions.delete(id);
    await idle?.instance.close();
    await this.#provisioner.layers.release(id);
  }

  #stateOf(scope: Scope): SessionState {
    const session = required(scope.session, "session");
    const known = this.#sessions.get(session.id);
    const validFor = `${scope.segment} ${policyDigest(scope.policy)}`;
    if (known?.validFor === validFor) return known;
    const state = { validFor, layoutBuilder: new LayoutBuilder(this.#home, scope) };
    this.#sessions.set(session.id, state);
    void known?.idle?.instance.close();
    return state;
  }

  async #runInSession(
    scope: Scope,
    sandbox: Sandbox,
    state: SessionState,
    layout: Layout,
    command: Command,
  ): Promise<CommandOutcome> {
    const session = required(scope.session, "session");
    const configuration = JSON.stringify([sandbox, scope.environment, layout.stamp]);
    const { idle } = state;
    // The sandbox is checked out while the command runs. `finally` returns it, unless the state was replaced meanwhile.
    state.idle = undefined;
    const { holder, forwarder, leave } = this.#networks.join(scope, sandbox) ?? {};
    const isReusable = idle?.configuration === configuration && idle.holder === holder && idle.instance.alive;
    let instance = isReusable ? idle.instance : undefined;
    try {
      if (!instance) await idle?.instance.close();
      const ready = instance ?? (await this.#startInSession(scope, sandbox, { layout, holder }));
      instance = ready;
      const run = (): Promise<CommandOutcome> => ready.run(command, layout);
      return await (forwarder ? forwarder.pauseDuring(run) : run());
    } finally {
      if (instance && this.#sessions.get(session.id) === state) state.idle = { instance, configuration, holder };
      else await instance?.close();
      await leave?.();
    }
  }

  async #startInSession(scope: Scope, sandbox: Sandbox, request: SandboxRequest): Promise<RunningSandbox> {
    const tmp = sessionTmp(this.#home, required(scope.session, "session"));
    return (await this.#provisioner.start(scope, sandbox, { ...request, ...this.#projectStore(scope), tmp })).instance;
  }

  #projectStore(scope: Scope): Pick<SandboxRequest, "store" | "session"> {
    const { project, id } = required(scope.session, "session");
    return { store: projectDirectory(this.#home, project), session: id };
  }

  async #runInNew(
    scope: Scope,
    sandbox: Sandbox,
    where: Exclude<Placement, "session">,
    baseLayout: Layout,
    command: Command,
  ): Promise<CommandOutcome> {
    const check = where === "inspection" ? undefined : where;
    const prepareView = check?.prepareView;
    let files = scope.workspace;
    const prepare = async (directory: string): Promise<void> => {
      files = directory;
      await prepareView?.(directory);
    };
    const { instance, layout, tmp, removedSettings } = await this.#provisioner.start(scope, sandbox, {
      layout: baseLayout,
      throwaway: prepareView && { prepare, repository: check?.repository, signal: command.signal },
      ...(check && { ...this.#projectStore(scope), forCheck: true }),
    });
    try {
      const preamble = check?.begin({ outside: tmp, inside: pathInSandbox(sandbox.kind, tmp, "/tmp") }) ?? "";
      // A view of a subdirectory is a file system of its own, at whose edge git would stop looking for the repository.
      const variables = { ...(prepareView && { GIT_DISCOVERY_ACROSS_FILESYSTEM: "1" }), ...command.variables };
      const outcome = await instance.run({ ...command, variables, line: preamble + command.line }, layout);
      await check?.end(files, tmp);
      return { ...outcome, removedSettings };
    } finally {
      await instance.close();
    }
  }
}

/** Returns undefined for the host, which has no layout. */
function layoutOptionsOf(kind: Sandbox["kind"], writable: boolean, history = false): LayoutOptions | undefined {
  return kind === "host" ? undefined : { writable, local: showsView(kind), history };
}

/** Converts a Refusal to a failed tool call. The Refusal is kept as the cause, for callers that report to the user. */
function toToolFailure(error: unknown): unknown {
  if (!(error instanceof Refusal)) return error;
  return Object.assign(new ToolFailure("SANDBOX_UNAVAILABLE", error.message), { cause: error });
}

/**
 * Builds a layout and calls `use` with it. A sandbox fails to start if a file to be masked was deleted in between, so
 * this retries as long as the layout has changed.
 */
async function withLayout<T>(
  options: LayoutOptions | undefined,
  layoutBuilder: LayoutBuilder,
  use: (layout: Layout) => Promise<T>,
): Promise<T> {
  if (!options) return use(UNRESTRICTED_LAYOUT);
  let layout = await layoutBuilder.build(options);
  for (let tries = 1; ; tries += 1) {
    try {
      return await use(layout);
    } catch (error) {
      if (!(error instanceof Refusal) || tries >= MAX_START_ATTEMPTS) throw error;
      const { stamp } = layout;
      layout = await layoutBuilder.build(options);
      if (layout.stamp === stamp) throw error;
    }
  }
}
