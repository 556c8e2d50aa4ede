// A worktree made by Qi 0.1.0 has no base listing (see base-listing.ts). Instead it has a private git repository with a
// snapshot of its initial files, and a `Mark` file that names the snapshot.

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Mark } from "../../../proto/gen/qi/v1/executor.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { blobIdOf } from "../../files/git/blob-id.ts";
import { GitReader } from "../../files/git/reader.ts";
import { ancestorsOf, encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, gitModeOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { gitFileOf } from "../git-files.ts";
import { readAll } from "../store/contents.ts";
import type { Workspace } from "../workspace.ts";
import { importEntry } from "./manifests.ts";

/** Returns what differs from the snapshot. The changes' `after` entries have no content yet. */
export async function compareWithSnapshot(worktree: Workspace): Promise<Change[]> {
  const { home, scope, tree } = worktree;
  const directory = dirname(scope.workspace);
  const mark = Mark.decode(readFileSync(join(directory, "marks", `${sha256("worktree").slice(0, 16)}.v1`)));
  const snapshots = join(directory, "snapshots");
  const git = new GitReader(home, scope, { top: scope.workspace, gitDirectory: snapshots, common: snapshots });
  const read = async (...args: string[]): Promise<Buffer> => {
    const printed = await git.run(args);
    if (!printed) throw new Refusal(`git could not read ${snapshots}. Copy what you need from ${scope.workspace}`);
    return printed;
  };
  const listing = (await read("ls-tree", "-r", "-z", mark.snapshot)).toString("latin1");
  const changes: Change[] = [];
  const stored = new Set<string>();
  for (const [, mode = "", id = "", path = ""] of listing.matchAll(/(\d+) blob (\w+)\t([^\0]+)\0/g)) {
    stored.add(path);
    const after = tree.entryAt(path);
    if (after && gitModeOf(after) === mode && readBlobId(worktree, path, after) === id) continue;
    changes.push({ path, before: importEntry(worktree, path, mode, await read("cat-file", "blob", id)), after });
  }
  const omitted = new Set(mark.omissions.map(({ path }) => encodePath(path).replace(/\/$/, "")));
  for (const [path, stats] of tree.walk(".", (each) => !gitFileOf(each))) {
    if (stored.has(path) || stats.isDirectory() || gitFileOf(path)) continue;
    const wasOmitted = [...ancestorsOf(path), path].some((each) => omitted.has(each));
    if (!wasOmitted || stats.mtimeMs > mark.timeMs) changes.push({ path, after: tree.describe(path, stats) });
  }
  worktree.store.commit();
  return changes;
}

function readBlobId({ tree }: Workspace, path: string, { target }: Entry): string {
  const bytes = target === undefined ? readAll(tree.open(path)) : Buffer.from(target, "latin1");
  return blobIdOf(bytes);
}
