// One Session's events in the page: the latest first, so that it opens at once, and then those before them.
import { useEffect, useMemo, useReducer } from "react";
import type { Event } from "../../../../proto/gen/qi/v1/events.ts";
import type { Preview } from "../../../../proto/gen/qi/v1/types.ts";
import type { Entry } from "../../../view/entries.ts";
import { eventFrom } from "../../../view/json.ts";
import { Timeline } from "../../../view/timeline.ts";
import type { SessionPageData } from "../page-data.ts";
import { get, listen, prefetch } from "./api.ts";

const FIRST_EVENTS = 300;
const DRAWN_MS = 200;
/** Past these, earlier ones are loaded when they are asked for. */
export const MORE_EVENTS = 20_000;

/** The kinds of entry that the page draws. */
const DRAWN_KINDS: readonly Entry["kind"][] = [
  "prompt",
  "images",
  "step",
  "answer",
  "thinking",
  "action",
  "child",
  "goal",
  "ending",
  "changes",
  "notice",
  "problem",
];

/** `key` orders them too. */
export interface TimelineItem {
  key: number;
  seq: number;
  entry: Entry;
}

export class SessionLog {
  events: Event[] = [];
  timeline: Timeline;
  items: TimelineItem[] = [];
  loading = true;
  error: Error | undefined;
  readonly id: string;
  #signal = AbortSignal.abort();
  #changed = (): void => {};

  constructor(id: string) {
    this.id = id;
    this.timeline = new Timeline(id);
  }

  /** Every event before this many is missing. */
  get skipped(): number {
    return (this.events[0]?.seq ?? 1) - 1;
  }

  get #seq(): number {
    return this.events.at(-1)?.seq ?? 0;
  }

  async open(seq: number, signal: AbortSignal, changed: () => void): Promise<void> {
    this.#signal = signal;
    this.#changed = changed;
    await this.#load(Math.max(seq - FIRST_EVENTS, 0), seq);
    void listen(
      () => `/qi/sessions/${this.id}/events?after=${this.#seq}`,
      (batch) => this.#hear(batch),
      signal,
    );
    // The earlier ones would compete with drawing these.
    await new Promise((resolve) => setTimeout(resolve, DRAWN_MS));
    await this.reach(this.skipped - MORE_EVENTS);
  }

  /** Loads all that follows that event. */
  async reach(after: number): Promise<void> {
    if (!this.loading && this.skipped > Math.max(after, 0)) await this.#load(Math.max(after, 0), this.skipped);
  }

  async #load(after: number, to: number): Promise<void> {
    const earlier: Event[] = [];
    this.loading = true;
    this.#changed();
    try {
      for (let at = after; at < to; at = earlier.at(-1)?.seq ?? to) {
        const path = logPath(this.id, at, to);
        earlier.push(...(await get<Record<string, unknown>[]>(path, this.#signal)).map(eventFrom));
      }
      const all = earlier.concat(this.events);
      const { preview } = this.timeline;
      this.events = [];
      this.items = [];
      this.timeline = new Timeline(this.id);
      for (const event of all) this.#add(event);
      this.timeline.preview = preview;
    } catch (error) {
      this.error = error as Error;
    }
    this.loading = false;
    this.#changed();
  }

  #hear(batch: Record<string, unknown>[]): void {
    for (const each of batch) {
      if (each.type === "preview") this.timeline.stream(each as unknown as Preview);
      else if (Number(each.seq) > this.#seq) this.#add(eventFrom(each));
    }
    this.#changed();
  }

  #add(event: Event): void {
    const { seq } = event;
    const entries = this.timeline.add(event).filter(({ kind }) => DRAWN_KINDS.includes(kind));
    this.events.push(event);
    for (const [index, entry] of entries.entries()) this.items.push({ key: seq * 10 + index, seq, entry });
  }
}

function logPath(id: string, after: number, to: number): string {
  return `/qi/sessions/${id}/log?after=${after}&limit=${to - after}`;
}

/** Has a Session's latest events on their way while the page is first drawn. Its own page reports a failure. */
export function prefetchSession(named: string): void {
  prefetch<SessionPageData>(`/page/sessions/${named}`)
    .then(({ id, seq }) => prefetch(logPath(id, Math.max(seq - FIRST_EVENTS, 0), seq)))
    .catch(() => {});
}

/** `seq` is where the Session was when it was opened. */
export function useLog(id: string, seq: number): SessionLog {
  const [, changed] = useReducer((count: number) => count + 1, 0);
  // biome-ignore lint/correctness/useExhaustiveDependencies: its own stream brings the later events
  const [log, from] = useMemo(() => [new SessionLog(id), seq] as const, [id]);
  useEffect(() => {
    const over = new AbortController();
    void log.open(from, over.signal, changed);
    return (): void => over.abort();
  }, [log, from]);
  return log;
}

type Bodies = NonNullable<Event["body"]>;

/** The values of the events of one type. */
export function valuesOf<Type extends Bodies["$case"]>(
  events: readonly Event[],
  type: Type,
): (Extract<Bodies, { $case: Type }>["value"] & { seq: number })[] {
  return events.flatMap(({ seq, body }) => (body?.$case === type ? [{ ...body.value, seq } as never] : []));
}
