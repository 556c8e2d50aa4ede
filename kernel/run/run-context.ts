// What a live Run has in memory and not in the log: its credentials, its stream to the gateway and its timers. A new
// kernel makes all of it again. One context serves a Run and its continuations.
import { EventEmitter, once } from "node:events";
import { currentModel } from "../../proto/domain/model-in-use.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Generate } from "../../proto/gen/qi/v1/gateway.ts";
import type { RunCredentials } from "../../proto/gen/qi/v1/kernel.ts";
import { type Preview, type Reply, type SessionRef, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { errorMessage, isDiskFull, logError } from "../../proto/rpc/errors.ts";
import { AwakeTimeout } from "../../proto/sys/awake-timer.ts";
import { required } from "../../proto/sys/errors.ts";
import { owningRequest } from "../core/continuation.ts";
import type { Input } from "../core/inputs.ts";
import type { RunState } from "../core/state.ts";
import { hasDoneItsWork } from "../core/stops.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session/session.ts";
import { CLIENT_GRACE_MS, Conversation } from "../step/conversation.ts";
import type { StepContext } from "../step/step-context.ts";
import type { ChildReport, ChildTasks } from "../tools/child-tasks.ts";
import { scopeOf } from "./scope.ts";
import { Spans } from "./spans.ts";

/** What the Run needs from its driver. */
interface RunOwner {
  peers: Peers;
  runChildren: RunChildren;
  showPreview(preview: Preview): void;
  submit(input: Input): void;
  /** No client is left to give the Run its credentials. */
  onOrphaned(): void;
  onDeadline(): void;
}

export type RunChildren = (
  parent: RunContext,
  action: string,
  tasks: ChildTasks,
  signal: AbortSignal,
) => Promise<ChildReport[]>;

export class RunContext implements StepContext {
  readonly peers: Peers;
  readonly session: Session;
  /** The settings as last amended. */
  settings: RunStarted;
  readonly conversation: Conversation;
  readonly spans: Spans | undefined;
  /** The parts of a summary that the model has written already, so that a retry does not pay for them again. */
  readonly summaries: Map<string, Reply> = new Map();
  /** By Action, how often the executor has died during that read. */
  readonly lostReads: Map<string, number> = new Map();
  readonly showPreview: RunOwner["showPreview"];
  /** Lets a kernel tool record events before its Action settles. */
  readonly submit: RunOwner["submit"];
  readonly runChildren: RunChildren;
  #credentials: RunCredentials | undefined;
  readonly #stopping = new AbortController();
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  readonly #deadlineTimer: AwakeTimeout | undefined;
  readonly #orphanTimer: AwakeTimeout | undefined;

  constructor(session: Session, settings: RunStarted, owner: RunOwner) {
    const { detach, otlpEndpoint } = settings.options ?? {};
    this.peers = owner.peers;
    this.session = session;
    this.settings = settings;
    this.showPreview = owner.showPreview;
    this.submit = owner.submit;
    this.runChildren = owner.runChildren;
    this.conversation = new Conversation(owner.peers, session);
    this.spans = otlpEndpoint ? new Spans(otlpEndpoint, session.ref.id) : undefined;
    if (settings.deadlineMs)
      this.#deadlineTimer = new AwakeTimeout(owner.onDeadline, Math.max(settings.deadlineMs - Date.now(), 0));
    if (detach) this.#loadStoredCredentials().catch(owner.onOrphaned);
    else this.#orphanTimer = new AwakeTimeout(owner.onOrphaned, CLIENT_GRACE_MS);
  }

  /** The Run needs a client, and none has claimed it since the kernel started. */
  get isOrphaned(): boolean {
    return this.#orphanTimer !== undefined && !this.#credentials;
  }

  /** It is aborted once the Run is to stop. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** The driver calls this after each commit. */
  update({ settings, stopping }: RunState): void {
    if (stopping) this.#stopping.abort();
    // A wait postpones a child's deadline.
    if (settings.options?.child) this.#deadlineTimer?.extend(settings.deadlineMs - this.settings.deadlineMs);
    this.settings = settings;
    this.#emitter.emit("change");
  }

  /** Waits until something is true of the Session. */
  async until(isTrue: () => boolean, signal: AbortSignal): Promise<void> {
    while (!isTrue()) await once(this.#emitter, "change", { signal });
  }

  setCredentials(credentials: RunCredentials): void {
    this.#orphanTimer?.clear();
    this.#credentials = credentials;
    this.#emitter.emit("change");
  }

  /** If no client comes back, the Run is stopped, and that aborts this wait. */
  async awaitCredentials(signal: AbortSignal): Promise<RunCredentials> {
    await this.until(() => this.#credentials !== undefined, signal);
    return required(this.#credentials, "credentials");
  }

  /** The gateway holds a backup's key under the Run's handle and the backup's number. */
  async currentModel(signal: AbortSignal): Promise<Generate> {
    const { handle } = await this.awaitCredentials(signal);
    const inUse = this.session.state.model;
    const { model, effort } = required(currentModel(inUse), "the model");
    const slot = inUse.backupNumber || inUse.options?.keySlot;
    return Generate.create({ handle: slot ? `${handle}/${slot}` : handle, model, effort });
  }

  /** The summarizer's key is numbered after the backups'. Without one, the model in use writes its own summaries. */
  async summaryModel(signal: AbortSignal): Promise<Generate> {
    const { summarizer, backups } = required(this.settings.options, "options");
    if (!summarizer) return { ...(await this.currentModel(signal)), prefersLowEffort: true };
    const { handle } = await this.awaitCredentials(signal);
    const { model, effort } = summarizer;
    return Generate.create({ handle: `${handle}/${backups.length + 1}`, model, effort, prefersLowEffort: true });
  }

  /** This rejects only for a full disk. Otherwise, if the executor cannot tell what changed, the diff says why. */
  async diffWorkspace(signal: AbortSignal): Promise<WorkspaceDiff> {
    const { history } = this.session;
    const request = (): Promise<WorkspaceDiff> =>
      this.peers.executor.diffWorkspace(this.scope(history.unacceptedRecordings({ withLive: false })), { signal });
    const diff = await retryWhileUnavailable(request, signal).catch((error: unknown) => {
      if (isDiskFull(error)) throw error;
      return WorkspaceDiff.create({ problem: errorMessage(error) });
    });
    return { ...diff, uncertain: diff.uncertain || history.hasUnknownChanges };
  }

  /** Only diffs, checks and deliveries need `unacceptedRecordings`. */
  scope(unacceptedRecordings?: string[]): Scope {
    return scopeOf(this.session, this.settings, this.#credentials, unacceptedRecordings);
  }

  /** A Run that has not ended will be carried on, so it keeps what was stored for it. */
  close({ hasEnded }: { hasEnded: boolean }): void {
    this.#orphanTimer?.clear();
    this.#deadlineTimer?.clear();
    this.conversation.close();
    this.#reportCompletion();
    releaseRun(this.peers, this.session.ref, hasEnded ? this.settings : undefined);
  }

  /**
   * Tells the executor that later baselines are to include this Run's changes to product code. If the message is lost,
   * they only start further back.
   */
  #reportCompletion(): void {
    const { settings, ended } = this.session.state.run ?? {};
    if (settings?.request !== this.settings.request || !ended || !hasDoneItsWork(ended)) return;
    const request = { scope: { ...this.scope(), environment: {} }, verified: ended.verified };
    retryWhileUnavailable(() => this.peers.executor.completeChanges(request)).catch((error: unknown) =>
      logError(error, { session: this.session.ref.id }),
    );
  }

  /** The executor keeps a detached Run's environment, and the gateway seals its key under the name of its request. */
  async #loadStoredCredentials(): Promise<void> {
    const session = this.session.ref;
    const { environment, withheld } = await retryWhileUnavailable(() =>
      this.peers.executor.getEnvironment({ session }),
    );
    this.setCredentials(
      this.#credentials ?? {
        handle: owningRequest(this.settings),
        environment,
        withheld,
        secrets: [],
        notify: undefined,
      },
    );
  }
}

/** Ends a Session's sandboxes. If `endedRun` was detached, this also deletes its stored key and environment. */
export function releaseRun({ executor, gateway }: Peers, session: SessionRef, endedRun: RunStarted | undefined): void {
  // An executor that cannot be reached has no sandboxes left.
  executor.release(session).catch(() => {});
  if (!endedRun?.options?.detach) return;
  const logFailure = (error: unknown): void => logError(error, { session: session.id });
  retryWhileUnavailable(() => gateway.drop({ handle: owningRequest(endedRun) })).catch(logFailure);
  retryWhileUnavailable(() => executor.keepEnvironment({ session })).catch(logFailure);
}
