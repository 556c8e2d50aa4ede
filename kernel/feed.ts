import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { SubscribeRequestUntil, Update } from "../proto/gen/qi/v1/kernel.ts";
import type { Preview } from "../proto/gen/qi/v1/types.ts";
import { isLast } from "../proto/runtime/events.ts";
import { liveRun } from "./core/state.ts";
import type { Session } from "./session.ts";

/** A subscriber further behind than this loses the oldest previews. It never loses an event. */
const MAX_WAITING_PREVIEWS = 64;
const MAX_PREVIEW_CHARS = 4096;

/** News is gathered for about a screen's frame, so that telling it does not compete with the Run. */
const GATHER_MS = 40;

/** Each subscriber reads the log from its own cursor, so a slow one costs a Run nothing. */
export class Feed {
  readonly #session: Session;
  readonly #news = new EventEmitter().setMaxListeners(0);
  readonly #previews = new Set<Preview[]>();
  #failure: Error | undefined;

  constructor(session: Session) {
    this.#session = session;
  }

  committed(): void {
    for (const waiting of this.#previews) waiting.length = 0;
    this.#news.emit("news");
  }

  preview(preview: Preview): void {
    for (const waiting of this.#previews) {
      const last = waiting.at(-1);
      if (last?.kind === preview.kind && last.text.length < MAX_PREVIEW_CHARS) last.text += preview.text;
      else if (waiting.push({ ...preview }) > MAX_WAITING_PREVIEWS) waiting.shift();
    }
    this.#news.emit("news");
  }

  /** Ends every subscription with this error, once it has had all that was committed. */
  fail(error: Error): void {
    this.#failure = error;
    this.#news.emit("news");
  }

  async *follow(after: number, until: SubscribeRequestUntil, signal?: AbortSignal): AsyncGenerator<Update> {
    const waiting: Preview[] = [];
    const last = until === "now" ? this.#session.seq : Infinity;
    this.#previews.add(waiting);
    try {
      for (let cursor = after; cursor < last; ) {
        if (cursor < this.#session.seq) {
          const page = this.#session.log.page(cursor);
          const end = until === "run_ended" ? page.findIndex(isLast) : -1;
          yield { events: end < 0 ? page : page.slice(0, end + 1), previews: [] };
          if (end >= 0) return;
          cursor += page.length;
        } else if (this.#failure) throw this.#failure;
        else if (waiting.length > 0) yield { events: [], previews: waiting.splice(0) };
        else if (!liveRun(this.#session.state)) return;
        else await once(this.#news, "news", { signal }).then(() => sleep(GATHER_MS));
      }
    } finally {
      this.#previews.delete(waiting);
    }
  }
}
