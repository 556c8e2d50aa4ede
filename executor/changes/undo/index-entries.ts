// Undoes changes to git's index entry by entry. Even `git status` rewrites the index file, so comparing its bytes would
// nearly always report a conflict.

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeScratchDirectory } from "../../files/scratch-directory.ts";
import { parentOf } from "../../files/tree/encoded-paths.ts";
import type { Entry } from "../../files/tree/entry.ts";
import { type Change, isUnchanged } from "../change.ts";
import { readText } from "../git-files.ts";
import { readContent } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";

/** Each path's lines from `git ls-files --stage`. A path with a merge conflict has several. */
type Entries = Map<string, string>;

const SUBMODULE_MODE = "160000";

/** Whether a change to the index file changed any of its entries. */
export async function changesIndexEntries(workspace: Workspace, change: Change): Promise<boolean> {
  return (await listChangedEntries(workspace, change))?.length !== 0;
}

/** Lists the entries that a change to the index file changed. Returns undefined if git cannot read the index. */
export async function listChangedEntries(workspace: Workspace, change: Change): Promise<string[] | undefined> {
  const before = await listEntries(workspace, change.path, bytesOf(workspace, change.before));
  const after = await listEntries(workspace, change.path, bytesOf(workspace, change.after));
  return before && after && differingPaths(before, after);
}

/**
 * Returns the current index file with the spans' entries reverted (see `ChangeSet.spansOf`). It skips an entry that
 * someone has changed since, or for which `isBlocked` is true. Returns "same" if no entry has to change, and undefined
 * if git cannot read the index.
 */
export async function reverseEntries(
  workspace: Workspace,
  path: string,
  spans: readonly Change[],
  isBlocked: (span: Change, name: string) => boolean,
): Promise<Buffer | "same" | undefined> {
  const bytes = currentBytes(workspace, path);
  const now = await listEntries(workspace, path, bytes);
  if (!now) return undefined;
  const wanted = new Map(now);
  for (const span of spans.filter((each) => !isUnchanged(each)).reverse()) {
    const before = await listEntries(workspace, path, bytesOf(workspace, span.before));
    const after = await listEntries(workspace, path, bytesOf(workspace, span.after));
    if (!before || !after) return undefined;
    for (const name of differingPaths(before, after)) {
      const isUnchangedSinceRun = (wanted.get(name) ?? "") === (after.get(name) ?? "");
      if (isUnchangedSinceRun && !isBlocked(span, name)) wanted.set(name, before.get(name) ?? "");
    }
  }
  // A line with the mode 0 removes all stages of its path.
  const removalOf = (name: string): string => `0 ${now.get(name)?.split(" ")[1]}\t${name}\0`;
  const lines = differingPaths(now, wanted).map(
    (name) => (now.has(name) ? removalOf(name) : "") + (wanted.get(name) ?? ""),
  );
  if (lines.length === 0) return "same";
  return withIndexFile(workspace, bytes, async (index) => {
    const input = Buffer.from(lines.join(""), "latin1");
    const printed = await workspace
      .gitReader(parentOf(path))
      .run(["update-index", "-z", "--index-info"], { input, index });
    return printed && readFileSync(index);
  });
}

/** True if the current index has different entries from the backed-up index file `entry`. */
export async function indexDiffersFrom(workspace: Workspace, path: string, entry: Entry | undefined): Promise<boolean> {
  const earlier = await listEntries(workspace, path, bytesOf(workspace, entry));
  const now = await listEntries(workspace, path, currentBytes(workspace, path));
  return !earlier || !now || differingPaths(earlier, now).length > 0;
}

/** True if restoring the index file `target` would stage objects that the repository no longer has. */
export async function stagesMissingObjects(workspace: Workspace, path: string, target: Entry): Promise<boolean> {
  const wanted = await listEntries(workspace, path, bytesOf(workspace, target));
  const now = await listEntries(workspace, path, currentBytes(workspace, path));
  if (!wanted || !now) return false;
  const lines = differingPaths(now, wanted).flatMap((name) => wanted.get(name)?.split("\0") ?? []);
  // A submodule's commit is stored in another repository.
  const ids = lines.flatMap((line) => (line && !line.startsWith(SUBMODULE_MODE) ? `${line.split(" ")[1]}\n` : []));
  if (ids.length === 0) return false;
  const printed = await workspace.gitReader(parentOf(path)).run(["cat-file", "--batch-check"], { input: ids.join("") });
  return printed?.includes(" missing") ?? false;
}

function currentBytes({ tree }: Workspace, path: string): Buffer {
  return Buffer.from(readText(tree, path), "latin1");
}

function bytesOf({ store }: Workspace, entry: Entry | undefined): Buffer | undefined {
  return entry ? readContent(store, entry) : Buffer.of();
}

async function listEntries(
  workspace: Workspace,
  path: string,
  bytes: Buffer | undefined,
): Promise<Entries | undefined> {
  if (!bytes?.length) return bytes && new Map();
  const reader = workspace.gitReader(parentOf(path));
  const printed = await withIndexFile(workspace, bytes, (index) =>
    reader.run(["ls-files", "--stage", "-z"], { index }),
  );
  if (!printed) return undefined;
  const entries: Entries = new Map();
  for (const [line, name = ""] of printed.toString("latin1").matchAll(/[^\t]+\t([^\0]+)\0/g)) {
    entries.set(name, (entries.get(name) ?? "") + line);
  }
  return entries;
}

function differingPaths(a: Entries, b: Entries): string[] {
  return [...new Set([...a.keys(), ...b.keys()])].filter((name) => (a.get(name) ?? "") !== (b.get(name) ?? ""));
}

async function withIndexFile<T>({ home }: Workspace, bytes: Buffer, use: (index: string) => Promise<T>): Promise<T> {
  const directory = makeScratchDirectory(home);
  try {
    if (bytes.length > 0) writeFileSync(join(directory, "index"), bytes);
    return await use(join(directory, "index"));
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}
