import { EventEmitter, once } from "node:events";
import type { SessionChange, SessionChanges, SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";

/** Tells front ends which Sessions have changed. For a slow subscriber, the changes to one Session are coalesced. */
export class SessionChangeFeed {
  /** For each subscriber, the changes that it has yet to get, by Session. */
  readonly #pending = new Set<Map<string, SessionChange>>();
  readonly #emitter = new EventEmitter().setMaxListeners(0);

  /** The events after `after` are new. */
  publish(summary: SessionSummary, after?: number, deleted = false): void {
    for (const changes of this.#pending) {
      const earliest = changes.get(summary.id)?.after ?? after;
      changes.set(summary.id, { summary, after: deleted ? undefined : earliest, deleted });
    }
    this.#emitter.emit("change");
  }

  async *follow(first: SessionChange[], signal: AbortSignal): AsyncGenerator<SessionChanges> {
    const pending = new Map<string, SessionChange>();
    this.#pending.add(pending);
    try {
      yield { changes: first };
      for (;;) {
        if (pending.size === 0) await once(this.#emitter, "change", { signal });
        const changes = [...pending.values()];
        pending.clear();
        yield { changes };
      }
    } finally {
      this.#pending.delete(pending);
    }
  }
}
