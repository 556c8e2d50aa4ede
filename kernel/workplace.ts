import { setTimeout as sleep } from "node:timers/promises";
import type { RunStarted } from "../proto/gen/qi/v1/events.ts";
import type { Scope } from "../proto/gen/qi/v1/executor.ts";
import type { Generate } from "../proto/gen/qi/v1/gateway.ts";
import type { Supplies } from "../proto/gen/qi/v1/kernel.ts";
import { type Preview, type Reply, Survey } from "../proto/gen/qi/v1/types.ts";
import { explain, persist } from "../proto/runtime/connect.ts";
import { required } from "../proto/runtime/errors.ts";
import { CLIENT_GRACE_MS, Conversation, POLL_MS } from "./conversation.ts";
import type { Peers } from "./peers.ts";
import type { Session } from "./session.ts";
import { Spans } from "./spans.ts";

interface Listener {
  preview(preview: Preview): void;
  /** Nobody is left to supply the Run. */
  orphaned(): void;
  outOfTime(): void;
}

/** What a live Run has in memory and not in the log. A new kernel makes it again. */
export class Workplace {
  readonly peers: Peers;
  readonly session: Session;
  /** As last amended. */
  settings: RunStarted;
  readonly conversation: Conversation;
  readonly spans: Spans | undefined;
  readonly preview: Listener["preview"];
  /** By piece, the summaries that a compaction already has, for when it is tried again. */
  readonly summaries: Map<string, Reply> = new Map();
  #supplies: Supplies | undefined;
  readonly #deadline: NodeJS.Timeout | undefined;
  readonly #grace: NodeJS.Timeout | undefined;

  constructor(peers: Peers, session: Session, settings: RunStarted, { preview, orphaned, outOfTime }: Listener) {
    const { detach, otlpEndpoint } = settings.options ?? {};
    this.peers = peers;
    this.session = session;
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
    persist(() => peers.executor.fetch(session.ref)).then(({ environment }) => {
      this.#supplies ??= { handle: settings.request, environment, secrets: [] };
    }, orphaned);
  }

  /** No client has claimed the Run since the kernel started. */
  get unclaimed(): boolean {
    return this.#grace !== undefined && !this.#supplies;
  }

  supply(supplies: Supplies): void {
    clearTimeout(this.#grace);
    this.#supplies = supplies;
  }

  /** If no client comes back, the Run is stopped, which aborts this wait. */
  async supplied(signal: AbortSignal): Promise<Supplies> {
    while (!this.#supplies) await sleep(POLL_MS, undefined, { signal });
    return this.#supplies;
  }

  /** The model in hand, after that many switches. */
  async generating(switches: number, signal: AbortSignal): Promise<Generate> {
    const { handle } = await this.supplied(signal);
    const options = required(this.settings.options, "options");
    const { model, effort } = options.backups[switches - 1] ?? options;
    const slot = switches || options.keySlot;
    return { handle: slot ? `${handle}/${slot}` : handle, model, effort, forbidTools: false };
  }

  survey(signal: AbortSignal): Promise<Survey> {
    return persist(
      () => this.peers.executor.takeSurvey(this.scope(this.session.history.unaccepted(false)), { signal }),
      signal,
    ).catch((error) => Survey.create({ problem: explain(error) }));
  }

  /** `manifests` are for surveys and checks. */
  scope(manifests?: string[]): Scope {
    return scopeOf(this.session, this.settings, this.#supplies?.environment, manifests);
  }

  /** A Run that has not ended will be carried on, and keeps what was stored for it. */
  close(ended: boolean): void {
    const { executor, gateway } = this.peers;
    const session = this.session.ref;
    clearTimeout(this.#grace);
    clearTimeout(this.#deadline);
    this.conversation.close();
    // An executor that cannot be reached has no sandboxes left.
    executor.release(session).catch(() => {});
    if (!ended || !this.settings.options?.detach) return;
    void Promise.allSettled([
      persist(() => gateway.drop({ handle: this.settings.request })),
      persist(() => executor.keep({ session })),
    ]);
  }
}

export function scopeOf(
  session: Session,
  settings: RunStarted,
  environment: Scope["environment"] = {},
  manifests?: string[],
): Scope {
  const { request, checks, options, authority, errand, worktree } = settings;
  const origin = session.summary.workspace;
  return {
    session: session.ref,
    stretch: request,
    workspace: worktree || origin,
    origin,
    environment,
    checks,
    checkFiles: manifests && options?.checkFiles,
    manifests: manifests ?? [],
    left: manifests ? session.history.left : "",
    errand: errand !== undefined,
    policy: authority?.policy,
    secrets: session.secrets.known,
  };
}
