// The recorder for commands that run without the write barrier. It backs up every file before a command runs, and
// compares afterwards, so it cannot tell who changed a file in between.

import type { BigIntStats } from "node:fs";
import { messageOf, rethrowIfBug } from "../../../proto/sys/errors.ts";
import { logIfBug } from "../../base/bugs.ts";
import {
  MAX_CHUNKED_BYTES,
  MAX_SECRET_FILE_BYTES,
  MIN_BYTES_FOR_PROGRESS,
  MIN_FILES_FOR_PROGRESS,
} from "../../base/limits.ts";
import { readAttributes } from "../../files/tree/attributes.ts";
import { decodePath, parentOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, isContentKept, kindOf } from "../../files/tree/entry.ts";
import { changeTokenOf } from "../../files/tree/file-tree.ts";
import { type Change, isUnchanged } from "../change.ts";
import { gitFileOf, packedRefsFor } from "../git-files.ts";
import { checkRoom, formatSize, type Recording } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { HeadReader } from "./head-reader.ts";
import { changedWithinClockTick, NewContentKeeper, type Recorder } from "./recorder.ts";
import type { IndexedPath, ScanIndex } from "./scan-index.ts";

export interface ScanListener {
  /** True if the WriteRecorder has already recorded the file's current state. */
  hasRecorded(path: string, stats: BigIntStats | undefined): boolean;
  /** Reports progress. It throws to cancel the scan that precedes a command. */
  progress(text?: string): void;
}

const MAX_NAMED_PATHS = 3;

export class ScanRecorder implements Recorder {
  readonly index: ScanIndex;
  #workspace: Workspace;
  #recording: Recording;
  readonly #listener: ScanListener;
  /** Each repository's HEAD at the last scan. This is undefined during crash recovery. */
  #positions: HeadReader | undefined;

  constructor(workspace: Workspace, recording: Recording, index: ScanIndex, listener: ScanListener) {
    this.index = index;
    this.#workspace = workspace;
    this.#recording = recording;
    this.#listener = listener;
  }

  use(workspace: Workspace, recording: Recording): void {
    this.#workspace = workspace;
    this.#recording = recording;
  }

  /**
   * Makes sure that every file's current content is backed up. If there is no room, the error names the largest paths.
   */
  prepare(background: boolean): void {
    if (background) {
      this.#recordChanges();
    } else {
      this.index.catchUp();
      this.index.update(this.#findDifferences().map(([path, stats]) => this.#describe(path, stats)));
    }
    this.#backUpAll();
    this.#readPositions();
  }

  settle(background: boolean): void {
    this.#recordChanges();
    // A background task may overwrite these files before the next command starts, so they are backed up now.
    if (background) this.#backUpAll();
  }

  close(): void {
    this.index.close();
  }

  #recordChanges(): void {
    const results = new NewContentKeeper(this.#workspace, this.#recording);
    const updates: IndexedPath[] = [];
    const changes: Change[] = [];
    for (const [path, stats] of this.#findDifferences()) {
      const found = this.#describe(path, stats);
      const before = this.#makeComparable(this.index.entries.get(path)?.entry, found.entry);
      const after = found.entry && results.keep(path, before, found.entry);
      const change = { path, before, after, uncertain: true };
      const isSame = isUnchanged(change);
      const recorded = isSame ? toTimeChange(change) : change;
      if (recorded && !this.#listener.hasRecorded(path, stats)) changes.push(recorded);
      updates.push(isSame && after ? { ...found, entry: { ...after, hash: before?.hash, file: before?.file } } : found);
    }
    const lines = [...changes, ...this.#listPackedRefsFor(changes)].map((change) => ({
      position: this.#positions?.positionOfFile(change.path) ?? null,
      ended: { ...change, before: this.#recording.claim(change.before) },
    }));
    if (lines.length > 0) {
      this.#recording.append(lines);
      this.#recording.sync();
    }
    this.index.update(updates);
    this.#readPositions();
  }

  /**
   * A backup that is a copy-on-write clone has no hash. It is copied into the store's chunks, which gives it one, if
   * only a hash can tell whether its file has changed.
   */
  #makeComparable(before: Entry | undefined, now: Entry | undefined): Entry | undefined {
    if (!before?.file || before.size !== now?.size || before.size > MAX_CHUNKED_BYTES) return before;
    try {
      return this.index.recording.seal(before);
    } catch (error) {
      // The clone is still a backup, and the comparison falls back on the mtime.
      logIfBug(error);
      return before;
    }
  }

  #readPositions(): void {
    const tops = new Set(["."]);
    for (const path of this.index.entries.keys()) {
      if (path.endsWith("/.git")) tops.add(parentOf(path));
    }
    this.#positions = new HeadReader(this.#workspace, (directory) => tops.has(directory));
    for (const top of tops) this.#positions.positionOfDirectory(top);
  }

  /** An undo needs `packed-refs` as it was when a loose ref changed, even if that file did not change itself. */
  #listPackedRefsFor(changes: readonly Change[]): Change[] {
    const paths = new Set(changes.flatMap(({ path }) => packedRefsFor(path) ?? []));
    for (const { path } of changes) paths.delete(path);
    return [...paths].map((path) => {
      const entry = this.index.entries.get(path)?.entry;
      return { path, before: entry, after: entry };
    });
  }

  #findDifferences(): [string, BigIntStats | undefined][] {
    const { tree, roots } = this.#workspace;
    const differences: [string, BigIntStats | undefined][] = [];
    const seen = new Set<string>();
    tree.refresh();
    for (const root of roots) {
      for (const [path, stats] of tree.walk(root.path)) {
        seen.add(path);
        const known = this.index.entries.get(path);
        // A directory's token does not show a change of its attributes.
        const hasNewAttributes = stats.isDirectory() && readAttributes(tree.locate(path)) !== known?.entry?.attributes;
        if (known?.token !== changeTokenOf(stats) || hasNewAttributes) differences.push([path, stats]);
      }
    }
    for (const path of this.index.entries.keys()) {
      if (!seen.has(path)) differences.push([path, undefined]);
    }
    return differences;
  }

  /** A file that changed within the last clock tick gets no change token, so that the next scan reads it again. */
  #describe(path: string, stats: BigIntStats | undefined): IndexedPath {
    if (!stats) return { path };
    const isSettled = stats.isDirectory() || !changedWithinClockTick(stats);
    return {
      path,
      entry: this.#workspace.tree.describe(path, stats),
      token: isSettled ? changeTokenOf(stats) : undefined,
    };
  }

  #listWithoutBackup(): IndexedPath[] {
    return [...this.index.entries.values()].filter(({ entry }) => kindOf(entry) === "file" && !isContentKept(entry));
  }

  /** Clones the large files. A clone is not encrypted, so files that are sensitive or may hold a secret are left out. */
  #cloneLargeFiles(): void {
    const cloned: IndexedPath[] = [];
    try {
      for (const { path, entry, token } of this.#listWithoutBackup()) {
        if (!entry || entry.size <= MAX_SECRET_FILE_BYTES || this.#workspace.isSensitive(path)) continue;
        this.#listener.progress();
        const clone = this.index.recording.clone(path, entry);
        if (clone) cloned.push({ path, entry: clone, token });
      }
    } finally {
      if (cloned.length > 0) this.index.recording.sync();
      this.index.update(cloned);
    }
  }

  #backUpAll(): void {
    this.#cloneLargeFiles();
    const files = this.#listWithoutBackup();
    const total = files.reduce((sum, { entry }) => sum + (entry?.size ?? 0), 0);
    try {
      if (total > 0) checkRoom(this.#workspace, total);
    } catch (error) {
      rethrowIfBug(error);
      throw new Error(`${messageOf(error)}, or move what is largest out of the workspace: ${describeLargest(files)}`);
    }
    const takesLong = files.length >= MIN_FILES_FOR_PROGRESS || total >= MIN_BYTES_FOR_PROGRESS;
    const kept: IndexedPath[] = [];
    try {
      for (const file of files) {
        const text = `Keeping the originals for undo: ${kept.length} of ${files.length} files`;
        this.#listener.progress(takesLong ? text : undefined);
        kept.push({ ...file, entry: file.entry && this.#copy(file.path, file.entry) });
      }
    } finally {
      this.index.update(kept);
    }
  }

  /** Backs up one file. It is skipped if it has just been deleted or replaced, or if the user cannot read it. */
  #copy(path: string, entry: Entry): Entry {
    try {
      return this.index.recording.copy(path, entry);
    } catch (error) {
      // Node's file system errors start with the errno name.
      if (/^(ENOENT|ENOTDIR|EACCES|ELOOP|EISDIR)\b/.test(messageOf(error))) return entry;
      throw error;
    }
  }
}

/** Lists the largest top-level files and directories, with their sizes. */
function describeLargest(files: readonly IndexedPath[]): string {
  const sizes = new Map<string, number>();
  for (const { path, entry } of files) {
    // This cuts the path after its first component, not counting a leading "../".
    const top = path.replace(/(?<=[^./])\/.*/s, "/");
    sizes.set(top, (sizes.get(top) ?? 0) + (entry?.size ?? 0));
  }
  const largest = [...sizes].sort(([, a], [, b]) => b - a).slice(0, MAX_NAMED_PATHS);
  return largest.map(([path, size]) => `${decodePath(path)} (${formatSize(size)})`).join(", ");
}

/** Returns the change that the write barrier would have recorded, if a file has only been given a new mtime. */
function toTimeChange({ path, before, after }: Change): Change | undefined {
  if (!before || !after || kindOf(after) !== "file" || before.mtime === after.mtime || gitFileOf(path))
    return undefined;
  return { path, before: { ...after, mtime: before.mtime }, after, metadata: true };
}
