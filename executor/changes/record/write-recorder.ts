// The recorder that is told of each change before it happens. It keeps the original then, and looks at the result
// when the effect ends or the file has come to rest. A path that nobody told it of is never recorded.

import type { BigIntStats } from "node:fs";
import { logIfBug } from "../../base/bugs.ts";
import { ancestorsOf } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { changeTokenOf } from "../../files/tree/file-tree.ts";
import type { Change, HeadPosition } from "../change.ts";
import { packedRefsFor } from "../git-files.ts";
import { detachLink, isMovedLink, type Recording, type RecordingLine } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { HardLinks } from "./hard-links.ts";
import { HeadReader } from "./head-reader.ts";
import {
  type Access,
  copyLinkedOriginals,
  copyUnnamedOriginals,
  deleteWholeFiles,
  isLinkTo,
  isWorthSealing,
  keepOriginal,
} from "./originals.ts";
import { hasJustChanged, type Recorder, ResultKeeper } from "./recorder.ts";

/** A change that has begun. */
export interface PendingChange {
  change: Change;
  /** The file's change token before the change. It is absent if the same token would not prove the file unchanged. */
  token?: string;
  /** The original is a hard link that the workspace may still share. */
  isProvisional?: boolean;
  /** The last process that was about to change it, and when. A file tool is process 0. */
  process: number;
  atMs: number;
}

/** Says whether a process may still write to the file of a pending change. */
export type BusyTest = (workspace: Workspace, pending: PendingChange) => boolean;

export class WriteRecorder implements Recorder {
  /** The process whose call is being handled. The barrier sets this and `isBusy`. */
  process = 0;
  isBusy: BusyTest = () => false;
  #workspace: Workspace;
  #recording: Recording;
  readonly #pending = new Map<string, PendingChange>();
  /** The files as this recording last left them. If one is still so, its original is already kept. */
  readonly #lastResults = new Map<string, { token: string; entry: Entry }>();
  /** The whole copies of files that have been opened for writing and not changed, by path. */
  readonly #unneededCopies = new Map<string, string>();
  #hardLinks = new HardLinks();
  #lines: RecordingLine[] = [];
  /** Whole files that the log no longer needs once it has `#lines`. */
  #obsolete: string[] = [];
  /** This is absent when the positions are to be read afresh. `noted` is the one that the log last named. */
  #positions: { reader: HeadReader; noted?: HeadPosition | null } | undefined;
  #hasUnsyncedOriginals = false;

  constructor(workspace: Workspace, recording: Recording) {
    this.#workspace = workspace;
    this.#recording = recording;
  }

  get hasPending(): boolean {
    return this.#pending.size > 0;
  }

  /** Whether this recorder saw the file become what it is now. */
  explains(path: string, stats: BigIntStats | undefined): boolean {
    return this.#pending.has(path) || this.#lastResults.get(path)?.token === changeTokenOf(stats);
  }

  /** A file that a task still has open gets a new original in the next recording. */
  use(workspace: Workspace, recording: Recording): void {
    const open = [...this.#pending.values()];
    this.close();
    this.#workspace = workspace;
    this.#recording = recording;
    for (const { change, process } of open) {
      this.process = process;
      this.before("write", change.path);
    }
  }

  /** Takes over changes that an executor began and did not live to end. */
  adopt(changes: readonly Change[]): void {
    for (const change of changes) {
      const isProvisional = change.before?.file !== undefined && !isMovedLink(change.before.file);
      this.#pending.set(change.path, { change: { ...change, uncertain: true }, isProvisional, process: 0, atMs: 0 });
    }
  }

  /** Throws if the original cannot be kept, and the change must then not happen. The path has no link in it. */
  before(access: Exclude<Access, "move">, spelled: string): void {
    const { tree } = this.#workspace;
    tree.refresh();
    tree.checkLength(spelled);
    const path = tree.canonicalCase(spelled);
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

  /** A side that lies outside the workspace, as a file tool's /tmp does, is absent. With `exchange`, the two swap. */
  beforeMove(from: string | undefined, to: string | undefined, exchange = false): void {
    const { tree } = this.#workspace;
    tree.refresh();
    if (from) tree.checkLength(from);
    const source = from && tree.canonicalCase(from);
    if (source && !tree.lstat(source)) return;
    // Where case is ignored, a new spelling of the same name is a new path.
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
   * Records a change to a file that is reached through a descriptor after losing its name. The store or the workspace
   * may have other names for it.
   */
  beforeUnnamed(access: "write" | "metadata", stats: BigIntStats): void {
    if (!stats.isFile() || stats.nlink === 0n) return;
    const detached = access === "write" ? copyUnnamedOriginals(this.#workspace, stats) : 0;
    if (detached >= stats.nlink) return;
    this.#workspace.tree.refresh();
    const [name] = new HardLinks().namesOf(this.#workspace, stats);
    if (name) this.before(access, name);
  }

  settle(background: boolean): void {
    const wasChanging = this.#pending.size > 0;
    this.#endAll((pending) => (background && this.isBusy(this.#workspace, pending) ? "continue" : "end"));
    this.#hardLinks = new HardLinks();
    this.#positions = undefined;
    if (wasChanging) this.#sync();
  }

  /** Ends the changes that have come to rest, so that a later edit of the user's is not taken for part of them. */
  settleIdle(): void {
    this.#endAll((pending) => (this.isBusy(this.#workspace, pending) ? "wait" : "end"));
    if (this.#pending.size === 0) this.#positions = undefined;
  }

  close(): void {
    this.settle(false);
    deleteWholeFiles(this.#workspace, this.#unneededCopies.values());
    this.#unneededCopies.clear();
    this.#lastResults.clear();
  }

  /** Whether the call destroys content whose copy is not yet on disk. A link needs no sync, as it is the same file. */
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
      const arrival = to + path.slice(from.length);
      if (path !== from) this.#begin("move", arrival, tree.stat(arrival));
      if (stats.isFile() && stats.nlink > 1n) this.#hardLinks.note(stats, arrival);
    }
  }

  #begin(access: Access, path: string, stats: BigIntStats | undefined): void {
    this.#workspace.tree.checkLength(path);
    const pending = this.#pending.get(path);
    if (pending && (access === "metadata" || !pending.change.metadata)) {
      if (stats && (access === "write" || access === "move")) this.#detachProvisionalLink(path, stats);
      pending.process = this.process;
      pending.atMs = Date.now();
      return;
    }
    if (pending) this.#end(pending, new ResultKeeper(this.#workspace, this.#recording));
    this.#notePosition(path);
    const begun = { ...this.#keep(access, path, stats), process: this.process, atMs: Date.now() };
    this.#pending.set(path, begun);
    this.#lines.push({ began: begun.change });
    const packed = packedRefsFor(path);
    if (packed) this.#begin("move", packed, this.#workspace.tree.stat(packed));
  }

  #keep(access: Access, path: string, stats: BigIntStats | undefined): Omit<PendingChange, "process" | "atMs"> {
    const before = stats && this.#workspace.tree.describe(path, stats);
    if (!stats?.isFile() || !before) return { change: { path, before } };
    const token = hasJustChanged(stats) ? undefined : changeTokenOf(stats);
    const lastResult = this.#lastResults.get(path);
    if (lastResult?.token === changeTokenOf(stats)) return { change: { path, before: lastResult.entry }, token };
    if (access === "metadata") return { change: { path, before, metadata: true } };
    const { entry, isProvisional } = keepOriginal(this.#recording, path, before, stats, access);
    this.#hasUnsyncedOriginals = true;
    return { change: { path, before: entry }, token, isProvisional };
  }

  /**
   * Copies an original that was linked for a removal, if that failed and the file is about to be written or renamed.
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

  /** A change that is to `continue` is recorded as far as it has come, and then begins again. */
  #endAll(decide: (pending: PendingChange) => "end" | "continue" | "wait"): void {
    const results = new ResultKeeper(this.#workspace, this.#recording);
    this.#workspace.tree.refresh();
    for (const pending of [...this.#pending.values()]) {
      this.#workspace.store.onPause();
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

  #end(pending: PendingChange, results: ResultKeeper): Change {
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

  /** Drops the link if the file was not removed after all, and seals the original where that is worth its cost. */
  #confirmLink(change: Change, found: Entry | undefined, stats: BigIntStats | undefined): Change {
    const { path, before } = change;
    if (!before?.file) return change;
    if (stats && isLinkTo(this.#workspace, before.file, stats)) {
      this.#obsolete.push(before.file);
      return { ...change, before: { ...before, file: undefined }, metadata: true };
    }
    if (!isWorthSealing(this.#workspace, path, before, found)) return change;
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

  /** If this throws, the lines wait for the next time. */
  #flush(): void {
    if (this.#lines.length === 0) return;
    this.#recording.append(this.#lines);
    this.#lines = [];
    if (this.#obsolete.length === 0) return;
    this.#sync();
    deleteWholeFiles(this.#workspace, this.#obsolete.splice(0));
  }

  #sync(): void {
    this.#recording.sync();
    this.#hasUnsyncedOriginals = false;
  }
}

/** Whether a call could do anything to what it finds. Writing to a pipe or a device changes no file. */
function canChange(access: Access, stats: BigIntStats | undefined): boolean {
  if (access === "create") return !stats;
  return access === "write" ? !stats || stats.isFile() : stats !== undefined;
}
