// The stored record of what each call of a model has used in the last 24 hours, and of the home's budget.
import { join } from "node:path";
import { HomeBudget } from "../proto/gen/qi/v1/gateway.ts";
import { type Database, openDatabase, type Statement } from "../proto/sys/sqlite.ts";

const MIGRATIONS = [
  `CREATE TABLE calls (id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, usd REAL NOT NULL, tokens INTEGER NOT NULL);
   CREATE INDEX calls_by_time ON calls (time_ms);
   CREATE TABLE budget (id INTEGER PRIMARY KEY CHECK (id = 1), budget BLOB NOT NULL)`,
];
export const DAY_MS = 86_400_000;

export interface Amount {
  usd: number;
  tokens: number;
}

export class SpendingStore {
  budget: HomeBudget;
  readonly #database: Database;
  readonly #insert: Statement;

  constructor(home: string) {
    this.#database = openDatabase(join(home, "spending.db"), MIGRATIONS);
    this.#insert = this.#database.prepare("INSERT INTO calls VALUES (NULL, ?, ?, ?)");
    const stored = this.#database.prepare<[], Buffer>("SELECT budget FROM budget").pluck().get();
    this.budget = stored ? HomeBudget.decode(stored) : HomeBudget.create();
    this.#chooseSyncing();
  }

  get hasLimit(): boolean {
    return this.budget.dailyUsd > 0 || this.budget.dailyTokens > 0;
  }

  /** A client that reconnects sends its old budget again, so only one that was read from the settings later counts. */
  setBudget(budget: HomeBudget): void {
    if (budget.readAtMs <= this.budget.readAtMs && this.budget.readAtMs <= Date.now()) return;
    const isNoLimit = !this.hasLimit && !budget.dailyUsd && !budget.dailyTokens;
    if (isNoLimit) return;
    this.#database.prepare("REPLACE INTO budget VALUES (1, ?)").run(HomeBudget.encode(budget).finish());
    this.budget = budget;
    this.#chooseSyncing();
  }

  /** Returns the call's id. */
  add({ usd, tokens }: Amount): number {
    return Number(this.#insert.run(Date.now(), usd, tokens).lastInsertRowid);
  }

  correct(id: number, { usd, tokens }: Amount): void {
    this.#database.prepare("UPDATE calls SET usd = ?, tokens = ? WHERE id = ?").run(usd, tokens, id);
  }

  /** Adds up the last 24 hours, without the calls that have these ids. */
  total(without: readonly number[]): Amount {
    const query = `SELECT total(usd) AS usd, total(tokens) AS tokens FROM calls
      WHERE time_ms > ? AND id NOT IN (SELECT value FROM json_each(?))`;
    return this.#database.prepare(query).get(Date.now() - DAY_MS, JSON.stringify(without)) as Amount;
  }

  /** Returns how long it takes until so many calls have aged out that the rest are under the limit. */
  findWaitMs(unit: keyof Amount, limit: number): number {
    const query = `SELECT max(time_ms) FROM
      (SELECT time_ms, total(${unit}) OVER (ORDER BY time_ms DESC) AS since FROM calls) WHERE since >= ?`;
    return Number(this.#database.prepare(query).pluck().get(limit)) + DAY_MS - Date.now();
  }

  dropOldCalls(): void {
    this.#database.prepare("DELETE FROM calls WHERE time_ms <= ?").run(Date.now() - DAY_MS);
  }

  /** Without a limit, a call need not wait for the disk. A power cut may then lose the last few calls. */
  #chooseSyncing(): void {
    this.#database.pragma(`synchronous = ${this.hasLimit ? "FULL" : "NORMAL"}`);
  }
}
