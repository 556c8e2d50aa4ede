// The recorder that is notified before each change. It backs up the file at that point, and records the new state when
// the effect ends or the file is idle. It never records a path that it was not notified of.

import type { BigIntStats } from "node:fs";
import { logIfBug } from "../../base/bugs.ts";
import { ancestorsOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, isContentKept, kindOf } from "../../files/tree/entry.ts";
import { changeTokenOf } from "../../files/tree/file-tree.ts";
import type { Change, HeadPosition } from "../change.ts";
import { gitFileOf, packedRefsFor } from "../git-files.ts";
import { detachLink, isMovedLink, type Recording, type RecordingLine } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { HardLinks } from "./hard-links.ts";
import { HeadReader } from "./head-reader.ts";
import {
  type Access,
  copyLinkedOriginals,
  copyOriginalsOfUnlinkedFile,
  deletePlainBackups,
  isLinkTo,
  keepOriginal,
  shouldMoveToChunks,
} from "./originals.ts";
import { changedWithinClockTick, NewContentKeeper, type Recorder } from "./recorder.ts";

/** A change whose "before" state is recorded, and whose "after" state is not yet. */
export interface PendingChange {
  change: Change;
  /** See `changeTokenOf`. It is absent if the file changed so recently that an equal token would prove nothing. */
  token?: string;
  /** The backup is a hard link, and the workspace still has the same inode if the unlink failed. */
  isProvisional?: boolean;
  /** The pid of the last process that was about to change the file, and when. It is 0 for a file tool. */
  process: number;
  atMs: number;
}

/** True if a process may still write to the file of a pending change. */
export type StillWritingTest = (workspace: Workspace, pending: PendingChange) => boolean;

export class WriteRecorder implements Recorder {
  /** The pid of the process whose syscall is being handled. The barrier supplies this and `mayStillBeWriting`. */
  process = 0;
  /** Whether that process is git. Its changes are recorded apart from any others, so that they can be taken back. */
  isGit = false;
  mayStillBeWriting: StillWritingTest = () => false;
  #workspace: Workspace;
  #recording: Recording;
  readonly #pending = new Map<string, PendingChange>();
  /** Each file's last recorded state. If its change token still matches, it needs no new backup. */
  readonly #lastResults = new Map<string, { token: string; entry: Entry }>();
  /**
   * The backups of files that were opened for writing but not changed, by path, if they are plain files and not chunks
   * in the store. They are deleted on close.
   */
  readonly #unneededCopies = new Map<string, string>();
  #hardLinks = new HardLinks();
  #lines: RecordingLine[] = [];
  /** Backup files that can be deleted once `#lines` has been written to the log. */
  #obsolete: string[] = [];
  /** Cached HEAD positions, or undefined if they must be read again. `noted` is the last one written to the log. */
  #positions: { reader: HeadReader; noted?: HeadPosition | null } | undefined;
  #hasUnsyncedOriginals = false;
  /** True from `expectOwnWrites` until the effect ends. */
  #expectsOwnWrites = false;

  constructor(workspace: Workspace, recording: Recording) {
    this.#workspace = workspace;
    this.#recording = recording;
  }

  get hasPending(): boolean {
    return this.#pending.size > 0;
  }

  /** True if this recorder has already recorded the file's current state, or is about to. */
  hasRecorded(path: string, stats: BigIntStats | undefined): boolean {
    return this.#pending.has(path) || this.#lastResults.get(path)?.token === changeTokenOf(stats);
  }

  /**
   * Switches to another recording. Files with pending changes are backed up again there, as a task may have them open.
   */
  use(workspace: Workspace, recording: Recording): void {
    const open = [...this.#pending.values()];
    this.close();
    this.#workspace = workspace;
    this.#recording = recording;
    for (const { change, process } of open) {
      this.process = process;
      this.isGit = false;
      this.before("write", change.path);
    }
  }

  /** Takes over the unfinished changes of a crashed executor. */
  adopt(changes: readonly Change[]): void {
    for (const change of changes) {
      const isProvisional = change.before?.file !== undefined && !isMovedLink(change.before.file);
      this.#pending.set(change.path, { change: { ...change, uncertain: true }, isProvisional, process: 0, atMs: 0 });
    }
  }

  /**
   * Call this before the executor itself changes files, as a file tool or an undo does. Nothing shows when such a write
   * is over, so no change is finalised until the effect ends.
   */
  expectOwnWrites(): void {
    this.process = 0;
    this.isGit = false;
    this.#expectsOwnWrites = true;
  }

  /**
   * Call this before changing a path, which must contain no symlink. Throws if the backup fails, and the caller must
   * then not make the change.
   */
  before(access: Exclude<Access, "move">, givenPath: string): void {
    const { tree } = this.#workspace;
    tree.refresh();
    tree.checkLength(givenPath);
    const path = tree.canonicalCase(givenPath);
    const stats = tree.lstat(path);
    if (!canChange(access, stats)) return;
    this.#begin(access, path, stats);
    const isInPlace = access === "write" || access === "metadata";
    if (isInPlace && stats?.isFile() && stats.nlink > 1n) {
      if (access === "write") copyLinkedOriginals(this.#workspace, stats);
      this.#hardLinks.note(stats, path);
      for (const name of this.#hardLinks.namesOf(this.#workspace, stats)) this.#begin(access, name, stats);
    }
    this.#flush();
    if (this.#losesOnlyCopy(access, path, stats)) this.#sync();
  }

  /** Records the directories that are about to be made for a file. */
  beforeDirectoriesOf(path: string): void {
    for (const directory of ancestorsOf(path)) this.before("create", directory);
  }

  /**
   * Call this before a rename. A path outside the workspace, such as in /tmp, is undefined. `exchange` swaps the two.
   */
  beforeMove(from: string | undefined, to: string | undefined, exchange = false): void {
    const { tree } = this.#workspace;
    tree.refresh();
    if (from) tree.checkLength(from);
    const source = from && tree.canonicalCase(from);
    if (source && !tree.lstat(source)) return;
    // On a case-insensitive file system, a rename that only changes case must keep the new spelling.
    const destination = to && (tree.canonicalCase(to) === source ? to : tree.canonicalCase(to));
    if (destination) this.#begin(exchange ? "move" : "remove", destination, tree.stat(destination));
    if (source) this.#beginMove(source, destination);
    if (destination && exchange) this.#beginMove(destination, source);
    this.#flush();
    if (destination && !exchange && this.#losesOnlyCopy("remove", destination, tree.stat(destination))) this.#sync();
  }

  beforeLink(from: string | undefined, to: string): void {
    const stats = from === undefined ? undefined : this.#workspace.tree.lstat(from);
    if (from && stats) {
      this.#hardLinks.note(stats, from, to);
      this.#detachProvisionalLink(from, stats);
    }
    this.before("create", to);
  }

  /**
   * Call this before an unlinked file is changed through an open descriptor. The store or the workspace may have other
   * hard links to it.
   */
  beforeUnlinkedFileChange(access: "write" | "metadata", stats: BigIntStats): void {
    if (!stats.isFile() || stats.nlink === 0n) return;
    const detached = access === "write" ? copyOriginalsOfUnlinkedFile(this.#workspace, stats) : 0;
    if (detached >= stats.nlink) return;
    this.#workspace.tree.refresh();
    const [name] = new HardLinks().namesOf(this.#workspace, stats);
    if (name) this.before(access, name);
  }

  settle(background: boolean): void {
    const wasChanging = this.#pending.size > 0;
    this.#expectsOwnWrites = false;
    this.#endAll((pending) => (background && this.mayStillBeWriting(this.#workspace, pending) ? "continue" : "end"));
    this.#hardLinks = new HardLinks();
    this.#positions = undefined;
    if (wasChanging) this.#sync();
  }

  /** Finalises the changes whose files are idle, so that a later edit by the user is not attributed to the Run. */
  settleIdle(): void {
    if (this.#expectsOwnWrites) return;
    this.#endAll((pending) => (this.mayStillBeWriting(this.#workspace, pending) ? "wait" : "end"));
    if (this.#pending.size === 0) this.#positions = undefined;
  }

  /**
   * Call this when git takes or releases its index. It finalises the changes whose files nobody has open, so that what
   * happens to those files next is recorded apart.
   */
  settleAroundGit(): void {
    this.#endAll((pending) => {
      const { change, process } = pending;
      if (gitFileOf(change.path) || this.#expectsOwnWrites) return "wait";
      // git itself is stopped in a later syscall, which says nothing of the files that it has written.
      const writer = process === this.process ? 0 : process;
      return this.mayStillBeWriting(this.#workspace, { ...pending, process: writer }) ? "wait" : "end";
    });
  }

  close(): void {
    this.settle(false);
    deletePlainBackups(this.#workspace, this.#unneededCopies.values());
    this.#unneededCopies.clear();
    this.#lastResults.clear();
  }

  /** True if the operation destroys content whose backup is not fsynced yet. A hard-linked backup needs no fsync. */
  #losesOnlyCopy(access: Access, path: string, stats: BigIntStats | undefined): boolean {
    if (!this.#hasUnsyncedOriginals || !stats?.isFile()) return false;
    if (access === "write") return true;
    const { before } = this.#pending.get(path)?.change ?? {};
    return access === "remove" && stats.nlink === 1n && before !== undefined && !this.#pending.get(path)?.isProvisional;
  }

  #beginMove(from: string, to: string | undefined): void {
    const { tree } = this.#workspace;
    const top = tree.stat(from);
    if (!top) return;
    for (const [path, stats] of [[from, top] as const, ...(top.isDirectory() ? tree.walk(from) : [])]) {
      this.#begin("move", path, stats);
      if (!to) continue;
      const newPath = to + path.slice(from.length);
      if (path !== from) this.#begin("move", newPath, tree.stat(newPath));
      if (stats.isFile() && stats.nlink > 1n) this.#hardLinks.note(stats, newPath);
    }
  }

  /** Starts a pending change for the path, with a backup, unless it already has one that covers this access. */
  #begin(access: Access, path: string, stats: BigIntStats | undefined): void {
    this.#workspace.tree.checkLength(path);
    const pending = this.#pending.get(path);
    const isSameAuthor = Boolean(pending?.change.byGit) === this.isGit;
    if (pending && isSameAuthor && (access === "metadata" || !pending.change.metadata)) {
      if (stats && (access === "write" || access === "move")) this.#detachProvisionalLink(path, stats);
      pending.process = this.process;
      pending.atMs = Date.now();
      return;
    }
    // A pending change by another author, or one that has no backup of the content, is finalised, and a new one begins.
    if (pending) this.#end(pending, new NewContentKeeper(this.#workspace, this.#recording));
    this.#notePosition(path);
    const begun = { ...this.#keep(access, path, stats), process: this.process, atMs: Date.now() };
    if (this.isGit) begun.change.byGit = true;
    this.#pending.set(path, begun);
    this.#lines.push({ began: begun.change });
    // An undo needs `packed-refs` as it was when a loose ref changed. "move" backs it up without assuming an unlink.
    const packed = packedRefsFor(path);
    if (packed) this.#begin("move", packed, this.#workspace.tree.stat(packed));
  }

  #keep(access: Access, path: string, stats: BigIntStats | undefined): Omit<PendingChange, "process" | "atMs"> {
    const before = stats && this.#workspace.tree.describe(path, stats);
    if (!stats?.isFile() || !before) return { change: { path, before } };
    const token = changedWithinClockTick(stats) ? undefined : changeTokenOf(stats);
    const lastResult = this.#lastResults.get(path);
    // An undo of the whole Run needs no content in between, but taking back git's change does.
    const needsContent = this.isGit && !isContentKept(lastResult?.entry);
    if (lastResult?.token === changeTokenOf(stats) && !needsContent)
      return { change: { path, before: lastResult.entry }, token };
    if (access === "metadata") return { change: { path, before, metadata: true } };
    const { entry, isProvisional } = keepOriginal(this.#recording, path, before, stats, access);
    this.#hasUnsyncedOriginals = true;
    return { change: { path, before: entry }, token, isProvisional };
  }

  /**
   * Replaces a hard-linked backup with a real copy, if the unlink failed and the file is about to be written, renamed
   * or linked.
   */
  #detachProvisionalLink(path: string, stats: BigIntStats): void {
    const pending = this.#pending.get(path);
    const before = pending?.change.before;
    if (pending?.isProvisional && before?.file && isLinkTo(this.#workspace, before.file, stats)) {
      detachLink(this.#workspace, before.file);
    }
  }

  #notePosition(path: string): void {
    const { tree } = this.#workspace;
    this.#positions ??= {
      reader: new HeadReader(this.#workspace, (top) => tree.stat(`${top}/.git`) !== undefined),
    };
    const position = this.#positions.reader.positionOfFile(path) ?? null;
    if (position !== this.#positions.noted) this.#lines.push({ position });
    this.#positions.noted = position;
  }

  /**
   * Finalises the pending changes. "wait" leaves one pending, and "continue" records it so far and starts a new one.
   */
  #endAll(decide: (pending: PendingChange) => "end" | "continue" | "wait"): void {
    const results = new NewContentKeeper(this.#workspace, this.#recording);
    this.#workspace.tree.refresh();
    for (const pending of [...this.#pending.values()]) {
      this.#workspace.store.onYield();
      const decision = decide(pending);
      if (decision === "wait") continue;
      const { path, after, metadata } = this.#end(pending, results);
      if (decision === "end") continue;
      const change = { path, before: after, metadata };
      this.#pending.set(path, { change, process: pending.process, atMs: pending.atMs });
      this.#notePosition(path);
      this.#lines.push({ began: change });
    }
    this.#flush();
  }

  #end(pending: PendingChange, results: NewContentKeeper): Change {
    const { tree } = this.#workspace;
    const { path } = pending.change;
    const stats = tree.stat(path);
    const found = stats && tree.describe(path, stats);
    const change = pending.isProvisional ? this.#confirmLink(pending.change, found, stats) : { ...pending.change };
    const isUntouched = pending.token === changeTokenOf(stats);
    if (isUntouched) change.after = change.before;
    else change.after = found && !change.metadata ? results.keep(path, change.before, found) : found;
    if (!isUntouched) this.#unneededCopies.delete(path);
    else if (change.before?.file && !this.#lastResults.has(path)) this.#unneededCopies.set(path, change.before.file);
    const { after } = change;
    if (after && kindOf(after) === "file" && !change.metadata) {
      this.#lastResults.set(path, { token: changeTokenOf(stats), entry: after });
    } else {
      this.#lastResults.delete(path);
    }
    this.#pending.delete(path);
    this.#lines.push({ ended: change });
    return change;
  }

  /**
   * Checks a hard-linked backup. It is discarded if the file was not unlinked after all, and is otherwise moved into
   * the encrypted chunks if that is worthwhile.
   */
  #confirmLink(change: Change, found: Entry | undefined, stats: BigIntStats | undefined): Change {
    const { path, before } = change;
    if (!before?.file) return change;
    if (stats && isLinkTo(this.#workspace, before.file, stats)) {
      this.#obsolete.push(before.file);
      return { ...change, before: { ...before, file: undefined }, metadata: true };
    }
    if (!shouldMoveToChunks(this.#workspace, path, before, found)) return change;
    try {
      const sealed = this.#recording.seal(before);
      this.#obsolete.push(before.file);
      return { ...change, before: sealed };
    } catch (error) {
      // The file may be another user's, or the disk may be full. The link still has the content.
      logIfBug(error);
      return change;
    }
  }

  /** Writes the buffered lines to the log. If this throws, they stay buffered for the next flush. */
  #flush(): void {
    if (this.#lines.length === 0) return;
    this.#recording.append(this.#lines);
    this.#lines = [];
    if (this.#obsolete.length === 0) return;
    this.#sync();
    deletePlainBackups(this.#workspace, this.#obsolete.splice(0));
  }

  #sync(): void {
    this.#recording.sync();
    this.#hasUnsyncedOriginals = false;
  }
}

/** False if the operation cannot change this path: it is bound to fail, or it writes to a pipe or a device. */
function canChange(access: Access, stats: BigIntStats | undefined): boolean {
  if (access === "create") return !stats;
  return access === "write" ? !stats || stats.isFile() : stats !== undefined;
}
