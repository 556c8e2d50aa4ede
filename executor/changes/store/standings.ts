// Keeps, for each workspace, how far the changes of each of the model's recordings count as the user's. This outlasts a
// Session, so that typing the same command again does not turn a test that the model has weakened into the user's own.
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import type { Store } from "./store.ts";

/**
 * - `open`: the Run has not completed, so none of its changes is in a later baseline.
 * - `completed`: its changes to product code are.
 * - `verified`: so are the tests and settings that it added, but not its changes to existing ones.
 * - `accepted`: the user has accepted or committed all of it.
 */
export type Standing = "open" | "completed" | "verified" | "accepted";

export interface StandingRow {
  recording: string;
  run: string;
  standing: Standing;
  /** The paths that can matter to a check and that the user has not committed. It is undefined until they are listed. */
  paths?: string[];
}

export class Standings {
  readonly #store: Store;

  constructor(store: Store) {
    this.#store = store;
  }

  has(recording: string): boolean {
    return this.#store.sql("SELECT 1 FROM standings WHERE recording = ?").get(recording) !== undefined;
  }

  /** `head` is the commit that the workspace is at. */
  add(scope: Scope, head: string): void {
    const { id, run, session } = recordingIdentityOf(scope);
    this.#store
      .sql("INSERT OR IGNORE INTO standings VALUES (NULL, ?, ?, ?, ?, 'open', ?, NULL, 0, NULL)")
      .run(id, scope.workspace, session, run, head);
  }

  /** Lists the recordings that have been neither accepted nor undone, oldest first. */
  list(workspace: string): StandingRow[] {
    const rows = this.#store
      .sql(`SELECT * FROM standings WHERE workspace = ? AND standing IN ('open', 'completed', 'verified') AND NOT is_undone
        ORDER BY key`)
      .all(workspace) as (Omit<StandingRow, "paths"> & { paths: string | null })[];
    return rows.map((row) => ({ ...row, paths: row.paths === null ? undefined : JSON.parse(row.paths) }));
  }

  /** Lists the workspaces that have recordings which are not accepted. */
  listWorkspaces(): string[] {
    const query = "SELECT DISTINCT workspace FROM standings WHERE standing != 'accepted'";
    return this.#store.sql(query).pluck().all() as string[];
  }

  /** Returns the commits at which the unaccepted recordings were last known to leave the workspace. */
  listHeads(workspace: string): string[] {
    const query = "SELECT DISTINCT head FROM standings WHERE workspace = ? AND standing != 'accepted'";
    return this.#store.sql(query).pluck().all(workspace) as string[];
  }

  setHead(workspace: string, head: string): void {
    this.#store
      .sql("UPDATE standings SET head = ? WHERE workspace = ? AND standing != 'accepted' AND head != ?")
      .run(head, workspace, head);
  }

  /** A recording with no path left has nothing to accept. */
  setPaths(recording: string, paths: readonly string[]): void {
    this.#store
      .sql("UPDATE standings SET paths = ?, standing = iif(?, 'accepted', standing) WHERE recording = ?")
      .run(JSON.stringify(paths), Number(paths.length === 0), recording);
  }

  /** Call this when a recording is opened again, as for a task's later changes. */
  reopen(recording: string): void {
    const query = `UPDATE standings SET standing = iif(paths = '[]', 'open', standing), paths = NULL
      WHERE recording = ? AND paths IS NOT NULL`;
    this.#store.sql(query).run(recording);
  }

  acceptAll(workspace: string): void {
    this.#store.sql("UPDATE standings SET standing = 'accepted' WHERE workspace = ?").run(workspace);
  }

  /** A verified Run has had all earlier changes in the workspace checked. Any other speaks only for its own. */
  complete(scope: Scope, isVerified: boolean): void {
    const { id, run } = recordingIdentityOf(scope);
    if (!isVerified) {
      this.#store.sql("UPDATE standings SET standing = 'completed' WHERE run = ? AND standing = 'open'").run(run);
      return;
    }
    const query = `UPDATE standings SET standing = 'verified' WHERE workspace = ? AND standing IN ('open', 'completed')
      AND key <= (SELECT key FROM standings WHERE recording = ?)`;
    this.#store.sql(query).run(scope.workspace, id);
  }

  /**
   * Call this before the recording `by` reverses `reversed`. To reverse an undo is to redo what that undid, and those
   * changes count again even if only some of them come back.
   */
  noteRedo(reversed: readonly string[], by: string): void {
    const redo = this.#store.sql(
      "UPDATE standings SET is_undone = 0, reversed_by = ? WHERE reversed_by = ? AND is_undone",
    );
    for (const recording of reversed) redo.run(by, recording);
  }

  /**
   * Call this once the recording `by` has reversed all of `reversed`, which are oldest first. To reverse a redo is to undo
   * again, unless the undo before that redo may be among them.
   */
  noteUndo(reversed: readonly string[], by: string): void {
    const undo = this.#store.sql(`UPDATE standings SET is_undone = 1, reversed_by = ?
      WHERE (recording = ? OR reversed_by = ?) AND NOT is_undone`);
    for (const [index, recording] of reversed.entries()) undo.run(by, recording, index === 0 ? recording : null);
  }

  /** Whether the recording is that of an undo of a model's changes, which has not been redone. */
  isUndo(recording: string): boolean {
    return this.#store.sql("SELECT 1 FROM standings WHERE reversed_by = ? AND is_undone").get(recording) !== undefined;
  }

  /** Call this when a worktree is applied. */
  move(from: string, to: string): void {
    this.#store.sql("UPDATE standings SET workspace = ? WHERE workspace = ?").run(to, from);
  }

  /** Call this once a deleted Session's recordings are gone. */
  forget(session: string): void {
    const query = "DELETE FROM standings WHERE session = ? AND recording NOT IN (SELECT id FROM recordings)";
    this.#store.sql(query).run(session);
  }
}
