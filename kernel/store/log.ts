import { hash as digest } from "node:crypto";
import { statSync } from "node:fs";
import { Event } from "../../proto/gen/qi/v1/events.ts";
import { type Database, openDatabase, type Statement } from "../../proto/sys/sqlite.ts";
import { decodeEvent } from "./upgrade.ts";

const FIRST_FORMAT = `CREATE TABLE events (seq INTEGER PRIMARY KEY, event BLOB NOT NULL, hash BLOB NOT NULL);
   CREATE TRIGGER no_update BEFORE UPDATE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
   CREATE TRIGGER no_delete BEFORE DELETE ON events BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;`;
/** This migration changes no data. It only raises the version, so that an older Qi refuses the log. */
const RAISE_VERSION = "SELECT 1";
/** Format 2 of a Session's log has a Run's kind in other fields. `decodeEvent` reads both formats. */
const MIGRATIONS = { session: [FIRST_FORMAT, RAISE_VERSION], memory: [FIRST_FORMAT] };
/** A page ends with the event that takes it past this size. */
const PAGE_BYTES = 1024 * 1024;

export interface Row {
  seq: number;
  event: Buffer;
  hash: Buffer;
}

export function chainHash(previous: Buffer, event: Uint8Array): Buffer {
  return digest("sha256", Buffer.concat([previous, event]), "buffer");
}

/** Reads the log as it is stored, for an audit. */
export function* readRows(path: string): Generator<Row> {
  if (statSync(path).size === 0) throw new Error("it is empty");
  const database = openDatabase(path, MIGRATIONS.session);
  try {
    yield* database.prepare<[], Row>("SELECT seq, event, hash FROM events ORDER BY seq").iterate();
  } finally {
    database.close();
  }
}

/**
 * The events of one Session, or the memories of a Session, a project or the user. Each row's hash covers the row and
 * the hash before it.
 */
export class EventLog {
  readonly #database: Database;
  readonly #after: Statement<[number], Buffer>;
  readonly #at: Statement<[number], Buffer>;
  readonly #insert: (events: readonly Event[]) => Buffer;
  #hash: Buffer;

  constructor(path: string, kind: keyof typeof MIGRATIONS = "session") {
    const database = openDatabase(path, MIGRATIONS[kind]);
    const insert = database.prepare("INSERT INTO events VALUES (?, ?, ?)");
    this.#database = database;
    this.#after = database.prepare<[number], Buffer>("SELECT event FROM events WHERE seq > ? ORDER BY seq").pluck();
    this.#at = database.prepare<[number], Buffer>("SELECT event FROM events WHERE seq = ?").pluck();
    this.#hash =
      database.prepare<[], Buffer>("SELECT hash FROM events ORDER BY seq DESC LIMIT 1").pluck().get() ?? Buffer.of();
    this.#insert = database.transaction((events: readonly Event[]) =>
      events.reduce((previous, event) => {
        const bytes = Event.encode(event).finish();
        const hash = chainHash(previous, bytes);
        insert.run(event.seq, bytes, hash);
        return hash;
      }, this.#hash),
    );
  }

  /** Writes all of the events or none. They are on disk when it returns. */
  append(events: readonly Event[]): void {
    this.#hash = this.#insert(events);
  }

  /** Yields the events after `after`, up to and including `last`. */
  *read(after: number, last = Infinity): Generator<Event> {
    let cursor = after;
    while (cursor < last) {
      const page = this.page(cursor).filter(({ seq }) => seq <= last);
      yield* page;
      cursor = page.at(-1)?.seq ?? last;
    }
  }

  page(after: number, maxBytes: number = PAGE_BYTES): Event[] {
    const events: Event[] = [];
    let size = 0;
    for (const bytes of this.#after.iterate(after)) {
      events.push(decodeEvent(bytes));
      size += bytes.length;
      if (size > maxBytes) break;
    }
    return events;
  }

  at(seq: number): Event | undefined {
    const bytes = this.#at.get(seq);
    return bytes && decodeEvent(bytes);
  }

  hashAt(seq: number): Buffer | undefined {
    return this.#database.prepare<[number], Buffer>("SELECT hash FROM events WHERE seq = ?").pluck().get(seq);
  }

  close(): void {
    this.#database.close();
  }
}
