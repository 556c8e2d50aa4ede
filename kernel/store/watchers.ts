import { Occurrence, Watcher } from "../../proto/gen/qi/v1/watchers.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import { statePath } from "../../proto/sys/paths.ts";
import { type Database, openDatabase } from "../../proto/sys/sqlite.ts";

const MIGRATIONS = [
  `CREATE TABLE watchers (id TEXT PRIMARY KEY, live INTEGER NOT NULL, record BLOB NOT NULL);
   CREATE TABLE inbox (seq INTEGER PRIMARY KEY, unread INTEGER NOT NULL, record BLOB NOT NULL)`,
];

/** Past this, the oldest entries are deleted. Their Sessions stay. */
const MAX_INBOX = 1000;

/** The watchers, and their occurrences for the inbox. No log has these, so this database cannot be rebuilt. */
export class WatcherStore {
  readonly #database: Database;

  constructor(home: string) {
    this.#database = openDatabase(statePath(home, "watchers.db"), MIGRATIONS);
  }

  /** Stores the watcher and the entry for the inbox in one commit. */
  put(watcher: Watcher, inboxEntry?: Occurrence): void {
    const database = this.#database;
    failpoint("before a watcher is saved", watcher);
    database.transaction(() => {
      database
        .prepare("INSERT INTO watchers VALUES (?, 1, ?) ON CONFLICT DO UPDATE SET record = excluded.record")
        .run(watcher.id, Watcher.encode(watcher).finish());
      if (!inboxEntry) return;
      const { lastInsertRowid } = database
        .prepare("INSERT INTO inbox (unread, record) VALUES (1, ?)")
        .run(Occurrence.encode(inboxEntry).finish());
      database.prepare("DELETE FROM inbox WHERE seq <= ?").run(Number(lastInsertRowid) - MAX_INBOX);
    })();
    failpoint("after a watcher is saved", watcher);
  }

  /** Marks a watcher for which nothing is left to do or to clean up. */
  retire(id: string): void {
    this.#database.prepare("UPDATE watchers SET live = 0 WHERE id = ?").run(id);
  }

  /** Returns them oldest first. */
  list({ onlyLive }: { onlyLive: boolean }): Watcher[] {
    const rows = this.#database.prepare<[number], Buffer>("SELECT record FROM watchers WHERE live >= ? ORDER BY rowid");
    return rows
      .pluck()
      .all(Number(onlyLive))
      .map((bytes) => Watcher.decode(bytes));
  }

  /** Returns the inbox's entries, oldest first. */
  listOccurrences(): Occurrence[] {
    const rows = this.#database.prepare<[], { unread: number; record: Buffer }>(
      "SELECT unread, record FROM inbox ORDER BY seq",
    );
    return rows.all().map(({ unread, record }) => ({ ...Occurrence.decode(record), unread: unread === 1 }));
  }

  markOccurrencesRead(): void {
    this.#database.exec("UPDATE inbox SET unread = 0");
  }
}
