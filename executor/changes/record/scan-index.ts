// An index of every file of a workspace as scans last saw it, with its content. It outlasts Runs, so that only the
// first scan reads everything. It is a cache in the store, and the Sessions in one workspace share it.
import { renameSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../../../proto/sys/hash.ts";
import type { Entry } from "../../files/tree/entry.ts";
import { CACHE_RUN } from "../store/budget.ts";
import { readMarkers } from "../store/live-markers.ts";
import { JsonLinesLog, readLog } from "../store/log.ts";
import { Recording } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";

/** One line of the index. Without an entry, the path has gone. */
export interface IndexedPath {
  path: string;
  entry?: Entry;
  /** The file's change token, if an equal one would prove the file unchanged. */
  token?: string;
}

/** Earlier versions are dropped once they take this much, and as much as the present ones. */
const MIN_STALE_BYTES: number = 64 * 1024 * 1024;
/** What a line costs beside its content. */
const LINE_BYTES = 300;

export function scanIndexIdOf({ scope }: Workspace): string {
  return sha256(`scan ${scope.workspace}`);
}

export class ScanIndex {
  readonly entries: Map<string, IndexedPath> = new Map();
  readonly recording: Recording;
  readonly #workspace: Workspace;
  readonly #path: string;
  readonly #log: JsonLinesLog<IndexedPath>;
  #readTo = 0;
  #staleBytes = 0;

  /**
   * With a `length`, this opens the index as it was when its log had that length. A marker must name the index first.
   */
  constructor(workspace: Workspace, length?: number) {
    const { store } = workspace;
    const id = scanIndexIdOf(workspace);
    this.#workspace = workspace;
    // This waits for another Session that is dropping the index.
    store.exclusively(() => store.sql("UPDATE recordings SET time = ? WHERE id = ?").run(Date.now(), id));
    this.recording = new Recording(workspace, { id, run: CACHE_RUN });
    this.#path = join(store.directoryOf(id), "index");
    this.#log = new JsonLinesLog(this.#path);
    this.catchUp(length);
  }

  get length(): number {
    return this.#log.length;
  }

  /** Takes in what other Sessions' scans have found. */
  catchUp(end?: number): void {
    const read = readLog<IndexedPath>(this.#path, this.#readTo, end);
    for (const line of read.lines) this.#set(line);
    this.#readTo = read.end;
  }

  update(lines: readonly IndexedPath[]): void {
    if (lines.length === 0) return;
    const isCurrent = this.#readTo === this.length;
    this.#workspace.store.sync();
    this.#log.append(lines);
    this.#log.sync();
    for (const line of lines) this.#set(line);
    if (isCurrent) this.#readTo = this.length;
  }

  /** Call it after the Session's marker has gone. */
  close(): void {
    const { store } = this.#workspace;
    const { id, key } = this.recording;
    store.sql("UPDATE recordings SET file_bytes = ? WHERE key = ?").run(this.recording.measureBytes(), key);
    const presentBytes = [...this.entries.values()].reduce((sum, line) => sum + bytesOf(line), 0);
    if (this.#staleBytes > Math.max(MIN_STALE_BYTES, presentBytes)) {
      store.exclusively(() => {
        if (!readMarkers(store.directory).some(({ scanIndex }) => scanIndex === id)) this.#compact();
      });
      store.sweep();
    }
    this.#log.close();
    this.recording.close();
  }

  /**
   * Puts a recording that has only the present versions in this one's place. Files that were kept whole are not taken
   * along.
   */
  #compact(): void {
    const { store } = this.#workspace;
    const { id } = this.recording;
    const present = [...this.entries.values()].filter(({ entry }) => !entry?.file);
    store.drop(id);
    const successor = new Recording(this.#workspace, { id, run: CACHE_RUN });
    for (const { entry } of present) successor.claim(entry);
    store.sync();
    successor.close();
    const log = new JsonLinesLog<IndexedPath>(`${this.#path}.new`);
    log.append(present);
    log.close();
    renameSync(`${this.#path}.new`, this.#path);
  }

  #set(line: IndexedPath): void {
    const earlier = this.entries.get(line.path);
    if (earlier) this.#staleBytes += earlier.entry?.hash === line.entry?.hash ? LINE_BYTES : bytesOf(earlier);
    if (line.entry) this.entries.set(line.path, line);
    else this.entries.delete(line.path);
  }
}

function bytesOf({ entry }: IndexedPath): number {
  return LINE_BYTES + (entry?.hash || entry?.file ? entry.size : 0);
}
