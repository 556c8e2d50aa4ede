import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { statePath } from "../../proto/runtime/paths.ts";
import { type Database, openDatabase } from "../../proto/runtime/sqlite.ts";

const MIGRATIONS = [
  `CREATE TABLE sessions (
     id TEXT PRIMARY KEY, project TEXT NOT NULL, workspace TEXT NOT NULL,
     live INTEGER NOT NULL, updated_at_ms INTEGER NOT NULL, summary BLOB NOT NULL)`,
];

/** An index of the Sessions. It holds no truth: deleted, it is rebuilt from their logs. */
export class Catalog {
  readonly #home: string;
  readonly #database: Database;

  constructor(home: string) {
    this.#home = home;
    this.#database = openDatabase(statePath(home, "catalog.db"), MIGRATIONS);
  }

  put({ project, id }: SessionRef, summary: SessionSummary): void {
    const live = Number(summary.status === "running");
    this.#database
      .prepare("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)")
      .run(id, project, summary.workspace, live, summary.updatedAtMs, SessionSummary.encode(summary).finish());
  }

  drop(id: string): void {
    this.#database.prepare("DELETE FROM sessions WHERE id = ?").run(id);
  }

  /** Up to two Sessions whose ids start this way, which is enough to tell whether it is one. */
  find(prefix: string): SessionRef[] {
    return this.#database
      .prepare<[string, string], SessionRef>("SELECT project, id FROM sessions WHERE id >= ? AND id < ? LIMIT 2")
      .all(prefix, `${prefix}\u{10ffff}`);
  }

  list(workspace: string, limit: number): SessionSummary[] {
    return this.#database
      .prepare<[string, number], Buffer>(
        "SELECT summary FROM sessions WHERE ? IN ('', workspace) ORDER BY updated_at_ms DESC LIMIT ?",
      )
      .pluck()
      .all(workspace, limit || -1)
      .map((bytes) => SessionSummary.decode(bytes));
  }

  /** Forgets Sessions that left the disk. Returns those to open: the unknown, and any left live. */
  review(): SessionRef[] {
    const rows = this.#database.prepare<[], [string, number]>("SELECT id, live FROM sessions").raw().all();
    const live = new Map(rows);
    const projects = join(this.#home, "projects");
    const stored = directories(projects).flatMap((project) =>
      directories(join(projects, project, "sessions")).map((id) => ({ project, id })),
    );
    const present = new Set(stored.map(({ id }) => id));
    for (const id of live.keys()) if (!present.has(id)) this.drop(id);
    return stored.filter(({ id }) => live.get(id) !== 0);
  }
}

function directories(parent: string): string[] {
  if (!existsSync(parent)) return [];
  return readdirSync(parent, { withFileTypes: true }).flatMap((entry) => (entry.isDirectory() ? entry.name : []));
}
