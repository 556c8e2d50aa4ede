import { Notice } from "../../proto/gen/qi/v1/notices.ts";
import { statePath } from "../../proto/sys/paths.ts";
import { type Database, openDatabase } from "../../proto/sys/sqlite.ts";

const MIGRATIONS = [
  // What ended before there was an inbox is no news. A notice keeps its row, without the record, once it is dealt with.
  `CREATE TABLE reader (looked_until_ms INTEGER NOT NULL, notice_problem TEXT NOT NULL);
   INSERT INTO reader VALUES (CAST(unixepoch('subsec') * 1000 AS INTEGER), '');
   CREATE TABLE notices (key TEXT PRIMARY KEY, record BLOB, sent_at_ms INTEGER);
   CREATE INDEX pending_notices ON notices (sent_at_ms) WHERE record IS NOT NULL`,
];

/** How far the user has read the inbox, and which notices are due or have been sent. No log has these. */
export class InboxStore {
  readonly #database: Database;

  constructor(home: string) {
    this.#database = openDatabase(statePath(home, "inbox.db"), MIGRATIONS);
    this.#database.pragma("secure_delete = ON");
  }

  /** The Runs that ended up to this time have been read. */
  get lookedUntilMs(): number {
    return Number(this.#database.prepare("SELECT looked_until_ms FROM reader").pluck().get());
  }

  get noticeProblem(): string {
    return String(this.#database.prepare("SELECT notice_problem FROM reader").pluck().get());
  }

  markRead(untilMs: number): void {
    this.#database.prepare("UPDATE reader SET looked_until_ms = ?").run(untilMs);
  }

  /** Adds nothing if a notice with the same key has been added before. */
  addNotice(notice: Notice): void {
    this.#database
      .prepare("INSERT OR IGNORE INTO notices VALUES (?, ?, NULL)")
      .run(notice.key, Notice.encode(notice).finish());
  }

  /** Returns the oldest notice that is still to be dealt with. */
  findPendingNotice(): Notice | undefined {
    const pending = this.#database.prepare<[], Buffer>(
      "SELECT record FROM notices WHERE record IS NOT NULL ORDER BY rowid",
    );
    const bytes = pending.pluck().get();
    return bytes && Notice.decode(bytes);
  }

  listSendingTimes(sinceMs: number): number[] {
    return this.#database
      .prepare<[number], number>("SELECT sent_at_ms FROM notices WHERE sent_at_ms > ?")
      .pluck()
      .all(sinceMs);
  }

  /** Without `sent`, the notice is dropped and never sent, as in quiet hours. */
  closeNotice(key: string, sent?: { atMs: number; problem: string }): void {
    const database = this.#database;
    database.transaction(() => {
      database.prepare("UPDATE notices SET record = NULL, sent_at_ms = ? WHERE key = ?").run(sent?.atMs ?? null, key);
      if (sent) database.prepare("UPDATE reader SET notice_problem = ?").run(sent.problem);
    })();
  }
}
