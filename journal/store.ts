import { existsSync } from "node:fs";
import { join } from "node:path";
import { Effect } from "../proto/gen/qi/v1/journal.ts";
import type { SessionRef } from "../proto/gen/qi/v1/types.ts";
import { sessionDirectory } from "../proto/sys/paths.ts";
import { type Database, openDatabase, type Statement } from "../proto/sys/sqlite.ts";

const MIGRATIONS = ["CREATE TABLE effects (action TEXT PRIMARY KEY, record BLOB NOT NULL)"];
const CLOSE_AFTER_IDLE_MS = 10_000;

interface Open {
  database: Database;
  select: Statement<[string], Buffer>;
  upsert: Statement<[string, Uint8Array]>;
  idle: NodeJS.Timeout;
}

/** The effect records: one database in each Session's directory. */
export class EffectStore {
  readonly #home: string;
  readonly #open = new Map<string, Open>();
  readonly #begun = new Set<string>();

  constructor(home: string) {
    this.#home = home;
  }

  /** Applies a transition. It is synchronous, so no other can come between the read and the write. */
  update(session: SessionRef, action: string, transition: (record: Effect | undefined) => Effect): Effect {
    const { select, upsert } = this.#opened(session);
    const stored = select.get(action);
    const before = stored && Effect.decode(stored);
    const after = transition(before);
    if (after !== before) upsert.run(action, Effect.encode(after).finish());
    if (after.state === "begun") this.#begun.add(`${session.id} ${action}`);
    else this.#begun.delete(`${session.id} ${action}`);
    return after;
  }

  *list(session: SessionRef): Generator<Effect> {
    if (!existsSync(this.#path(session))) return;
    const next = "SELECT rowid, record FROM effects WHERE rowid > ? ORDER BY rowid LIMIT 1";
    for (let row: [number, Buffer?] | undefined = [0]; row; ) {
      if (row[1]) yield Effect.decode(row[1]);
      row = this.#opened(session).database.prepare<[number], [number, Buffer]>(next).raw().get(row[0]);
    }
  }

  /** The effects that this process has seen begun and not settled. */
  unsettled(): string[] {
    return [...this.#begun];
  }

  close(session: SessionRef): void {
    const open = this.#open.get(this.#path(session));
    this.#open.delete(this.#path(session));
    clearTimeout(open?.idle);
    open?.database.close();
  }

  #path(session: SessionRef): string {
    return join(sessionDirectory(this.#home, session), "effects.db");
  }

  #opened(session: SessionRef): Open {
    const path = this.#path(session);
    const known = this.#open.get(path);
    known?.idle.refresh();
    if (known) return known;
    const database = openDatabase(path, MIGRATIONS);
    const open: Open = {
      database,
      select: database.prepare<[string], Buffer>("SELECT record FROM effects WHERE action = ?").pluck(),
      upsert: database.prepare(
        "INSERT INTO effects VALUES (?, ?) ON CONFLICT (action) DO UPDATE SET record = excluded.record",
      ),
      idle: setTimeout(() => this.close(session), CLOSE_AFTER_IDLE_MS),
    };
    this.#open.set(path, open);
    return open;
  }
}
