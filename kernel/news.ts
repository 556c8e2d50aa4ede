import { EventEmitter, once } from "node:events";
import type { SessionNews, SessionNewsChange, SessionSummary } from "../proto/gen/qi/v1/kernel.ts";

/** Tells front ends which Sessions have changed. One that is slow gets each Session once, as it then is. */
export class News {
  readonly #waiting = new Set<Map<string, SessionNewsChange>>();
  readonly #bell = new EventEmitter().setMaxListeners(0);

  tell(summary: SessionSummary, after?: number, deleted = false): void {
    for (const changes of this.#waiting) {
      changes.set(summary.id, {
        summary,
        after: deleted ? undefined : (changes.get(summary.id)?.after ?? after),
        deleted,
      });
    }
    this.#bell.emit("news");
  }

  async *follow(first: SessionNewsChange[], signal: AbortSignal): AsyncGenerator<SessionNews> {
    const waiting = new Map<string, SessionNewsChange>();
    this.#waiting.add(waiting);
    try {
      yield { changes: first };
      for (;;) {
        if (waiting.size === 0) await once(this.#bell, "news", { signal });
        const changes = [...waiting.values()];
        waiting.clear();
        yield { changes };
      }
    } finally {
      this.#waiting.delete(waiting);
    }
  }
}
