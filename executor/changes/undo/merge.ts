// Takes one path's changes back, newest first, around what others have done to it since.

import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { GIT_READ_TIMEOUT_MS, MAX_MERGED_BYTES } from "../../base/limits.ts";
import { findGit } from "../../base/programs.ts";
import { makeScratchDirectory } from "../../files/scratch-directory.ts";
import { encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import { type Change, isUnchanged } from "../change.ts";
import { haveSameContent, readContent, readEntryToCompare } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";

export interface ReverseOutcome {
  /** What should stand at the path. */
  target: Entry | undefined;
  /** The target has the content that is there now. */
  keepsContent: boolean;
  /** Some of the changes could not be taken back, and the target is as far as it got. */
  hasConflict: boolean;
}

export interface ReverseOptions {
  /** Lines may be merged. */
  merges: boolean;
  /** Tells the changes that must stay, although the file allows taking them back. */
  isBlocked?(span: Change): boolean;
}

/** Returns what stands at a path now, with a hash if one is needed to compare it with the spans. */
export function readCurrentEntry(workspace: Workspace, path: string, spans: readonly Change[]): Entry | undefined {
  const others = spans.flatMap(({ before, after }) => [before, after]);
  return readEntryToCompare(workspace.tree, path, others);
}

/** Works out what should stand at a path once its spans are taken back, starting from what is there `now`. */
export function reverseSpans(
  workspace: Workspace,
  now: Entry | undefined,
  spans: readonly Change[],
  { merges, isBlocked }: ReverseOptions,
): ReverseOutcome {
  const isAlike = (a: Entry | undefined, b: Entry | undefined): boolean => haveSameContent(workspace.store, a, b);
  const state: ReverseOutcome = { target: now, keepsContent: true, hasConflict: false };
  const changed = spans.filter((span) => !isUnchanged(span));
  // An earlier undo, or the user, may have put the first content back already.
  const isAlreadyBack = changed.length > 1 && isAlike(now, changed[0]?.before) && !isAlike(now, changed.at(-1)?.after);
  for (const span of isAlreadyBack ? changed.slice(0, 1) : changed.toReversed()) {
    const { before, after } = span;
    const current = state.target;
    // An undo that was cut short may have removed a directory and not yet put the file back, or the other way round.
    const isAsLeft = isAlike(current, after) || (!current && swapsFileAndDirectory(span));
    const hasOriginalContent = !isAsLeft && isAlike(current, before);
    if (hasOriginalContent || needsOnlyMetadata(span, isAsLeft)) {
      state.target = current && withMetadataBack(current, current, span, isAsLeft);
      continue;
    }
    if (span.disputed || isBlocked?.(span)) return { ...state, hasConflict: true };
    let content = before;
    if (!isAsLeft) {
      if (!merges) return { ...state, hasConflict: true };
      const mergeInto = state.keepsContent ? now && withReadableContent(workspace, span.path, now) : current;
      content = mergeLines(workspace, span, mergeInto);
      if (!content) return { ...state, hasConflict: true };
    }
    state.target = content && current ? withMetadataBack(content, current, span, false) : content;
    state.keepsContent = false;
  }
  return state;
}

/**
 * Whether taking the span back changes no content. One exception is an equal file that has taken the original's place.
 * It may have other names, so it is replaced where that loses nothing.
 */
function needsOnlyMetadata({ before, after, metadata }: Change, isAsLeft: boolean): boolean {
  const isDirectory = kindOf(before) === "directory" && kindOf(after) === "directory";
  const isEqual = before?.hash !== undefined && before.hash === after?.hash;
  return Boolean(metadata) || isDirectory || (isEqual && (before.inode === after?.inode || !isAsLeft));
}

function swapsFileAndDirectory({ before, after }: Change): boolean {
  return Boolean(before && after) && (kindOf(before) === "directory") !== (kindOf(after) === "directory");
}

/** The mode goes back too, unless someone has changed it since. */
function withMetadataBack(content: Entry, current: Entry, { before, after }: Change, takesTime: boolean): Entry {
  if (!before || !after || [before, after, current].some((entry) => kindOf(entry) !== kindOf(content))) return content;
  const mode = current.mode === after.mode ? before.mode : current.mode;
  return { ...content, mode, mtime: takesTime ? before.mtime : content.mtime };
}

/** Returns undefined if the lines conflict, or one of the three versions is not a text that is known. */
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

/** Points an entry at its file in the workspace, unless the store has its content. */
function withReadableContent({ store, tree, scope }: Workspace, path: string, entry: Entry): Entry {
  if (entry.bytes || entry.file || (entry.hash && store.has(entry.hash))) return entry;
  const isStillThere = tree.entryAt(path)?.mtime === entry.mtime;
  return isStillThere ? { ...entry, file: `${encodePath(scope.workspace)}/${path}` } : entry;
}
