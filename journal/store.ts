import { join } from "node:path";
import { Effect } from "../proto/gen/qi/v1/journal.ts";
import type { SessionRef } from "../proto/gen/qi/v1/types.ts";
import { sessionDirectory } from "../proto/runtime/paths.ts";
import { type Database, openDatabase } from "../proto/runtime/sqlite.ts";

const MIGRATIONS = ["CREATE TABLE effects (action TEXT PRIMARY KEY, record BLOB NOT NULL)"];
const CLOSE_AFTER_IDLE_MS = 10_000;

/** The effect records: one database in each Session's directory. */
export class EffectStore {
  readonly #home: string;
  readonly #open = new Map<string, { database: Database; idle: NodeJS.Timeout }>();

  constructor(home: string) {
    this.#home = home;
  }

  /** Applies a transition. It is synchronous, so no other can come between the read and the write. */
  update(session: SessionRef, action: string, transition: (record: Effect | undefined) => Effect): Effect {
    const database = this.#database(session);
    const stored = database
      .prepare<[string], Buffer>("SELECT record FROM effects WHERE action = ?")
      .pluck()
      .get(action);
    const before = stored && Effect.decode(stored);
    const after = transition(before);
    if (after !== before) {
      database
        .prepare("INSERT INTO effects VALUES (?, ?) ON CONFLICT (action) DO UPDATE SET record = excluded.record")
        .run(action, Effect.encode(after).finish());
    }
    return after;
  }

  #database(session: SessionRef): Database {
    const path = join(sessionDirectory(this.#home, session), "effects.db");
    const open = this.#open.get(path);
    if (open) {
      open.idle.refresh();
      return open.database;
    }
    const database = openDatabase(path, MIGRATIONS);
    const idle = setTimeout(() => {
      this.#open.delete(path);
      database.close();
    }, CLOSE_AFTER_IDLE_MS);
    this.#open.set(path, { database, idle });
    return database;
  }
}
