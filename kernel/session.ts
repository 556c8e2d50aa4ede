import { join } from "node:path";
import { ContextCheckpointed, type ContextRewound, type Event } from "../proto/gen/qi/v1/events.ts";
import { SessionSummary } from "../proto/gen/qi/v1/kernel.ts";
import { type SessionRef, Usage } from "../proto/gen/qi/v1/types.ts";
import { paidFor } from "../proto/runtime/events.ts";
import { Freshness } from "./context/freshness.ts";
import { Gauge } from "./context/gauge.ts";
import { Ledger } from "./context/ledger.ts";
import { Progress } from "./context/progress.ts";
import { Reminders } from "./context/reminders.ts";
import { Transcript } from "./context/transcript.ts";
import { goalOf, isOpen } from "./control/goal.ts";
import { History } from "./control/history.ts";
import { addCost, addUsage, apply } from "./core/apply.ts";
import { type Body, INITIAL, type State } from "./core/state.ts";
import { isPreamble } from "./preamble.ts";
import type { Place } from "./recall/book.ts";
import { readFold, writeFold } from "./store/fold-cache.ts";
import { EventLog } from "./store/log.ts";
import { SecretList } from "./store/secret-list.ts";

const MAX_TITLE_CHARS = 80;
const FOLDS = ["transcript", "gauge", "ledger", "progress", "reminders", "freshness", "history"] as const;
const CACHE_EVERY_EVENTS = 2000;

/** A Session's log, and all that is folded from it. The folds move only after a commit. */
export class Session {
  readonly ref: SessionRef;
  readonly place: Place;
  readonly directory: string;
  readonly log: EventLog;
  readonly secrets: SecretList;
  readonly summary: SessionSummary;
  transcript: Transcript = new Transcript();
  gauge: Gauge = new Gauge();
  ledger: Ledger = new Ledger();
  progress: Progress = new Progress();
  reminders: Reminders = new Reminders();
  freshness: Freshness = new Freshness();
  readonly history: History = new History();
  /** The seq of the first event of each client request's Run. */
  readonly requests: Map<string, number> = new Map();
  /** Those of the live Run, or of the last one. */
  readonly children: Map<string, "started" | "ended"> = new Map();
  checkpoint: ContextCheckpointed = ContextCheckpointed.create();
  state: State = INITIAL;
  seq = 0;
  usage: Usage = Usage.create();
  costUsd: number | undefined = 0;
  /** The seq of the first event of the opening commit of the model's last Run. */
  runSeq = 0;
  private openingSeq = 0;
  /** Until then, a person's own command stands in for the title. */
  private titled = false;
  /** How the model's last Run ended. An errand does not change what the Session is listed as. */
  private ending: Pick<SessionSummary, "status" | "reason"> | undefined;
  /** The last event was a preamble. */
  private opening = false;
  readonly #cachePath: string;
  #cachedSeq = 0;

  constructor(home: string, directory: string, ref: SessionRef, archived: boolean) {
    this.ref = ref;
    this.place = { home, ...ref };
    this.directory = directory;
    this.summary = SessionSummary.create({ ...ref, archived });
    this.secrets = new SecretList(directory);
    this.log = new EventLog(join(directory, "events.db"));
    this.#cachePath = join(directory, "fold.cache");
    try {
      this.#restore(readFold<Session>(this.#cachePath, this.log));
      for (let page = this.log.page(this.seq); page.length > 0; page = this.log.page(this.seq)) {
        for (const event of page) {
          if (event.seq !== this.seq + 1) throw new Error(`event ${this.seq + 1} is missing`);
          if (!event.body) throw new Error(`event ${event.seq} is damaged, or is from a newer Qi and needs an upgrade`);
          this.state = apply(this.state, event.body);
          this.#project(event);
        }
      }
    } catch (error) {
      this.log.close();
      throw error;
    }
    this.#cache();
  }

  /** `state` is what the core made of `bodies`. */
  commit(bodies: readonly Body[], state: State): void {
    const timeMs = Date.now();
    const events = bodies.map((body, index) => ({ seq: this.seq + index + 1, timeMs, body }));
    this.log.append(events);
    this.state = state;
    for (const event of events) this.#project(event);
    if (bodies.some(({ $case }) => $case === "runEnded")) this.#cache();
  }

  /** The cache takes every field that is not `#private`, here and in the folds, so those hold only data. */
  #cache(): void {
    if (this.seq - this.#cachedSeq < CACHE_EVERY_EVENTS) return;
    const { ref: _, secrets: __, place: ___, directory: ____, log, ...fold } = this;
    writeFold(this.#cachePath, log, { ...fold, seq: this.seq });
    this.#cachedSeq = this.seq;
  }

  #restore(fold: Session | undefined): void {
    if (!fold) return;
    const folds = FOLDS.map((name) => [name, Object.assign(this[name], fold[name])]);
    const summary = { ...fold.summary, ...this.ref, archived: this.summary.archived };
    Object.assign(this, fold, Object.fromEntries(folds), { summary });
    this.#cachedSeq = this.seq;
  }

  #project({ seq, timeMs, body }: Event): void {
    if (!body) return;
    if (!this.opening) this.openingSeq = seq;
    this.opening = isPreamble(body);
    this.seq = seq;
    this.summary.updatedAtMs = timeMs;
    this.#foldContext(body, seq);
    this.history.add(seq, body, this.openingSeq);
    this.summary.worktree = this.history.worktree;
    this.summary.goal = goalOf(body) ?? this.summary.goal;
    const paid = paidFor(body);
    if (paid) [this.usage, this.costUsd] = [addUsage(this.usage, paid.usage), addCost(this.costUsd, paid.costUsd)];
    switch (body.$case) {
      case "sessionCreated":
        Object.assign(this.summary, body.value, { createdAtMs: timeMs, status: "completed" });
        return;
      case "sessionForked":
        Object.assign(this.summary, { parent: "", watcher: "", goal: undefined });
        return;
      case "planReviewed":
        if (body.value.verdict === "rejected") this.#settle();
        return;
      case "contextRewound":
        this.#refoldContext(seq);
        this.summary.goal = body.value.goal;
        this.#endAsBefore(body.value);
        return;
      case "goalStopped":
        if (body.value.status === "cancelled" && this.history.stretches.at(-1)?.settings.pursuit) this.#settle();
        return;
      case "childStarted":
      case "childEnded":
        this.children.set(body.value.child, body.$case === "childEnded" ? "ended" : "started");
        return;
      case "sessionRenamed":
        [this.summary.title, this.titled] = [body.value.title, true];
        return;
      case "contextCheckpointed":
        this.checkpoint = body.value;
        return;
      case "runStarted":
      case "runResumed":
        this.requests.set(body.value.request, this.openingSeq);
        Object.assign(this.summary, { status: "running", reason: "no_reason" });
        if (!this.titled && (!body.value.errand || body.value.errand.preface))
          this.summary.title = titleOf(body.value.prompt);
        if (body.value.errand) return;
        this.children.clear();
        if (!body.value.course || !body.value.carried) this.runSeq = this.openingSeq;
        this.ending = undefined;
        this.titled = true;
        if (body.$case === "runStarted") this.summary.runs += 1;
        return;
      case "runEnded":
        this.ending ??= { status: body.value.status, reason: body.value.reason };
        Object.assign(this.summary, this.ending);
        return;
      default:
        return;
    }
  }

  #foldContext(body: Body, seq: number): void {
    this.gauge.add(body, this.transcript);
    this.transcript.add(body, seq);
    this.ledger.add(body, seq);
    this.progress.add(body);
    this.reminders.add(body);
    this.freshness.add(body);
    if (body.$case === "planReviewed" && body.value.verdict === "accepted") this.#forget(seq);
  }

  /** After a rewind, the folds are made again from the events that are still part of the conversation. */
  #refoldContext(endSeq: number): void {
    this.gauge = new Gauge();
    this.progress = new Progress();
    this.reminders = new Reminders();
    this.#forget(0);
    for (const { seq, body } of this.eventsUpTo(endSeq))
      if (body && this.history.isInConversation(seq)) this.#foldContext(body, seq);
    this.#foldContext({ $case: "contextCheckpointed", value: this.checkpoint }, endSeq);
  }

  /** A Run that was rewound waits for nobody. Of the earlier ones, only a plan's review and a goal can go on. */
  #endAsBefore({ beforeRun, plan, goal }: ContextRewound): void {
    const { status = "completed", reason = "no_reason" } = this.history.lastOfModel?.ended ?? {};
    this.ending = { status, reason };
    if (beforeRun && !plan && !isOpen(goal)) this.#settle();
  }

  *eventsUpTo(endSeq: number): Generator<Event> {
    for (let seq = 0; seq < endSeq; ) {
      const page = this.log.page(seq).slice(0, endSeq - seq);
      yield* page;
      seq += page.length || endSeq;
    }
  }

  /** The model starts afresh. The log keeps everything, and `recall` still finds it. */
  #forget(seq: number): void {
    [this.transcript, this.ledger, this.freshness] = [new Transcript(), new Ledger(), new Freshness()];
    this.transcript.add({ $case: "contextCheckpointed", value: this.checkpoint }, seq);
  }

  /** What it parked for has been called off, so it is not listed as waiting. */
  #settle(): void {
    if (this.ending?.status !== "parked") return;
    this.ending = { status: "cancelled", reason: "no_reason" };
    Object.assign(this.summary, this.ending);
  }
}

export function titleOf(prompt: string): string {
  const words = prompt
    .slice(0, 10 * MAX_TITLE_CHARS)
    .trim()
    .replace(/\s+/g, " ");
  return [...words].slice(0, MAX_TITLE_CHARS).join("");
}
