// Qi 0.1.0 stored what a Run changed as a manifest among the Session's artifacts, with git's modes and without
// directories. This reads one into the store, as changes like any others.
import { constants } from "node:fs";
import { Manifest, type ManifestEntry } from "../../../proto/gen/qi/v1/executor.ts";
import { Refusal, required } from "../../../proto/sys/errors.ts";
import { sessionDirectory } from "../../../proto/sys/paths.ts";
import { Artifacts } from "../../base/artifacts.ts";
import type { ChangeSet } from "../change-set.ts";
import { ancestorsOf, type Entry, encodePath, kindOf } from "../entry.ts";
import { labelOf } from "../label.ts";
import type { Workspace } from "../workspace.ts";

/** Returns false if the Session has no such manifest. */
export function importManifest(set: ChangeSet, hash: string): boolean {
  const { home, scope, tree } = set.workspace;
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")));
  const bytes = artifacts.get(hash);
  if (!bytes) return false;
  const { changes, omissions, sinceMs } = Manifest.decode(bytes);
  const convert = (path: string, entry: ManifestEntry | undefined): Entry | undefined => {
    const content = entry && artifacts.get(entry.hash);
    if (entry && !content)
      throw new Refusal(`The Session's artifact ${artifacts.path(entry.hash)} is missing or damaged.`);
    return entry && content && importEntry(set.workspace, path, entry.mode, content);
  };
  for (const { path: text, before, after, foreign, theirs } of changes) {
    const path = encodePath(text);
    if (theirs) {
      set.unrestorable.push(`${text} (made by someone else)`);
      continue;
    }
    set.add({ path, before: convert(path, before), after: convert(path, after), disputed: foreign });
    set.ignoredAs.set(path, "");
    for (const directory of before ? [] : ancestorsOf(path)) {
      const stats = set.histories.has(directory) ? undefined : tree.stat(directory);
      if (!stats?.isDirectory() || stats.birthtimeMs < sinceMs) continue;
      set.add({ path: directory, after: tree.describe(directory, stats) });
      set.ignoredAs.set(directory, "");
    }
  }
  for (const { path, why, stamp } of omissions) if (stamp) set.unrestorable.push(`${path} (${why}, and changed)`);
  set.workspace.store.commit();
  return true;
}

/** git's mode says only whether a file may be run, so the rest of the mode is that of the file that is there now. */
export function importEntry({ store, scope, tree }: Workspace, path: string, gitMode: string, content: Buffer): Entry {
  const now = tree.look(path);
  const unknown = { mtime: 0, inode: 0, uid: now?.uid ?? -1, gid: now?.gid ?? -1 };
  if (gitMode === "120000")
    return { ...unknown, mode: constants.S_IFLNK | 0o777, size: 0, target: content.toString("latin1") };
  const present = now && kindOf(now) === "file" ? now.mode : constants.S_IFREG | 0o644;
  const isExecutable = gitMode === "100755";
  const adjusted = isExecutable ? present | ((present & 0o444) >> 2) : present & ~0o111;
  const mode = Boolean(present & 0o100) === isExecutable ? present : adjusted;
  const label = labelOf({ ...scope, segment: "imported", run: "imported" });
  return { ...unknown, mode, size: content.length, hash: store.put(store.register(label), content) };
}
