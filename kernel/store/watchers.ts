import { Occurrence, Watcher } from "../../proto/gen/qi/v1/watchers.ts";
import { statePath } from "../../proto/runtime/paths.ts";
import { type Database, openDatabase } from "../../proto/runtime/sqlite.ts";

const MIGRATIONS = [
  `CREATE TABLE watchers (id TEXT PRIMARY KEY, live INTEGER NOT NULL, record BLOB NOT NULL);
   CREATE TABLE inbox (seq INTEGER PRIMARY KEY, unread INTEGER NOT NULL, record BLOB NOT NULL)`,
];

/** The oldest go. Their Sessions stay. */
const MAX_INBOX = 1000;

/** The watchers and their inbox. No log has these, so this is their truth. */
export class WatcherStore {
  readonly #database: Database;

  constructor(home: string) {
    this.#database = openDatabase(statePath(home, "watchers.db"), MIGRATIONS);
  }

  /** One commit, with what goes to the inbox. */
  put(watcher: Watcher, news?: Occurrence): void {
    const database = this.#database;
    database.transaction(() => {
      database
        .prepare("INSERT INTO watchers VALUES (?, 1, ?) ON CONFLICT DO UPDATE SET record = excluded.record")
        .run(watcher.id, Watcher.encode(watcher).finish());
      if (!news) return;
      const { lastInsertRowid } = database
        .prepare("INSERT INTO inbox (unread, record) VALUES (1, ?)")
        .run(Occurrence.encode(news).finish());
      database.prepare("DELETE FROM inbox WHERE seq <= ?").run(Number(lastInsertRowid) - MAX_INBOX);
    })();
  }

  /** Nothing is left to do or to clean up for it. */
  retire(id: string): void {
    this.#database.prepare("UPDATE watchers SET live = 0 WHERE id = ?").run(id);
  }

  /** Oldest first. */
  watchers(onlyLive: boolean): Watcher[] {
    const rows = this.#database.prepare<[number], Buffer>("SELECT record FROM watchers WHERE live >= ? ORDER BY rowid");
    return rows
      .pluck()
      .all(Number(onlyLive))
      .map((bytes) => Watcher.decode(bytes));
  }

  /** Oldest first. They count as read from then on. */
  read(): Occurrence[] {
    const rows = this.#database
      .prepare<[], { unread: number; record: Buffer }>("SELECT unread, record FROM inbox ORDER BY seq")
      .all();
    if (rows.some(({ unread }) => unread)) this.#database.exec("UPDATE inbox SET unread = 0");
    return rows.map(({ unread, record }) => ({ ...Occurrence.decode(record), unread: unread === 1 }));
  }
}
