import { existsSync } from "node:fs";
import { join } from "node:path";
import { Effect } from "../proto/gen/qi/v1/journal.ts";
import type { SessionRef } from "../proto/gen/qi/v1/types.ts";
import { sessionDirectory } from "../proto/sys/paths.ts";
import { type Database, openDatabase, type Statement } from "../proto/sys/sqlite.ts";

const MIGRATIONS = ["CREATE TABLE effects (action TEXT PRIMARY KEY, record BLOB NOT NULL)"];
const SELECT_NEXT = "SELECT rowid, record FROM effects WHERE rowid > ? ORDER BY rowid LIMIT 1";
const CLOSE_AFTER_IDLE_MS = 10_000;

interface OpenDatabase {
  database: Database;
  select: Statement<[string], Buffer>;
  upsert: Statement<[string, Uint8Array]>;
  idleTimer: NodeJS.Timeout;
}

/** Stores the effect records, in one database in each Session's directory. */
export class EffectStore {
  readonly #home: string;
  /** The databases that are open, by path. */
  readonly #databases = new Map<string, OpenDatabase>();
  readonly #unsettled = new Set<string>();

  constructor(home: string) {
    this.#home = home;
  }

  /** Applies a transition. It is synchronous, so no other can come between the read and the write. */
  update(session: SessionRef, action: string, transition: (record: Effect | undefined) => Effect): Effect {
    const { select, upsert } = this.#open(session);
    const stored = select.get(action);
    const before = stored && Effect.decode(stored);
    const after = transition(before);
    if (after !== before) upsert.run(action, Effect.encode(after).finish());
    const name = `${session.id} ${action}`;
    if (after.state === "begun") this.#unsettled.add(name);
    else this.#unsettled.delete(name);
    return after;
  }

  /** Reads one row at a time, because the database may be written or closed while the caller waits between two. */
  *list(session: SessionRef): Generator<Effect> {
    if (!existsSync(this.#pathOf(session))) return;
    let lastRowid = 0;
    for (;;) {
      const { database } = this.#open(session);
      const row = database.prepare<[number], { rowid: number; record: Buffer }>(SELECT_NEXT).get(lastRowid);
      if (!row) return;
      lastRowid = row.rowid;
      yield Effect.decode(row.record);
    }
  }

  /** Lists the effects that this process has seen begin and not settle. */
  listUnsettled(): string[] {
    return [...this.#unsettled];
  }

  close(session: SessionRef): void {
    const path = this.#pathOf(session);
    const open = this.#databases.get(path);
    if (!open) return;
    this.#databases.delete(path);
    clearTimeout(open.idleTimer);
    open.database.close();
  }

  #pathOf(session: SessionRef): string {
    return join(sessionDirectory(this.#home, session), "effects.db");
  }

  #open(session: SessionRef): OpenDatabase {
    const path = this.#pathOf(session);
    const alreadyOpen = this.#databases.get(path);
    if (alreadyOpen) {
      alreadyOpen.idleTimer.refresh();
      return alreadyOpen;
    }
    const database = openDatabase(path, MIGRATIONS);
    const open: OpenDatabase = {
      database,
      select: database.prepare<[string], Buffer>("SELECT record FROM effects WHERE action = ?").pluck(),
      upsert: database.prepare(
        "INSERT INTO effects VALUES (?, ?) ON CONFLICT (action) DO UPDATE SET record = excluded.record",
      ),
      idleTimer: setTimeout(() => this.close(session), CLOSE_AFTER_IDLE_MS),
    };
    this.#databases.set(path, open);
    return open;
  }
}
