// Computes the result of undoing one path's changes, newest first, while preserving other people's later edits. The
// unit is a span: a series of Qi's consecutive changes to the path, squashed into one Change (see `ChangeSet.spansOf`).

import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { GIT_READ_TIMEOUT_MS, MAX_MERGED_BYTES } from "../../base/limits.ts";
import { findGit } from "../../base/programs.ts";
import { makeScratchDirectory } from "../../files/scratch-directory.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { type Change, isUnchanged } from "../change.ts";
import { haveSameContent, readContent, readEntryToCompare } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";

export interface ReverseOutcome {
  /** The state that the path should have after the undo. Undefined means that it should not exist. */
  target: Entry | undefined;
  /** The target has the same content as the current file, so only metadata can differ. */
  keepsContent: boolean;
  /** A span could not be undone. The target then has only the newer spans undone. */
  hasConflict: boolean;
}

export interface ReverseOptions {
  /** Allows a three-way merge if someone else has edited the file since. */
  merges: boolean;
  /** True if this change must not be undone, even though the file's content would allow it. */
  isBlocked?(span: Change): boolean;
}

/** Returns the path's current entry, with a hash if one is needed to compare it with the spans. */
export function readCurrentEntry(workspace: Workspace, path: string, spans: readonly Change[]): Entry | undefined {
  const others = spans.flatMap(({ before, after }) => [before, after]);
  return readEntryToCompare(workspace.tree, path, others);
}

/** Computes the state of a path after undoing its spans, starting from its current state `now`. */
export function reverseSpans(
  workspace: Workspace,
  now: Entry | undefined,
  spans: readonly Change[],
  { merges, isBlocked }: ReverseOptions,
): ReverseOutcome {
  const isAlike = (a: Entry | undefined, b: Entry | undefined): boolean => haveSameContent(workspace.store, a, b);
  const state: ReverseOutcome = { target: now, keepsContent: true, hasConflict: false };
  const changed = spans.filter((span) => !isUnchanged(span));
  // An earlier undo, or the user, may already have restored the content from before the first span.
  const isAlreadyRestored =
    changed.length > 1 && isAlike(now, changed[0]?.before) && !isAlike(now, changed.at(-1)?.after);
  for (const span of isAlreadyRestored ? changed.slice(0, 1) : changed.toReversed()) {
    const { before, after } = span;
    const current = state.target;
    // An interrupted undo may have removed a directory but not yet restored the file, or vice versa.
    const isUnchangedSinceRun = isAlike(current, after) || (!current && swapsFileAndDirectory(span));
    const hasOriginalContent = !isUnchangedSinceRun && isAlike(current, before);
    if (hasOriginalContent || needsOnlyMetadata(span, isUnchangedSinceRun)) {
      state.target = current && withRestoredMetadata(current, current, span, isUnchangedSinceRun);
      continue;
    }
    // A `disputed` span is known to include someone else's edits, which undoing it would discard.
    if (span.disputed || isBlocked?.(span)) return { ...state, hasConflict: true };
    let content = before;
    if (!isUnchangedSinceRun) {
      if (!merges) return { ...state, hasConflict: true };
      const mergeInto = state.keepsContent ? now && withReadableContent(workspace, span.path, now) : current;
      content = mergeLines(workspace, span, mergeInto);
      if (!content) return { ...state, hasConflict: true };
    }
    state.target = content && current ? withRestoredMetadata(content, current, span, false) : content;
    state.keepsContent = false;
  }
  return state;
}

/**
 * True if undoing the span changes only metadata. The exception is a file that was replaced by one with the same
 * content but a different inode. That one may be hard-linked, so it is replaced unless someone has edited it since.
 */
function needsOnlyMetadata({ before, after, metadata }: Change, isUnchangedSinceRun: boolean): boolean {
  const isDirectory = kindOf(before) === "directory" && kindOf(after) === "directory";
  const isEqual = before?.hash !== undefined && before.hash === after?.hash;
  return Boolean(metadata) || isDirectory || (isEqual && (before.inode === after?.inode || !isUnchangedSinceRun));
}

function swapsFileAndDirectory({ before, after }: Change): boolean {
  return Boolean(before && after) && (kindOf(before) === "directory") !== (kindOf(after) === "directory");
}

/** Returns `content` with the mode and the attributes from before the change, each unless someone has changed it since. */
function withRestoredMetadata(
  content: Entry,
  current: Entry,
  { before, after }: Change,
  restoresMtime: boolean,
): Entry {
  if (!before || !after || [before, after, current].some((entry) => kindOf(entry) !== kindOf(content))) return content;
  const mode = current.mode === after.mode ? before.mode : current.mode;
  const attributes = current.attributes === after.attributes ? before.attributes : current.attributes;
  return { ...content, mode, attributes, mtime: restoresMtime ? before.mtime : content.mtime };
}

/**
 * Reverts a change with a three-way merge. Returns undefined on a conflict, or if one of the three versions is binary,
 * too large or not stored.
 */
function mergeLines(workspace: Workspace, change: Change, current: Entry | undefined): Entry | undefined {
  const { home, scope, store } = workspace;
  const versions = [current, change.after, change.before].flatMap((entry) =>
    entry && kindOf(entry) === "file" && entry.size <= MAX_MERGED_BYTES ? (readContent(store, entry) ?? []) : [],
  );
  const git = findGit(scope);
  if (!git || !current || versions.length < 3 || versions.some((bytes) => bytes.includes(0))) return undefined;
  const cwd = makeScratchDirectory(home);
  try {
    for (const [index, bytes] of versions.entries()) writeFileSync(join(cwd, `${index}`), bytes);
    const env = { GIT_DIR: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
    const limits = { timeout: GIT_READ_TIMEOUT_MS, maxBuffer: Number.POSITIVE_INFINITY };
    const bytes = execFileSync(git, ["merge-file", "--stdout", "0", "1", "2"], { cwd, env, stdio: "pipe", ...limits });
    return { ...current, size: bytes.length, mtime: 0, hash: undefined, file: undefined, bytes };
  } catch (error) {
    // git exits with an error if the lines conflict.
    rethrowIfBug(error);
    return undefined;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

/** Makes an entry's content readable: if the store does not have it, the entry refers to the workspace file. */
export function withReadableContent({ store, tree }: Workspace, path: string, entry: Entry): Entry {
  if (entry.bytes || entry.file || (entry.hash && store.has(entry.hash))) return entry;
  const isStillThere = tree.entryAt(path)?.mtime === entry.mtime;
  return isStillThere ? { ...entry, file: tree.locate(path).toString("latin1") } : entry;
}
