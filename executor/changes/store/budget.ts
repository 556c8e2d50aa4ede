// Measures the store, and evicts recordings when it is over budget or no Session owns them.
import { statfsSync } from "node:fs";
import { MIN_FREE_BYTES } from "../../base/limits.ts";
import { readMarkers } from "./live-markers.ts";
import { Standings } from "./standings.ts";
import type { Store } from "./store.ts";

/** The `run` value of a recording that is only a cache (see record/scan-index.ts). No undo reads it. */
export const CACHE_RUN = "cache";

export function usedBytes(store: Store): number {
  const pragma = (name: string): number => Number(store.database.pragma(name, { simple: true }));
  const files = store.sql("SELECT total(file_bytes) FROM recordings").pluck().get() as number;
  return files + pragma("page_size") * (pragma("page_count") - pragma("freelist_count"));
}

/** Returns the disk space that is available for backups. */
export function freeBytes(store: Store): number {
  const { bavail, bsize } = statfsSync(store.directory);
  return Math.max(bavail * bsize - MIN_FREE_BYTES, 0);
}

/** Evicts whole Runs, oldest first, until the store fits its budget. Returns how many undoable Runs it evicted. */
export function ageOut(store: Store, budgetBytes: number, isExempt: (session: string) => boolean): number {
  if (usedBytes(store) <= budgetBytes) return 0;
  const groups = store.sql(
    `SELECT json_group_array(id) AS ids, max(file_bytes) > 0 AND run != '${CACHE_RUN}' AS undoable FROM recordings
     GROUP BY iif(run = '${CACHE_RUN}', id, run) ORDER BY max(time)`,
  );
  let count = 0;
  for (const { ids, undoable } of groups.all() as { ids: string; undoable: number }[]) {
    if (usedBytes(store) <= budgetBytes) break;
    const members: string[] = JSON.parse(ids);
    const key = store.find(members[0] ?? "") ?? 0;
    const owners = store.sql("SELECT session FROM owners WHERE recording = ?").pluck().all(key) as string[];
    if (owners.some(isExempt)) continue;
    if (!dropUnlessLive(store, members)) continue;
    store.sweep();
    count += undoable;
  }
  return count;
}

/** Makes another Session, such as a fork, a co-owner of all of a Session's recordings. */
export function shareRecordings(store: Store, from: string, to: string): void {
  store.sql("INSERT OR IGNORE INTO owners SELECT ?, recording FROM owners WHERE session = ?").run(to, from);
  store.database.pragma("wal_checkpoint(PASSIVE)");
}

/** Deletes the recordings that only these Sessions own. */
export function forgetSessions(store: Store, sessions: readonly string[]): void {
  for (const session of sessions) store.sql("DELETE FROM owners WHERE session = ?").run(session);
  const orphans = store.sql("SELECT id FROM recordings WHERE run != ? AND key NOT IN (SELECT recording FROM owners)");
  for (const id of orphans.pluck().all(CACHE_RUN) as string[]) dropUnlessLive(store, [id]);
  for (const session of sessions) new Standings(store).forget(session);
  store.sweep();
}

/** Deletes the caches, and the recordings of Sessions that no longer exist. */
export function pruneStore(store: Store, exists: (session: string) => boolean): void {
  for (const id of store.sql("SELECT id FROM recordings WHERE run = ?").pluck().all(CACHE_RUN) as string[]) {
    dropUnlessLive(store, [id]);
  }
  const owners = store.sql("SELECT DISTINCT session FROM owners").pluck().all() as string[];
  const gone = owners.filter((session) => !exists(session));
  forgetSessions(store, gone);
}

/** Deletes the recordings, unless one of them is still open. Returns whether it did. */
function dropUnlessLive(store: Store, ids: readonly string[]): boolean {
  return store.exclusively(() => {
    const live = readMarkers(store.directory).flatMap(({ recording, scanIndex }) => [recording, scanIndex]);
    if (ids.some((id) => live.includes(id))) return false;
    for (const id of ids) store.drop(id);
    return true;
  });
}
