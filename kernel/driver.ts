import type { RunStopping } from "../proto/gen/qi/v1/events.ts";
import type { Supplies } from "../proto/gen/qi/v1/kernel.ts";
import { explain, persist } from "../proto/runtime/connect.ts";
import { log } from "../proto/runtime/log.ts";
import { recordSpan } from "../proto/runtime/trace.ts";
import { Conversation } from "./conversation.ts";
import type { Command } from "./core/commands.ts";
import { commitMayWait, decide, type Transition } from "./core/decide.ts";
import type { Input } from "./core/record.ts";
import { type Body, liveRun } from "./core/state.ts";
import { Feed } from "./feed.ts";
import type { Peers } from "./peers.ts";
import type { Session } from "./session.ts";
import { CLIENT_GRACE_MS, perform, traceOf, type Workplace } from "./work.ts";

export const ORPHANED: RunStopping = {
  status: "parked",
  reason: "credentials",
  message: "Qi was interrupted, and the client that held the Run's key and environment is gone.",
};

/** Runs one Session: decide, commit, and only then act. */
export class Driver {
  readonly session: Session;
  readonly feed: Feed;
  /** Set when the Session could not be stored. It is then left as a crash would leave it. */
  failure: Error | undefined;
  readonly #peers: Peers;
  readonly #onRest: () => void;
  readonly #underWay = new Map<string, AbortController>();
  readonly #begunAtMs = new Map<string, number>();
  #draft: Omit<Transition, "commands"> | undefined;
  #workplace: Workplace | undefined;
  #grace: NodeJS.Timeout | undefined;

  /** `onRest` is called when a Run ends, or cannot go on. */
  constructor(session: Session, peers: Peers, onRest: () => void) {
    this.session = session;
    this.feed = new Feed(session);
    this.#peers = peers;
    this.#onRest = onRest;
  }

  get busy(): boolean {
    return this.#workplace !== undefined;
  }

  /** A Run is live, and no client has claimed it since the kernel started. */
  get orphaned(): boolean {
    return this.busy && !this.#workplace?.supplies && !this.#workplace?.settings.options?.detach;
  }

  /** Throws if the core refuses the input, or if the log cannot be written. */
  submit(input: Input): void {
    if (this.failure) throw this.failure;
    const { state, commands, ...decided } = decide(this.#draft?.state ?? this.session.state, input);
    const events = [...(this.#draft?.events ?? []), ...decided.events];
    const waits = commitMayWait(input, commands);
    this.#draft = waits ? { state, events } : undefined;
    if (events.length > 0 && !waits) {
      try {
        this.session.commit(events, state);
      } catch (error) {
        throw this.#abandon(error);
      }
      this.feed.committed();
      if (this.#workplace?.settings.options?.otlpEndpoint) this.#trace(this.#workplace, events);
    }
    this.#steer(commands);
  }

  supply(supplies: Supplies): void {
    clearTimeout(this.#grace);
    if (this.#workplace) this.#workplace.supplies = supplies;
  }

  /** Like `submit`, for news that no caller waits on. A failure reaches people through the feed. */
  report(input: Input): void {
    try {
      this.submit(input);
    } catch (error) {
      this.#abandon(error);
    }
  }

  /** Makes the work under way match the work that is wanted. */
  #steer(commands: readonly Command[]): void {
    for (const [key, work] of this.#underWay) {
      if (commands.some((command) => command.key === key)) continue;
      this.#underWay.delete(key);
      work.abort();
    }
    if (commands.length === 0) this.#rest();
    for (const command of commands) if (!this.#underWay.has(command.key)) void this.#start(command);
  }

  async #start(command: Command): Promise<void> {
    const work = new AbortController();
    this.#underWay.set(command.key, work);
    if (command.kind === "authorize" && this.#workplace?.settings.options?.otlpEndpoint)
      this.#begunAtMs.set(command.action, Date.now());
    let input: Input;
    try {
      // A turn later, so that a new Run has its supplies.
      input = await Promise.resolve(this.#enter()).then((at) => perform(command, at, work.signal));
    } catch (error) {
      if (work.signal.aborted) return;
      // With an effect's fate out of reach, there is nothing true left to record.
      if (command.kind === "recover" || command.kind === "cancel") return void this.#abandon(error);
      input = { kind: "stop", how: { status: "failed", reason: "no_reason", message: explain(error) } };
    }
    if (work.signal.aborted) return;
    this.#underWay.delete(command.key);
    this.report(input);
  }

  #trace(at: Workplace, events: readonly Body[]): void {
    for (const { $case, value } of events) {
      if ($case !== "actionSettled") continue;
      const attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": value.tool,
        "gen_ai.tool.call.id": value.action,
        "gen_ai.conversation.id": at.session.ref.id,
        "qi.outcome": value.result?.outcome ?? "",
      };
      const startMs = this.#begunAtMs.get(value.action) ?? Date.now();
      this.#begunAtMs.delete(value.action);
      recordSpan(traceOf(at, value.action), {
        service: "kernel",
        name: `execute_tool ${value.tool}`,
        startMs,
        attributes,
        root: true,
      });
    }
  }

  #enter(): Workplace {
    if (this.#workplace) return this.#workplace;
    const { session, feed } = this;
    const settings = liveRun(session.state)?.settings;
    if (!settings) throw new Error("There is work, and no live Run.");
    const conversation = new Conversation(this.#peers.gateway, session);
    this.#workplace = {
      peers: this.#peers,
      session,
      settings,
      conversation,
      preview: (text): void => feed.preview(text),
    };
    const at = this.#workplace;
    const orphan = (): void => this.report({ kind: "stop", how: ORPHANED });
    if (!settings.options?.detach) this.#grace = setTimeout(orphan, CLIENT_GRACE_MS);
    else {
      // A detached Run's key is sealed under the name of its request.
      persist(() => this.#peers.executor.fetch(session.ref)).then(({ environment }) => {
        at.supplies ??= { handle: settings.request, environment };
      }, orphan);
    }
    return at;
  }

  #rest(): void {
    if (!this.#workplace) return;
    clearTimeout(this.#grace);
    this.#workplace.conversation.close();
    const { executor, gateway } = this.#peers;
    const { options, request } = this.#workplace.settings;
    const session = this.session.ref;
    // An executor that cannot be reached has no sandboxes left.
    executor.release(session).catch(() => {});
    if (options?.detach && !this.failure) {
      void Promise.allSettled([
        persist(() => gateway.drop({ handle: request })),
        persist(() => executor.keep({ session })),
      ]);
    }
    this.#workplace = undefined;
    this.#onRest();
  }

  #abandon(error: unknown): Error {
    if (this.failure) return this.failure;
    const { id } = this.session.ref;
    log("error", explain(error), { session: id, stack: error instanceof Error ? error.stack : undefined });
    this.failure = new Error(
      `Session ${id} cannot go on: ${explain(error)}. All that was recorded is kept. Mend the cause, then: qi resume ${id}`,
    );
    this.feed.fail(this.failure);
    this.#steer([]);
    return this.failure;
  }
}
