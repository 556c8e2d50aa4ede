// A full-text index beside an event log. It catches up with the log when it is opened, and it is
// made anew if it is damaged or was made from another log.
import { rmSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import type { Event } from "../../proto/gen/qi/v1/events.ts";
import { codeOf } from "../../proto/sys/errors.ts";
import { type Database, openDatabase } from "../../proto/sys/sqlite.ts";
import type { EventLog } from "../store/log.ts";
import { queryOf, termsOf } from "./terms.ts";

const MIGRATIONS = [
  `CREATE VIRTUAL TABLE texts USING fts5(terms, content = '', tokenize = 'porter unicode61');
   CREATE TABLE latest (name TEXT PRIMARY KEY, seq INTEGER NOT NULL);
   CREATE TABLE cursor (seq INTEGER NOT NULL, hash BLOB);
   INSERT INTO cursor VALUES (0, NULL);`,
];

/** BM25 penalises long texts, so each text is indexed in chunks and gets the score of its best chunk. */
const PART_CHARS = 1000;
const OVERLAP_CHARS = 100;
const MAX_PARTS = 1024;

/**
 * Returns what is indexed of an event. `name` is the id of a thing that has revisions, such as a memory, whose newest
 * event is then kept in `latest`.
 */
export type ExtractText = (event: Event) => { text: string; name?: string } | undefined;

export interface Hit {
  seq: number;
  /** BM25; higher is better. */
  score: number;
}

export class TextIndex {
  readonly #database: Database;
  readonly #log: EventLog;

  /** Opens the index, brings it up to date, and hands it to `use`. */
  static async using<T>(
    path: string,
    log: EventLog,
    read: ExtractText,
    use: (index: TextIndex) => T,
    isRetry = false,
  ): Promise<T> {
    let index: TextIndex | undefined;
    try {
      index = new TextIndex(path, log);
      while (index.#catchUp(read)) await setImmediate();
      return use(index);
    } catch (error) {
      if (isRetry || !/^SQLITE_(CORRUPT|NOTADB)/.test(codeOf(error) ?? "")) throw error;
    } finally {
      if (index) index.#database.close();
    }
    for (const suffix of ["", "-wal", "-shm"]) rmSync(path + suffix, { force: true });
    return TextIndex.using(path, log, read, use, true);
  }

  private constructor(path: string, log: EventLog) {
    this.#database = openDatabase(path, MIGRATIONS);
    this.#log = log;
  }

  /** Returns the best hits first, and among equals the latest. */
  search(words: string, limit: number): Hit[] {
    const query = queryOf(words);
    const sql = `SELECT rowid / ${MAX_PARTS} AS seq, max(-rank) AS score FROM texts WHERE texts MATCH ?
                 GROUP BY 1 ORDER BY 2 DESC, 1 DESC LIMIT ?`;
    return query ? this.#database.prepare<[string, number], Hit>(sql).all(query, limit) : [];
  }

  /** Returns the seq of each name's last event, in the order in which the names first came. */
  latest(): number[] {
    return this.#database.prepare<[], number>("SELECT seq FROM latest ORDER BY rowid").pluck().all();
  }

  /** Indexes one page of the log, and returns whether there was one. */
  #catchUp(read: ExtractText): boolean {
    const database = this.#database;
    const cursor = database.prepare<[], { seq: number; hash: Buffer }>("SELECT * FROM cursor").get();
    const isSameLog = cursor && (cursor.seq === 0 || this.#log.hashAt(cursor.seq)?.equals(cursor.hash));
    const page = this.#log.page(isSameLog ? cursor.seq : 0);
    const seq = page.at(-1)?.seq ?? 0;
    if (isSameLog && !seq) return false;
    const insert = database.prepare("INSERT INTO texts (rowid, terms) VALUES (?, ?)");
    const name = database.prepare("INSERT INTO latest VALUES (?, ?) ON CONFLICT DO UPDATE SET seq = excluded.seq");
    database.transaction(() => {
      if (!isSameLog) database.exec("INSERT INTO texts (texts) VALUES ('delete-all'); DELETE FROM latest");
      for (const event of page) {
        const found = read(event);
        for (const [part, text] of partsOf(found?.text ?? "").entries())
          insert.run(event.seq * MAX_PARTS + part, termsOf(text));
        if (found?.name) name.run(found.name, event.seq);
      }
      database.prepare("UPDATE cursor SET seq = ?, hash = ?").run(seq, this.#log.hashAt(seq) ?? null);
    })();
    return true;
  }
}

function partsOf(text: string): string[] {
  const step = Math.max(PART_CHARS, Math.ceil(text.length / MAX_PARTS));
  return Array.from({ length: Math.ceil(text.length / step) }, (_, part) =>
    text.slice(part * step, (part + 1) * step + OVERLAP_CHARS),
  );
}
