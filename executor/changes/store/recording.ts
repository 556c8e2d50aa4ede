// Writes what one Run segment changed: a log of changes, and the originals that they name.

import { randomBytes } from "node:crypto";
import {
  closeSync,
  constants,
  copyFileSync,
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
import { codeOf } from "../../../proto/sys/errors.ts";
import { MAX_CHUNKED_BYTES } from "../../base/limits.ts";
import { parentOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import type { Change, HeadPosition } from "../change.ts";
import type { Workspace } from "../workspace.ts";
import { CACHE_RUN, freeBytes } from "./budget.ts";
import { openWholeFile, readWholeFile, wholeFileOf } from "./contents.ts";
import { JsonLinesLog } from "./log.ts";
import type { RecordingIdentity, Store } from "./store.ts";

/** One line of a recording's log. */
export interface RecordingLine {
  /** Where HEAD stands for the changes that begin from here on. It is null outside git. */
  position?: HeadPosition | null;
  /**
   * While a scanned command runs, this is the length of the scan's index, which has the files as they were. Afterwards
   * it is null.
   */
  scanning?: number | null;
  /** A change is about to happen. Without its `ended`, the executor died under it. */
  began?: Change;
  ended?: Change;
  /** The content that the last change of a path left, where that was kept later. */
  result?: { path: string; hash: string };
  /** The outermost ignored path that `paths` lie in. It is empty for source files. */
  ignoredAs?: string;
  /** The content of `paths` is shown to nobody. */
  sensitive?: boolean;
  paths?: string[];
}

/** The errors with which a file system declines a hard link. */
const NO_LINK = ["EXDEV", "EPERM", "EMLINK", "ENOTSUP", "EEXIST"];
/** Smaller copies are made without asking how much room there is. */
const SMALL_BYTES: number = 1024 * 1024;

export class Recording {
  readonly id: string;
  readonly key: number;
  readonly #workspace: Workspace;
  readonly #store: Store;
  readonly #log: JsonLinesLog<RecordingLine>;
  /** This prefix tells this writer's files from those of an earlier executor. */
  readonly #filePrefix: string = randomBytes(4).toString("hex");
  readonly #isCache: boolean;
  #files = 0;
  /** The size of the files that were copied whole. */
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

  /** The content that the lines name is committed first. */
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

  /** Returns the entry with a copy of its content. Throws an error that says why, if there is no room. */
  copy(path: string, entry: Entry): Entry {
    const { tree } = this.#workspace;
    if (kindOf(entry) !== "file") return entry;
    // Earlier Runs age out to make room, so only this one's own copies can fill the budget.
    if (!this.#isCache) checkBudget(this.#workspace, this.#copiedBytes + this.#store.addedBy(this.key) + entry.size);
    if (entry.size > SMALL_BYTES) checkRoom(this.#workspace, entry.size);
    if (entry.size <= MAX_CHUNKED_BYTES || this.#workspace.isSensitive(path)) {
      return this.#putChunks(entry, tree.open(path));
    }
    const file = this.#newFile();
    tree.withAccess(path, () => copyDurably(tree.locate(path), wholeFileOf(this.#store, file)));
    this.#copiedBytes += entry.size;
    return { ...entry, file };
  }

  /** Keeps a file by a hard link, which copies nothing. Returns undefined where the file system makes none. */
  link(path: string, entry: Entry, name?: string): Entry | undefined {
    const { tree } = this.#workspace;
    const file = this.#newFile(name);
    try {
      tree.withAccess(parentOf(path), () => linkSync(tree.locate(path), wholeFileOf(this.#store, file)));
      return { ...entry, file };
    } catch (error) {
      if (NO_LINK.includes(codeOf(error) ?? "")) return undefined;
      throw error;
    }
  }

  /** Keeps content that another recording already has for this one too. */
  claim(entry: Entry | undefined): Entry | undefined {
    if (entry?.hash) this.#store.claim(this.key, entry.hash);
    if (!entry?.file) return entry;
    const file = this.#newFile();
    linkSync(wholeFileOf(this.#store, entry.file), wholeFileOf(this.#store, file));
    return { ...entry, file };
  }

  /** Moves a whole file's content into the sealed chunks. The file can go once the log has the new entry. */
  seal({ file = "", ...entry }: Entry): Entry {
    return this.#putChunks(entry, openWholeFile(this.#store, file));
  }

  /** Returns what the log and the whole files take on disk. A file that the workspace still has takes nothing. */
  measureBytes(): number {
    const directory = this.#store.directoryOf(this.id);
    const sizes = readdirSync(directory).map((name) => {
      const stats = lstatSync(join(directory, name));
      return isMovedLink(name) && stats.nlink > 1 ? 0 : stats.blocks * 512;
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

/** Names the link to a file that lives on in the workspace, so that it can be found by that file's inode. */
export function movedLinkName({ ino }: { ino: bigint }): string {
  return `moved-${ino}`;
}

export function isMovedLink(file: string): boolean {
  return !isAbsolute(file) && basename(file).startsWith("moved-");
}

/** Gives a hard link in the store an inode of its own, so that a write under another name leaves it as it is. */
export function detachLink(workspace: Workspace, file: string): void {
  const { store } = workspace;
  const place = wholeFileOf(store, file);
  const copy = wholeFileOf(store, `${file}.copy`);
  checkRoom(workspace, lstatSync(place).size);
  readWholeFile(store, file, (source) => copyDurably(source, copy));
  renameSync(copy, place);
  syncDirectory(dirname(place.toString()));
}

/** Throws an error that says what to do, if the store cannot take that much more. */
export function checkRoom(workspace: Workspace, bytes: number): void {
  checkBudget(workspace, bytes);
  const free = freeBytes(workspace.store);
  if (bytes <= free) return;
  const spare = `the disk of Qi's home has ${formatSize(free)} to spare`;
  throw new Error(`${formatSize(bytes)} must be kept, and ${spare}. The user can free some space`);
}

function checkBudget({ budgetBytes }: Workspace, bytes: number): void {
  if (bytes <= budgetBytes) return;
  const remedy = "raise max_gb under [undo] in config.toml";
  throw new Error(
    `${formatSize(bytes)} must be kept, and undo may use ${formatSize(budgetBytes)}. The user can ${remedy}`,
  );
}

export function formatSize(bytes: number): string {
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}

function copyDurably(source: Buffer, destination: Buffer): void {
  try {
    copyFileSync(source, destination, constants.COPYFILE_FICLONE);
    const descriptor = openSync(destination, "r");
    fsyncSync(descriptor);
    closeSync(descriptor);
  } catch (error) {
    rmSync(destination, { force: true });
    throw error;
  }
}
