// The files of a worktree as it was made, by size and time. Comparing with that finds every change since, also one
// that the user made there by hand.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { required } from "../../../proto/sys/errors.ts";
import { look } from "../../files/places.ts";
import { ChangeSet, hasLog } from "../change-set.ts";
import { type Change, type Entry, encodePath, hasSameContent, isKept, kindOf } from "../entry.ts";
import { dependencyDirectoryOf } from "../generated.ts";
import { gitFileOf } from "../git-files.ts";
import { ownerOf } from "../label.ts";
import { compareWithSnapshot } from "../migrations/worktrees.ts";
import { haveSameContent } from "../store/contents.ts";
import { Log, readLog } from "../store/log.ts";
import { tokenOf } from "../tree.ts";
import type { Workspace } from "../workspace.ts";
import { sharedIn } from "./shared.ts";

export interface BaseLine {
  path: string;
  /** As the directory that was copied has it. The copy has the same size and time. */
  entry?: Entry;
  token?: string;
  /** For a repository's own directory: its refs, by name. */
  refs?: Record<string, string>;
}

/** When the worktree was made, in milliseconds. */
export function madeAtOf({ scope }: Workspace): number {
  return look(dirname(scope.workspace))?.birthtimeMs ?? 0;
}

function basePathOf({ scope }: Workspace): string {
  return join(dirname(scope.workspace), "base");
}

export function writeBase(worktree: Workspace, lines: readonly BaseLine[]): void {
  const log = new Log<BaseLine>(basePathOf(worktree));
  try {
    log.append(lines);
    log.sync();
  } finally {
    log.close();
  }
}

/** Returns undefined for a worktree that an earlier Qi made. */
export function readBase(worktree: Workspace): BaseLine[] | undefined {
  return existsSync(basePathOf(worktree)) ? readLog<BaseLine>(basePathOf(worktree)).lines : undefined;
}

/** Lists the worktree's files, and each repository's own directory without its content. */
export function listFiles({ tree }: Workspace): BaseLine[] {
  tree.refresh();
  return [...tree.walk(".", (path) => !gitFileOf(path))].map(([path, stats]) => ({
    path,
    entry: tree.describe(path, stats),
    token: tokenOf(stats),
  }));
}

/** What differs from the base. Each result's content is the worktree's own file. `source` is what was copied. */
export async function compareWithBase(worktree: Workspace, source: Workspace): Promise<Change[]> {
  const lines = readBase(worktree);
  const changes = lines ? findChanges(worktree, lines) : await compareWithSnapshot(worktree);
  const recorded = loadRecorded(worktree);
  source.tree.refresh();
  return changes.flatMap(({ path, before, after }) => {
    const change = {
      path,
      before: before && withFirstContent(path, before, recorded, source),
      after:
        after && kindOf(after) === "file" ? { ...after, file: worktree.tree.locate(path).toString("latin1") } : after,
    };
    // A file that was rewritten with its size and time is told only by its content.
    const rewritten = change.after && { ...change.after, mtime: -1 };
    if (before?.mode === after?.mode && haveSameContent(worktree.store, change.before, rewritten)) return [];
    // The base of a shared directory is the user's as it was when the sharing ended, and not what the Runs found there.
    const [first] = dependencyDirectoryOf(`${path}/`) ? recorded.segmentsOf(path) : [];
    const isAsFound =
      first && first.before?.mode === after?.mode && haveSameContent(worktree.store, first.before, change.after);
    return isAsFound ? [] : change;
  });
}

function findChanges({ tree, scope }: Workspace, lines: readonly BaseLine[]): Change[] {
  // A crash can leave lines for a directory that is still shared.
  const shared = sharedIn(scope).map(({ path }) => `${encodePath(path)}/`);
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
    if (first?.token !== tokenOf(stats) && !wasRepository(path))
      changes.push({ path, before: first?.entry, after: tree.describe(path, stats) });
  }
  for (const [path, { entry }] of base)
    if (!seen.has(path) && !wasRepository(path)) changes.push({ path, before: entry });
  return changes;
}

/** All of the Session's recordings that are left. They have the first content of the files that its Runs changed. */
function loadRecorded(worktree: Workspace): ChangeSet {
  const owned = worktree.store.sql(
    "SELECT id FROM recordings JOIN owners ON recording = key WHERE session = ? ORDER BY key",
  );
  const ids = owned.pluck().all(ownerOf(required(worktree.scope.session, "session"))) as string[];
  return ChangeSet.load(
    worktree,
    ids.filter((id) => hasLog(worktree, id)),
  );
}

function withFirstContent(path: string, entry: Entry, recorded: ChangeSet, source: Workspace): Entry {
  if (isKept(entry)) return entry;
  const originals = recorded.segmentsOf(path).flatMap(({ before }) => before ?? []);
  const kept = originals.find((each) => isKept(each) && hasSameContent(each, entry));
  if (kept) return { ...entry, hash: kept.hash, file: kept.file };
  const isStillInSource = hasSameContent(source.tree.look(path), entry);
  return isStillInSource ? { ...entry, file: `${encodePath(source.scope.workspace)}/${path}` } : entry;
}
