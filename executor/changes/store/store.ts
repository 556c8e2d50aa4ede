// The home's store of originals. Content lies in one database, in sealed chunks that versions share. Each recording
// has a directory beside it, for its log and for the files that were kept whole.
import { createHash, type Hash, randomUUID } from "node:crypto";
import { closeSync, existsSync, fdatasyncSync, mkdirSync, openSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { changesDirectory, statePath } from "../../../proto/sys/paths.ts";
import { sealingKey, sealWith, unsealWith } from "../../../proto/sys/seal.ts";
import { type Database, openDatabase, type Statement } from "../../../proto/sys/sqlite.ts";
import { chunksOf, chunksOfFile } from "./chunks.ts";

const MIGRATIONS = [
  `CREATE TABLE recordings (
     key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, run TEXT NOT NULL,
     time INTEGER NOT NULL, file_bytes INTEGER NOT NULL DEFAULT 0);
   CREATE TABLE owners (session TEXT NOT NULL, recording INTEGER NOT NULL, PRIMARY KEY (session, recording)) WITHOUT ROWID;
   CREATE INDEX owners_by_recording ON owners (recording);
   CREATE TABLE blobs (key INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE, is_list INTEGER NOT NULL, data BLOB NOT NULL);
   CREATE TABLE uses (recording INTEGER NOT NULL, blob INTEGER NOT NULL, PRIMARY KEY (recording, blob)) WITHOUT ROWID;
   CREATE INDEX uses_by_blob ON uses (blob);`,
];
const HASH_BYTES = 32;
/** Several threads write to the database, so each transaction is kept this small. */
const BATCH_BYTES: number = 8 * 1024 * 1024;
const BATCH_BLOBS = 1000;
const BUSY_TIMEOUT_MS = 120_000;

/** Names a recording, and says what it belongs to. */
export interface RecordingIdentity {
  id: string;
  /** Recordings of the same Run age out together. */
  run: string;
  /** A cache has no Session. */
  session?: string;
}

interface Blob {
  recording: number;
  hash: Buffer;
  /** The data is the hashes of a larger content's chunks. */
  isList: boolean;
  data: Buffer;
}

export class Store {
  readonly directory: string;
  readonly database: Database;
  /** This is called between chunks, for work that cannot wait until a large file has been read. */
  onPause: () => void = () => {};
  readonly #home: string;
  readonly #key: Buffer;
  readonly #statements = new Map<string, Statement>();
  /** For each recording, the bytes of the content that it was the first to have. */
  readonly #added = new Map<number, number>();
  #pending: Blob[] = [];
  #pendingBytes = 0;
  #isUnsynced = false;

  constructor(home: string) {
    this.#home = home;
    this.directory = changesDirectory(home);
    this.database = openDatabase(join(this.directory, "store.db"), MIGRATIONS, { shrinks: true });
    this.database.pragma(`busy_timeout = ${BUSY_TIMEOUT_MS}`);
    // A build keeps hundreds of originals in a second, so `sync` covers many commits at once.
    this.database.pragma("synchronous = NORMAL");
    this.database.pragma("cache_size = -4096");
    this.database.pragma("wal_autocheckpoint = 1000");
    this.database.pragma(`journal_size_limit = ${BATCH_BYTES}`);
    this.#key = this.exclusively(() => sealingKey(this.directory));
  }

  sql(text: string): Statement {
    const statement = this.#statements.get(text) ?? this.database.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }

  /** Runs `work` in a transaction, while no other thread writes. */
  exclusively<T>(work: () => T): T {
    return this.database.transaction(work).immediate();
  }

  /** Returns the key by which content is put for a recording, and adds the recording if it is new. */
  register({ id, run, session }: RecordingIdentity): number {
    const known = this.find(id);
    if (known !== undefined) return known;
    return this.exclusively(() => {
      this.sql("INSERT OR IGNORE INTO recordings (id, run, time) VALUES (?, ?, ?)").run(id, run, Date.now());
      const key = this.find(id) as number;
      this.#isUnsynced = true;
      if (session) this.sql("INSERT OR IGNORE INTO owners VALUES (?, ?)").run(session, key);
      return key;
    });
  }

  /** Returns undefined for a recording that has aged out, or never was. */
  find(id: string): number | undefined {
    return this.sql("SELECT key FROM recordings WHERE id = ?").pluck().get(id) as number | undefined;
  }

  directoryOf(id: string): string {
    return join(this.directory, "recordings", id);
  }

  /** Returns the content's hash. The content can be read after the next `commit`. */
  put(recording: number, bytes: Buffer): string {
    return this.#putChunks(recording, [chunksOf(bytes)]);
  }

  putFile(recording: number, descriptor: number, size: number): string {
    return this.#putChunks(recording, chunksOfFile(descriptor, size));
  }

  /** Keeps content that the store already has for one more recording. Returns false if it has gone. */
  claim(recording: number, hash: string): boolean {
    const row = this.#row(Buffer.from(hash, "hex"));
    if (!row) return false;
    const whole = Buffer.from(hash, "hex");
    const chunks = row.is_list ? splitHashes(row.data) : [];
    for (const each of [whole, ...chunks]) this.#add({ recording, hash: each, isList: false, data: Buffer.of() });
    return true;
  }

  /** Makes all that has been put readable, and survive the executor's death. */
  commit(): void {
    const blobs = this.#pending;
    this.#isUnsynced ||= blobs.length > 0;
    this.#pending = [];
    this.#pendingBytes = 0;
    if (blobs.length > 0) {
      this.exclusively(() => {
        for (const blob of blobs) this.#insert(blob);
      });
    }
  }

  /** Makes all that has been put survive a power cut. */
  sync(): void {
    this.commit();
    if (!this.#isUnsynced) return;
    // SQLite has no call for this, and holds no lock on that file that closing it would drop.
    const descriptor = openSync(join(this.directory, "store.db-wal"), "r");
    try {
      fdatasyncSync(descriptor);
    } finally {
      closeSync(descriptor);
    }
    this.#isUnsynced = false;
  }

  /** Returns how much the store has grown by what this thread has committed for a recording. */
  addedBy(recording: number): number {
    return this.#added.get(recording) ?? 0;
  }

  has(hash: string): boolean {
    return this.sql("SELECT 1 FROM blobs WHERE hash = ?").get(Buffer.from(hash, "hex")) !== undefined;
  }

  /** Throws if a chunk is missing or damaged. */
  *read(hash: string): Generator<Buffer> {
    const top = this.#row(Buffer.from(hash, "hex"));
    for (const part of top?.is_list ? splitHashes(top.data) : [undefined]) {
      const row = part ? this.#row(part) : top;
      const bytes = row && unsealWith(this.#key, row.data);
      if (!bytes) throw new Error(`The content ${hash} is missing from ${this.directory}, or is damaged.`);
      yield bytes;
    }
  }

  get(hash: string): Buffer | undefined {
    return this.has(hash) ? Buffer.concat([...this.read(hash)]) : undefined;
  }

  /** Takes a recording out at once. `sweep` then frees its content, and emptying the trash its files. */
  drop(id: string): void {
    this.exclusively(() => {
      this.sql("DELETE FROM owners WHERE recording = ?").run(this.find(id) ?? 0);
      this.sql("DELETE FROM recordings WHERE id = ?").run(id);
      if (!existsSync(this.directoryOf(id))) return;
      const trash = statePath(this.#home, "trash", randomUUID());
      mkdirSync(dirname(trash), { recursive: true, mode: 0o700 });
      renameSync(this.directoryOf(id), trash);
    });
  }

  /** Frees the content that only dropped recordings used. */
  sweep(): void {
    const next = this.sql("SELECT min(recording) FROM uses WHERE recording > ?").pluck();
    for (let key = next.get(0); key !== null; key = next.get(key)) {
      const isDropped = !this.sql("SELECT 1 FROM recordings WHERE key = ?").get(key);
      let hasMore = isDropped;
      while (hasMore) hasMore = this.#sweepSome(key as number);
    }
    this.database.pragma("wal_checkpoint(TRUNCATE)");
  }

  /** Frees one batch, and returns whether there was anything to free. */
  #sweepSome(recording: number): boolean {
    return this.exclusively(() => {
      const blobs = this.sql("SELECT blob FROM uses WHERE recording = ? LIMIT ?").pluck().all(recording, BATCH_BLOBS);
      for (const blob of blobs) {
        this.sql("DELETE FROM uses WHERE recording = ? AND blob = ?").run(recording, blob);
        this.sql("DELETE FROM blobs WHERE key = ? AND NOT EXISTS (SELECT 1 FROM uses WHERE blob = ?)").run(blob, blob);
      }
      return blobs.length > 0;
    });
  }

  #putChunks(recording: number, batches: Iterable<Buffer[]>): string {
    const hashes: Buffer[] = [];
    let whole: Hash | undefined;
    let first: Buffer = Buffer.of();
    for (const chunks of batches) {
      for (const data of chunks) {
        // The content of one chunk has that chunk's hash, so most files are hashed only once.
        if (hashes.length === 0) first = data;
        else whole = (whole ?? createHash("sha256").update(first)).update(data);
        const hash = createHash("sha256").update(data).digest();
        hashes.push(hash);
        this.#add({ recording, hash, isList: false, data });
        this.onPause();
      }
    }
    const hash = whole?.digest() ?? hashes[0] ?? createHash("sha256").digest();
    if (hashes.length !== 1) this.#add({ recording, hash, isList: true, data: Buffer.concat(hashes) });
    return hash.toString("hex");
  }

  #add(blob: Blob): void {
    this.#pending.push(blob);
    this.#pendingBytes += blob.data.length;
    if (this.#pendingBytes > BATCH_BYTES || this.#pending.length > BATCH_BLOBS) this.commit();
  }

  /** A blob with no data, other than an empty list, only claims one that is there. */
  #insert({ recording, hash, isList, data }: Blob): void {
    let key = this.sql("SELECT key FROM blobs WHERE hash = ?").pluck().get(hash);
    if (key === undefined) {
      if (!isList && data.length === 0) throw new Error(`The content ${hash.toString("hex")} has just aged out.`);
      const insert = this.sql("INSERT INTO blobs (hash, is_list, data) VALUES (?, ?, ?)");
      key = insert.run(hash, Number(isList), isList ? data : sealWith(this.#key, data)).lastInsertRowid;
      this.#added.set(recording, this.addedBy(recording) + data.length);
    }
    this.sql("INSERT OR IGNORE INTO uses VALUES (?, ?)").run(recording, key);
  }

  #row(hash: Buffer): { is_list: number; data: Buffer } | undefined {
    const row = this.sql("SELECT is_list, data FROM blobs WHERE hash = ?").get(hash);
    return row as { is_list: number; data: Buffer } | undefined;
  }
}

function splitHashes(list: Buffer): Buffer[] {
  return Array.from({ length: list.length / HASH_BYTES }, (_, index) =>
    list.subarray(index * HASH_BYTES, (index + 1) * HASH_BYTES),
  );
}
