// The base listing records the size and mtime of a worktree's files at its creation. Comparing with it finds every
// change since, including the user's manual edits.

import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { dependencyDirectoryOf } from "../../files/generated-directories.ts";
import { tryLstat } from "../../files/path-info.ts";
import { encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, hasSameContent, isContentKept, kindOf } from "../../files/tree/entry.ts";
import { changeTokenOf } from "../../files/tree/file-tree.ts";
import { listSharedIn } from "../../sandbox/shared-dependencies.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { compareWithSnapshot } from "../migrations/worktrees.ts";
import { haveSameContent } from "../store/contents.ts";
import { JsonLinesLog, readLog } from "../store/log.ts";
import type { Workspace } from "../workspace.ts";

export interface BaseLine {
  path: string;
  /** The file's entry at the time of the copy, which preserves size and mtime. */
  entry?: Entry;
  /** See `changeTokenOf`. */
  token?: string;
  /** For a git directory: its refs, by name. */
  refs?: Record<string, string>;
}

/** Returns when the worktree was made, in milliseconds. */
export function creationTimeOf({ scope }: Workspace): number {
  return tryLstat(dirname(scope.workspace))?.birthtimeMs ?? 0;
}

function basePathOf({ scope }: Workspace): string {
  return join(dirname(scope.workspace), "base");
}

export function writeBase(worktree: Workspace, lines: readonly BaseLine[]): void {
  const log = new JsonLinesLog<BaseLine>(basePathOf(worktree));
  try {
    log.append(lines);
    log.sync();
  } finally {
    log.close();
  }
}

/** Returns undefined for a worktree made by Qi 0.1.0, which has no base listing. */
export function readBase(worktree: Workspace): BaseLine[] | undefined {
  return existsSync(basePathOf(worktree)) ? readLog<BaseLine>(basePathOf(worktree)).lines : undefined;
}

/** Lists the worktree's files. It includes each `.git` directory, but not its contents. */
export function listFiles({ tree }: Workspace): BaseLine[] {
  tree.refresh();
  return [...tree.walk(".", (path) => !gitFileOf(path))].map(([path, stats]) => ({
    path,
    entry: tree.describe(path, stats),
    token: changeTokenOf(stats),
  }));
}

/**
 * Returns the differences from the base listing. Each `after` refers to the worktree's file for its content. `source`
 * is the directory that the worktree was copied from.
 */
export async function compareWithBase(worktree: Workspace, source: Workspace): Promise<Change[]> {
  const lines = readBase(worktree);
  const changes = lines ? findChanges(worktree, lines) : await compareWithSnapshot(worktree);
  const recorded = ChangeSet.loadOfSession(worktree);
  source.tree.refresh();
  return changes.flatMap(({ path, before, after }) => {
    const change = {
      path,
      before: before && withInitialContent(path, before, recorded, source),
      after:
        after && kindOf(after) === "file" ? { ...after, file: worktree.tree.locate(path).toString("latin1") } : after,
    };
    // A file can be rewritten with its old size and mtime, so an impossible mtime forces a comparison by content.
    const rewritten = change.after && { ...change.after, mtime: -1 };
    if (before?.mode === after?.mode && haveSameContent(worktree.store, change.before, rewritten)) return [];
    // A shared dependency directory enters the base listing only when it is copied into the worktree, and the user may
    // have changed it by then. So a file there is also unchanged if it matches the state that the Runs first saw.
    const [first] = dependencyDirectoryOf(`${path}/`) ? recorded.spansOf(path) : [];
    const matchesFirstRecorded =
      first && first.before?.mode === after?.mode && haveSameContent(worktree.store, first.before, change.after);
    return matchesFirstRecorded ? [] : change;
  });
}

function findChanges({ tree, scope }: Workspace, lines: readonly BaseLine[]): Change[] {
  // A crash can leave lines for a directory that is still shared.
  const shared = listSharedIn(scope).map(({ path }) => `${encodePath(path)}/`);
  const isCompared = ({ path, entry }: BaseLine): boolean =>
    Boolean(entry) && !shared.some((top) => path.startsWith(top));
  const base = new Map(lines.flatMap((line) => (isCompared(line) ? [[line.path, line]] : [])));
  const changes: Change[] = [];
  const wasRepository = (path: string): boolean => gitFileOf(path)?.repository === path && base.has(path);
  const seen = new Set<string>();
  tree.refresh();
  for (const [path, stats] of tree.walk(".", (each) => !wasRepository(each))) {
    const first = base.get(path);
    seen.add(path);
    if (first?.token !== changeTokenOf(stats) && !wasRepository(path)) {
      changes.push({ path, before: first?.entry, after: tree.describe(path, stats) });
    }
  }
  for (const [path, { entry }] of base) {
    if (!seen.has(path) && !wasRepository(path)) changes.push({ path, before: entry });
  }
  return changes;
}

/** Attaches content to a base entry: from a recording's backup, or else from the source file if that is unchanged. */
function withInitialContent(path: string, entry: Entry, recorded: ChangeSet, source: Workspace): Entry {
  if (isContentKept(entry)) return entry;
  const originals = recorded.spansOf(path).flatMap(({ before }) => before ?? []);
  const kept = originals.find((each) => isContentKept(each) && hasSameContent(each, entry));
  if (kept) return { ...entry, hash: kept.hash, file: kept.file };
  const isStillInSource = hasSameContent(source.tree.entryAt(path), entry);
  return isStillInSource ? { ...entry, file: source.tree.locate(path).toString("latin1") } : entry;
}
