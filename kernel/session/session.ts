// One Session's log, and all that is folded from it. The folds change only after a commit.
import { join } from "node:path";
import { type EventBody, spendingOf } from "../../proto/domain/events.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import { ContextCheckpointed, type Event, type RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import { type SessionRef, Usage } from "../../proto/gen/qi/v1/types.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import { Ledger } from "../context/ledger.ts";
import { Reminders } from "../context/reminders.ts";
import { SeenFiles } from "../context/seen-files.ts";
import { StallDetector } from "../context/stalls.ts";
import { type Entry, Transcript } from "../context/transcript.ts";
import { Gauge } from "../context/window-gauge.ts";
import { apply } from "../core/apply.ts";
import { addCost, addUsage } from "../core/budgets.ts";
import { INITIAL, type State } from "../core/state.ts";
import type { MemoryOwner } from "../recall/memory-log.ts";
import { type CachedFold, readFold, writeFold } from "../store/fold-cache.ts";
import { EventLog } from "../store/log.ts";
import { SecretList } from "../store/secret-list.ts";
import { History } from "./history.ts";
import { Listing } from "./listing.ts";
import { isPreamble } from "./preamble.ts";

/** The fields that are instances of classes. The fold cache gives their data back without the class. */
const FOLDS = ["transcript", "gauge", "ledger", "stalls", "reminders", "seenFiles", "history", "listing"] as const;
const CACHE_EVERY_EVENTS = 2000;
/** The log is read in small pages, so that `catchUp` stops near its time. */
const FOLD_PAGE_BYTES = 64 * 1024;

/** The fold cache stores every field that is not `#private`, here and in the folds, so those hold only data. */
export class Session {
  readonly ref: SessionRef;
  readonly memoryOwner: MemoryOwner;
  readonly directory: string;
  readonly log: EventLog;
  readonly secrets: SecretList;
  /** The seq of the last event. */
  seq = 0;
  state: State = INITIAL;
  readonly history: History = new History();
  readonly listing: Listing = new Listing();

  // These make up the model's context. The checkpoint has the system text and the tools.
  checkpoint: ContextCheckpointed = ContextCheckpointed.create();
  transcript: Transcript = new Transcript();
  gauge: Gauge = new Gauge();
  ledger: Ledger = new Ledger();
  stalls: StallDetector = new StallDetector();
  reminders: Reminders = new Reminders();
  seenFiles: SeenFiles = new SeenFiles();

  /** By a client's request, the seq of the first event of the commit that started its Run. */
  readonly requests: Map<string, number> = new Map();
  /** The same seq for the model's last Run. */
  lastRunSeq = 0;
  /** The children of the live Run, or of the last one. */
  readonly children: Map<string, "started" | "ended"> = new Map();
  usage: Usage = Usage.create();
  costUsd: number | undefined = 0;
  /** If the event being folded starts a Run, this is the seq of that Run's first preamble, or else of the event itself. */
  private openingSeq = 0;
  private wasPreamble = false;
  readonly #cachePath: string;
  readonly #archived: boolean;
  #cachedSeq = 0;

  /** The Session is ready for use once `catchUp` has returned true. */
  constructor(home: string, directory: string, ref: SessionRef, archived: boolean) {
    this.ref = ref;
    this.memoryOwner = { home, ...ref };
    this.directory = directory;
    this.secrets = new SecretList(directory);
    this.log = new EventLog(join(directory, "events.db"));
    this.#cachePath = join(directory, "fold.cache");
    this.#archived = archived;
    this.#restore(readFold(this.#cachePath, this.log));
  }

  get summary(): SessionSummary {
    return this.listing.summary;
  }

  /** `state` is what the core made of `bodies`. */
  commit(bodies: readonly EventBody[], state: State): void {
    const timeMs = Date.now();
    const events = bodies.map((body, index) => ({ seq: this.seq + index + 1, timeMs, body }));
    failpoint("before events are committed", { session: this.ref.id, events });
    this.log.append(events);
    failpoint("after events are committed", { session: this.ref.id, events });
    this.state = state;
    for (const event of events) this.#fold(event, event.body);
    if (bodies.some(({ $case }) => $case === "runEnded")) this.#cache();
  }

  /** Folds the log's events until the clock of `performance` reaches `untilMs`. Returns whether it has folded them all. */
  catchUp(untilMs = Infinity): boolean {
    const readPage = (): Event[] => this.log.page(this.seq, FOLD_PAGE_BYTES);
    for (let page = readPage(); page.length > 0; page = readPage()) {
      for (const event of page) {
        if (event.seq !== this.seq + 1) throw new Error(`event ${this.seq + 1} is missing`);
        if (!event.body) throw new Error(`event ${event.seq} is damaged, or is from a newer Qi and needs an upgrade`);
        this.state = apply(this.state, event.body);
        this.#fold(event, event.body);
      }
      if (performance.now() >= untilMs) return false;
    }
    Object.assign(this.summary, this.ref, { archived: this.#archived });
    this.#cache();
    return true;
  }

  #cache(): void {
    if (this.seq - this.#cachedSeq < CACHE_EVERY_EVENTS) return;
    const { ref: _ref, secrets: _secrets, memoryOwner: _owner, directory: _directory, log, ...folds } = this;
    const { entries } = this.transcript;
    // The transcript also points to its last reply and the results after it, so those stay in one piece with it.
    const lastReply = entries.findLastIndex(({ message }) => message.role === "assistant");
    const split = Math.max(lastReply, 0);
    const fold = { ...folds, seq: this.seq, transcript: { ...this.transcript, entries: entries.slice(split) } };
    writeFold(this.#cachePath, log, { fold, items: entries.slice(0, split) });
    this.#cachedSeq = this.seq;
  }

  #restore(cached: CachedFold<Session, Entry> | undefined): void {
    if (!cached) return;
    const folds = FOLDS.map((name) => [name, Object.assign(this[name], cached.fold[name])]);
    Object.assign(this, cached.fold, Object.fromEntries(folds));
    this.transcript.entries = cached.items.concat(this.transcript.entries);
    this.#cachedSeq = this.seq;
  }

  #fold({ seq, timeMs }: Event, body: EventBody): void {
    if (!this.wasPreamble) this.openingSeq = seq;
    this.wasPreamble = isPreamble(body);
    this.seq = seq;
    this.#foldContext(body, seq);
    this.history.add(seq, body, this.openingSeq);
    const spending = spendingOf(body);
    if (spending) {
      this.usage = addUsage(this.usage, spending.usage);
      this.costUsd = addCost(this.costUsd, spending.costUsd);
    }
    this.listing.add({ body, timeMs, history: this.history, state: this.state, costUsd: this.costUsd });
    if (body.$case === "runStarted" || body.$case === "runResumed") this.#beginRun(body.value);
    else if (body.$case === "childStarted") this.children.set(body.value.child, "started");
    else if (body.$case === "childEnded") this.children.set(body.value.child, "ended");
    else if (body.$case === "contextCheckpointed") this.checkpoint = body.value;
    else if (body.$case === "contextRewound") this.#refoldContext(seq);
  }

  #beginRun(settings: RunStarted): void {
    this.requests.set(settings.request, this.openingSeq);
    if (isUserOperation(settings)) return;
    this.children.clear();
    const isLaterNode = asKind(settings, "workflow") && settings.continuation;
    if (!isLaterNode) this.lastRunSeq = this.openingSeq;
  }

  #foldContext(body: EventBody, seq: number): void {
    this.gauge.add(body, this.transcript);
    this.transcript.add(body, seq);
    this.ledger.add(body, seq);
    this.stalls.add(body);
    this.reminders.add(body);
    this.seenFiles.add(body);
    if (body.$case === "planReviewed" && body.value.verdict === "accepted") this.#clearConversation(seq);
  }

  /** After a rewind, the folds are made again from the events that are still part of the conversation. */
  #refoldContext(endSeq: number): void {
    this.gauge = new Gauge();
    this.stalls = new StallDetector();
    this.reminders = new Reminders();
    this.#clearConversation(0);
    for (const { seq, body } of this.log.read(0, endSeq))
      if (body && this.history.isInConversation(seq)) this.#foldContext(body, seq);
    this.#foldContext({ $case: "contextCheckpointed", value: this.checkpoint }, endSeq);
  }

  /** The model starts afresh. The log keeps everything, and `recall` still finds it. */
  #clearConversation(seq: number): void {
    this.transcript = new Transcript();
    this.ledger = new Ledger();
    this.seenFiles = new SeenFiles();
    this.transcript.add({ $case: "contextCheckpointed", value: this.checkpoint }, seq);
  }
}
