import { join } from "node:path";
import { ContextCheckpointed, type Event } from "../proto/gen/qi/v1/events.ts";
import { SessionSummary } from "../proto/gen/qi/v1/kernel.ts";
import type { SessionRef } from "../proto/gen/qi/v1/types.ts";
import { required } from "../proto/runtime/errors.ts";
import { sessionDirectory } from "../proto/runtime/paths.ts";
import { Transcript } from "./context/transcript.ts";
import { apply } from "./core/apply.ts";
import { type Body, INITIAL, type State } from "./core/state.ts";
import { EventLog } from "./store/log.ts";

const MAX_TITLE_CHARS = 80;
/** What may stand ahead of a Run's start, in the same commit. */
const PREAMBLES: readonly (Body["$case"] | undefined)[] = ["sessionCreated", "contextCheckpointed"];
const OPENINGS: readonly (Body["$case"] | undefined)[] = [...PREAMBLES, "runStarted", "runResumed"];

/** A Session's log, and all that is folded from it. The folds move only after a commit. */
export class Session {
  readonly ref: SessionRef;
  readonly log: EventLog;
  readonly summary: SessionSummary;
  readonly transcript: Transcript = new Transcript();
  /** The hash of each file as the Session last read or wrote it. */
  readonly seen: Map<string, string> = new Map();
  /** The seq of the first event of each client request's Run. */
  readonly requests: Map<string, number> = new Map();
  checkpoint: ContextCheckpointed = ContextCheckpointed.create();
  state: State = INITIAL;
  seq = 0;
  /** The seq of the first event of the last Run's opening commit. */
  runSeq = 0;
  #previous: Body["$case"] | undefined;

  constructor(home: string, ref: SessionRef) {
    this.ref = ref;
    this.summary = SessionSummary.create({ id: ref.id });
    this.log = new EventLog(join(sessionDirectory(home, ref), "events.db"));
    try {
      for (let page = this.log.page(0); page.length > 0; page = this.log.page(this.seq)) {
        for (const event of page) {
          if (event.seq !== this.seq + 1) throw new Error(`event ${this.seq + 1} is missing`);
          this.state = apply(this.state, required(event.body, `the body of event ${event.seq}`));
          this.#project(event);
        }
      }
    } catch (error) {
      this.log.close();
      throw error;
    }
  }

  /** `state` is what the core made of `bodies`. */
  commit(bodies: readonly Body[], state: State): void {
    const timeMs = Date.now();
    const events = bodies.map((body, index) => ({ seq: this.seq + index + 1, timeMs, body }));
    this.log.append(events);
    this.state = state;
    for (const event of events) this.#project(event);
  }

  #project({ seq, timeMs, body }: Event): void {
    if (!body) return;
    const opens = OPENINGS.includes(body.$case) && !PREAMBLES.includes(this.#previous);
    if (opens) this.runSeq = seq;
    this.#previous = body.$case;
    this.seq = seq;
    this.summary.updatedAtMs = timeMs;
    this.transcript.add(body);
    switch (body.$case) {
      case "sessionCreated":
        this.summary.workspace = body.value.workspace;
        this.summary.createdAtMs = timeMs;
        return;
      case "contextCheckpointed":
        this.checkpoint = body.value;
        return;
      case "runStarted":
      case "runResumed":
        this.requests.set(body.value.request, this.runSeq);
        this.summary.title ||= titleOf(body.value.prompt);
        this.summary.status = "running";
        this.summary.reason = "no_reason";
        if (body.$case === "runStarted") this.summary.runs += 1;
        return;
      case "runEnded":
        this.summary.status = body.value.status;
        this.summary.reason = body.value.reason;
        return;
      case "actionSettled":
        for (const { path, hash } of body.value.result?.seen ?? []) this.seen.set(path, hash);
        return;
      default:
        return;
    }
  }
}

function titleOf(prompt: string): string {
  const words = prompt
    .slice(0, 10 * MAX_TITLE_CHARS)
    .trim()
    .replace(/\s+/g, " ");
  return [...words].slice(0, MAX_TITLE_CHARS).join("");
}
