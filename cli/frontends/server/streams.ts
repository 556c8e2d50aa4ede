// Qi's own event streams. However many read one Session, the kernel has one subscriber, and each event is written once.
import type { SessionChange, Update } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Connection } from "../../client/client.ts";
import { SessionMonitor } from "../../client/session-monitor.ts";
import { subscribe } from "../../client/sessions.ts";
import { eventJson } from "../../view/json.ts";
import { Broadcast } from "./broadcast.ts";
import { formatSseEvent } from "./sse.ts";

/** A reader that is further behind than this reads the log instead. */
const ROOM_BYTES = 1024 * 1024;
const ROOM_CHANGES = 1000;

interface Written {
  update: Update;
  bytes: Buffer;
}

export class SessionStreams {
  readonly monitor: SessionMonitor;
  readonly changes: Broadcast<SessionChange> = new Broadcast(ROOM_CHANGES);
  readonly #qi: Connection;
  readonly #sessions = new Map<string, Broadcast<Written>>();

  constructor(qi: Connection) {
    this.#qi = qi;
    this.monitor = new SessionMonitor(qi, {
      changed: (change): boolean => {
        this.changes.send(change);
        if (change.deleted) this.#sessions.get(change.summary?.id ?? "")?.end();
        return this.#sessions.has(change.summary?.id ?? "");
      },
      updated: (session, update): void => {
        const readers = this.#sessions.get(session);
        const bytes = readers && Buffer.from(framesOf(session, update));
        if (bytes) readers.send({ update, bytes }, bytes.length);
      },
    });
  }

  /** Every event after that one, once and in order, and then those to come. */
  async *frames(session: string, after: number, over: AbortSignal): AsyncGenerator<string | Buffer> {
    const signal = AbortSignal.any([over, this.monitor.lost]);
    const readers = this.#sessions.get(session) ?? new Broadcast<Written>(ROOM_BYTES);
    this.#sessions.set(session, readers);
    let cursor = after;
    let fresh = true;
    try {
      for await (const { waiting, missed } of readers.batches(signal)) {
        let behind = fresh || missed;
        for (const { update, bytes } of behind ? [] : waiting) {
          const first = update.events[0]?.seq ?? cursor + 1;
          const last = update.events.at(-1)?.seq ?? cursor;
          behind ||= first > cursor + 1;
          if (behind) break;
          const news =
            first > cursor ? bytes : framesOf(session, { ...update, events: update.events.slice(cursor + 1 - first) });
          cursor = Math.max(cursor, last);
          if (news.length > 0) yield news;
        }
        if (!behind) continue;
        for await (const update of subscribe(this.#qi, session, cursor, "now", signal)) {
          cursor = update.events.at(-1)?.seq ?? cursor;
          yield framesOf(session, update);
        }
        this.monitor.wake(session, cursor);
        fresh = false;
      }
    } finally {
      if (!readers.read) this.#sessions.delete(session);
    }
  }
}

function framesOf(session: string, { events, previews }: Update): string {
  return [
    ...previews.map((preview) => formatSseEvent({ type: "preview", ...preview })),
    ...events.map((event) => formatSseEvent(eventJson(session, event), event.seq)),
  ].join("");
}
