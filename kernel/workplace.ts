import { EventEmitter, once } from "node:events";
import type { RunStarted } from "../proto/gen/qi/v1/events.ts";
import type { Scope } from "../proto/gen/qi/v1/executor.ts";
import type { Generate } from "../proto/gen/qi/v1/gateway.ts";
import { Supplies } from "../proto/gen/qi/v1/kernel.ts";
import { type Preview, type Reply, type SessionRef, Survey } from "../proto/gen/qi/v1/types.ts";
import { explain, persist } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import { ownerOf } from "./control/sequel.ts";
import { CLIENT_GRACE_MS, Conversation } from "./conversation.ts";
import type { Input } from "./core/record.ts";
import type { RunState } from "./core/state.ts";
import type { Peers } from "./peers.ts";
import type { Session } from "./session.ts";
import type { Sessions } from "./sessions.ts";
import { Spans } from "./spans.ts";

interface Listener {
  preview(preview: Preview): void;
  /** Nobody is left to supply the Run. */
  orphaned(): void;
  outOfTime(): void;
  submit(input: Input): void;
}

/** What a live Run has in memory and not in the log. A new kernel makes it again. */
export class Workplace {
  readonly peers: Peers;
  readonly sessions: Sessions;
  readonly session: Session;
  /** As last amended. */
  settings: RunStarted;
  /** For what an Action has to record before it settles. */
  readonly submit: Listener["submit"];
  readonly conversation: Conversation;
  readonly spans: Spans | undefined;
  readonly preview: Listener["preview"];
  /** By piece, the summaries that a compaction already has, for when it is tried again. */
  readonly summaries: Map<string, Reply> = new Map();
  /** By read, how often the executor was lost under it. */
  readonly losses: Map<string, number> = new Map();
  #supplies: Supplies | undefined;
  readonly #stopping = new AbortController();
  readonly #news = new EventEmitter().setMaxListeners(0);
  readonly #deadline: NodeJS.Timeout | undefined;
  readonly #grace: NodeJS.Timeout | undefined;

  constructor(sessions: Sessions, session: Session, settings: RunStarted, listener: Listener) {
    const [{ peers }, { preview, orphaned, outOfTime, submit }] = [sessions, listener];
    const { detach, otlpEndpoint } = settings.options ?? {};
    this.peers = peers;
    this.sessions = sessions;
    this.session = session;
    this.submit = submit;
    this.settings = settings;
    this.preview = preview;
    this.conversation = new Conversation(peers, session);
    this.spans = otlpEndpoint ? new Spans(otlpEndpoint, session.ref.id) : undefined;
    this.#deadline = settings.deadlineMs
      ? setTimeout(outOfTime, Math.max(settings.deadlineMs - Date.now(), 0))
      : undefined;
    this.#grace = detach ? undefined : setTimeout(orphaned, CLIENT_GRACE_MS);
    if (!detach) return;
    // A detached Run's key is sealed under the name of its request.
    persist(() => peers.executor.getEnvironment({ session: session.ref })).then(({ environment, withheld }) => {
      this.supply(this.#supplies ?? { handle: ownerOf(settings), environment, withheld, secrets: [] });
    }, orphaned);
  }

  /** No client has claimed the Run since the kernel started. */
  get unclaimed(): boolean {
    return this.#grace !== undefined && !this.#supplies;
  }

  /** Aborted once the Run is to stop. */
  get stopping(): AbortSignal {
    return this.#stopping.signal;
  }

  /** Keeps up with the log. One workplace serves a Run and its sequels. */
  follow({ settings, stopping }: RunState): void {
    if (stopping) this.#stopping.abort();
    this.settings = settings;
    this.#news.emit("news");
  }

  /** Waits for something to hold of the Session. */
  async until(holds: () => boolean, signal: AbortSignal): Promise<void> {
    while (!holds()) await once(this.#news, "news", { signal });
  }

  supply(supplies: Supplies): void {
    clearTimeout(this.#grace);
    this.#supplies = supplies;
    this.#news.emit("news");
  }

  /** If no client comes back, the Run is stopped, which aborts this wait. */
  async supplied(signal: AbortSignal): Promise<Supplies> {
    await this.until(() => this.#supplies !== undefined, signal);
    return required(this.#supplies, "supplies");
  }

  /** The model in hand, after that many switches. */
  async generating(switches: number, signal: AbortSignal): Promise<Generate> {
    const { handle } = await this.supplied(signal);
    const options = required(this.settings.options, "options");
    const { model, effort } = options.backups[switches - 1] ?? options;
    const slot = switches || options.keySlot;
    return { handle: slot ? `${handle}/${slot}` : handle, model, effort, forbidTools: false };
  }

  async survey(signal: AbortSignal): Promise<Survey> {
    const { history } = this.session;
    const survey = await persist(
      () => this.peers.executor.takeSurvey(this.scope(history.unaccepted(false)), { signal }),
      signal,
    ).catch((error) => Survey.create({ problem: explain(error) }));
    return { ...survey, uncertain: survey.uncertain || history.uncertain };
  }

  /** `manifests` are for surveys and checks. */
  scope(manifests?: string[]): Scope {
    return scopeOf(this.session, this.settings, this.#supplies, manifests);
  }

  /** A Run that has not ended will be carried on, and keeps what was stored for it. */
  close(ended: boolean): void {
    clearTimeout(this.#grace);
    clearTimeout(this.#deadline);
    this.conversation.close();
    vacate(this.peers, this.session.ref, ended ? this.settings : undefined);
  }
}

/** Ends a Session's sandboxes, and deletes what was stored for a detached Run that has ended. */
export function vacate({ executor, gateway }: Peers, session: SessionRef, ended: RunStarted | undefined): void {
  // An executor that cannot be reached has no sandboxes left.
  executor.release(session).catch(() => {});
  if (!ended?.options?.detach) return;
  void Promise.allSettled([
    persist(() => gateway.drop({ handle: ownerOf(ended) })),
    persist(() => executor.keepEnvironment({ session })),
  ]);
}

export function scopeOf(
  session: Session,
  settings: RunStarted,
  { environment, withheld }: Supplies = Supplies.create(),
  manifests?: string[],
): Scope {
  const { request, checks, options, authority, worktree, errand, prompt } = settings;
  const { workspace: origin, watcher, runs } = session.summary;
  // A watcher's own command is its condition, which the user wrote. It runs in a Session with no other Run.
  const isWatchers = watcher !== "" && errand !== undefined && runs === 0;
  const condition = isWatchers ? [prompt.slice("!".length)] : [];
  return {
    session: session.ref,
    stretch: request,
    workspace: worktree || origin,
    origin,
    environment,
    checks,
    checkFiles: manifests && options?.checkFiles,
    manifests: manifests ?? [],
    source: "",
    skills: Object.fromEntries((options?.extensions?.skills ?? []).map(({ name, directory }) => [name, directory])),
    servers: options?.extensions?.servers ?? [],
    errand: false,
    policy: authority?.policy,
    secrets: session.secrets.known,
    withheld,
    sandbox: authority?.sandbox ?? "no_kind",
    userCommands: [...(options?.verify ?? []), ...condition],
    home: "",
    run: settings.run,
    byUser: errand !== undefined,
    undoBudgetBytes: (options ?? session.history.settings?.options)?.undoBudgetBytes ?? 0,
    unrecorded: isWatchers,
  };
}
