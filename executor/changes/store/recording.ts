// Writes the recording of one Run segment: a log of changes, and the backups ("originals") that the log refers to.

import { randomBytes } from "node:crypto";
import {
  closeSync,
  fstatSync,
  fsyncSync,
  linkSync,
  lstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { syncDirectory } from "../../../proto/sys/disk.ts";
import { codeOf, isNoSpaceError, rethrowIfBug } from "../../../proto/sys/errors.ts";
import { MAX_CHUNKED_BYTES } from "../../base/limits.ts";
import { cloneOrCopy, tryClone } from "../../files/clone.ts";
import { parentOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import type { Change, HeadPosition } from "../change.ts";
import type { Workspace } from "../workspace.ts";
import { CACHE_RUN, freeBytes } from "./budget.ts";
import { openPlainBackup, plainBackupPathOf, readPlainBackup } from "./contents.ts";
import { JsonLinesLog } from "./log.ts";
import type { RecordingIdentity, Store } from "./store.ts";

/** One line of a recording's log. */
export interface RecordingLine {
  /** The HEAD position for the changes that follow. It is null outside a git repository. */
  position?: HeadPosition | null;
  /**
   * While a command runs without the write barrier, this is the length of the scan index's log (see
   * record/scan-index.ts) from before it started. It is null once the command has ended.
   */
  scanning?: number | null;
  /** The effect that follows edits these paths or globs by hand. An empty list marks its end. */
  edits?: string[];
  /** A change is about to happen. If no `ended` follows, it is still in progress or the executor crashed. */
  began?: Change;
  ended?: Change;
  /** The new content of the path's last change, if that was stored after the change ended. */
  result?: { path: string; hash: string };
  /** The outermost git-ignored path that contains `paths`. It is empty for source files. */
  ignoredAs?: string;
  /** `paths` may contain secrets, so diffs omit their content. */
  sensitive?: boolean;
  paths?: string[];
}

/** The errors that mean that a hard link is not possible here. */
const LINK_UNSUPPORTED_CODES = ["EXDEV", "EPERM", "EMLINK", "ENOTSUP", "EEXIST"];
const CLONE_PREFIX = "clone-";
/** The free disk space is not checked for smaller copies. */
const MAX_UNCHECKED_COPY_BYTES: number = 1024 * 1024;

export class Recording {
  readonly id: string;
  /** The recording's row id in the store's database. */
  readonly key: number;
  readonly #workspace: Workspace;
  readonly #store: Store;
  readonly #log: JsonLinesLog<RecordingLine>;
  /** A random prefix keeps this instance's file names from colliding with those of an earlier executor. */
  readonly #filePrefix: string = randomBytes(4).toString("hex");
  readonly #isCache: boolean;
  #files = 0;
  /** The total size of the files that were backed up as plain copies. */
  #copiedBytes = 0;
  #hasNewFiles = true;
  #isNew = true;

  constructor(workspace: Workspace, identity: RecordingIdentity) {
    this.id = identity.id;
    this.key = workspace.store.register(identity);
    this.#isCache = identity.run === CACHE_RUN;
    this.#workspace = workspace;
    this.#store = workspace.store;
    mkdirSync(this.#store.directoryOf(this.id), { recursive: true, mode: 0o700 });
    this.#log = new JsonLinesLog(logPathOf(this.#store, this.id));
  }

  get logLength(): number {
    return this.#log.length;
  }

  /** Commits the store first, so that the log never refers to content that is missing. */
  append(lines: readonly RecordingLine[]): void {
    this.#store.commit();
    this.#log.append(lines);
  }

  sync(): void {
    const directory = this.#store.directoryOf(this.id);
    if (this.#isNew) syncDirectory(dirname(directory));
    if (this.#hasNewFiles) syncDirectory(directory);
    this.#isNew = false;
    this.#hasNewFiles = false;
    this.#store.sync();
    this.#log.sync();
  }

  close(): void {
    this.#log.close();
  }

  /**
   * Backs up a file, and returns its entry with a reference to the backup. Throws with the reason if there is no room.
   */
  copy(path: string, entry: Entry): Entry {
    const { tree } = this.#workspace;
    if (kindOf(entry) !== "file") return entry;
    // Older Runs are evicted to make room, so only this recording's own backups count against the budget.
    if (!this.#isCache) checkBudget(this.#workspace, this.#copiedBytes + this.#store.addedBy(this.key) + entry.size);
    if (entry.size > MAX_UNCHECKED_COPY_BYTES) checkRoom(this.#workspace, entry.size);
    if (entry.size <= MAX_CHUNKED_BYTES || this.#workspace.isSensitive(path)) {
      return this.#putChunks(entry, tree.open(path));
    }
    const file = this.#newFile();
    tree.withAccess(path, () =>
      tree.pinFile(path, (pinned) => copyDurably(pinned, plainBackupPathOf(this.#store, file))),
    );
    this.#copiedBytes += entry.size;
    return { ...entry, file };
  }

  /**
   * Backs up a file as a copy-on-write clone, which needs no room. Returns undefined if the file cannot be cloned into
   * the store.
   */
  clone(path: string, entry: Entry): Entry | undefined {
    const file = this.#newFile(`${CLONE_PREFIX}${this.#filePrefix}-${this.#files}`);
    const location = plainBackupPathOf(this.#store, file);
    try {
      if (!this.#workspace.tree.pinFile(path, (pinned) => tryClone(pinned, location))) return undefined;
    } catch (error) {
      // The file has just gone, or its directory may not be entered.
      rethrowIfBug(error);
      return undefined;
    }
    syncFile(location);
    return { ...entry, file };
  }

  /** Backs up a file by hard-linking it into the store. Returns undefined if a hard link is not possible. */
  link(path: string, entry: Entry, name?: string): Entry | undefined {
    const { tree } = this.#workspace;
    const file = this.#newFile(name);
    try {
      tree.withAccess(parentOf(path), () =>
        tree.pinParent(path, (pinned) => linkSync(pinned, plainBackupPathOf(this.#store, file))),
      );
      return { ...entry, file };
    } catch (error) {
      if (LINK_UNSUPPORTED_CODES.includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  }

  /** Adds a reference to content that another recording stored, so that it survives that recording's eviction. */
  claim(entry: Entry | undefined): Entry | undefined {
    if (entry?.hash) this.#store.claim(this.key, entry.hash);
    if (!entry?.file) return entry;
    const file = this.#newFile();
    linkSync(plainBackupPathOf(this.#store, entry.file), plainBackupPathOf(this.#store, file));
    return { ...entry, file };
  }

  /** Copies `entry.file` into the encrypted chunks. The file can be deleted once the returned entry is in the log. */
  seal({ file = "", ...entry }: Entry): Entry {
    return this.#putChunks(entry, openPlainBackup(this.#store, file));
  }

  /**
   * Returns the disk usage of the log and the backup files. A hard link to a file in the workspace counts as 0. So does
   * a clone, until its file changes and a Run's recording claims it under another name.
   */
  measureBytes(): number {
    const directory = this.#store.directoryOf(this.id);
    const sizes = readdirSync(directory).map((name) => {
      const stats = lstatSync(join(directory, name));
      const sharesBlocks = name.startsWith(CLONE_PREFIX) || (isMovedLink(name) && stats.nlink > 1);
      return sharesBlocks ? 0 : stats.blocks * 512;
    });
    return sizes.reduce((sum, size) => sum + size, 0);
  }

  #putChunks(entry: Entry, descriptor: number): Entry {
    try {
      const { size } = fstatSync(descriptor);
      return { ...entry, size, hash: this.#store.putFile(this.key, descriptor, size) };
    } finally {
      closeSync(descriptor);
    }
  }

  #newFile(name = `${this.#filePrefix}-${this.#files}`): string {
    this.#files += 1;
    this.#hasNewFiles = true;
    return `recordings/${this.id}/${name}`;
  }
}

export function logPathOf(store: Store, id: string): string {
  return join(store.directoryOf(id), "log");
}

/** Returns the name for a hard-linked backup of a file that stays in the workspace. It can be looked up by inode. */
export function movedLinkName({ ino }: { ino: bigint }): string {
  return `moved-${ino}`;
}

export function isMovedLink(file: string): boolean {
  return !isAbsolute(file) && basename(file).startsWith("moved-");
}

/** Replaces a hard-linked backup with a real copy, so that a write through another link does not change it. */
export function detachLink(workspace: Workspace, file: string): void {
  const { store } = workspace;
  const location = plainBackupPathOf(store, file);
  const copy = plainBackupPathOf(store, `${file}.copy`);
  checkRoom(workspace, lstatSync(location).size);
  readPlainBackup(store, file, (source) => copyDurably(source, copy));
  renameSync(copy, location);
  syncDirectory(dirname(location.toString()));
}

/** Throws an error with advice if that many bytes exceed the undo budget or the free disk space. */
export function checkRoom(workspace: Workspace, bytes: number): void {
  checkBudget(workspace, bytes);
  const free = freeBytes(workspace.store);
  if (bytes <= free) return;
  const spare = `the disk of Qi's home has ${formatSize(free)} to spare`;
  throw new NoRoomError(`${formatSize(bytes)} must be kept, and ${spare}. The user can free some space`);
}

function checkBudget({ budgetBytes }: Workspace, bytes: number): void {
  if (bytes <= budgetBytes) return;
  const remedy = "raise max_gb under [undo] in config.toml";
  throw new NoRoomError(
    `${formatSize(bytes)} must be kept, and undo may use ${formatSize(budgetBytes)}. The user can ${remedy}`,
  );
}

export function formatSize(bytes: number): string {
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

function copyDurably(source: Buffer, destination: Buffer): void {
  try {
    cloneOrCopy(source, destination);
    syncFile(destination);
  } catch (error) {
    rmSync(destination, { force: true });
    throw error;
  }
}

function syncFile(path: Buffer): void {
  const descriptor = openSync(path, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}

/** An original does not fit on the disk, or in the store's budget. */
class NoRoomError extends Error {}

export function isOutOfSpace(error: unknown): boolean {
  return error instanceof NoRoomError || isNoSpaceError(error);
}
