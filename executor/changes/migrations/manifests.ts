// Qi 0.1.0 stored a Run's changes as a `Manifest` message among the Session's artifacts, with git-style modes and no
// directories. This imports one into the store as ordinary changes.

import { constants } from "node:fs";
import { Manifest, type ManifestEntry } from "../../../proto/gen/qi/v1/executor.ts";
import { Refusal, required } from "../../../proto/sys/errors.ts";
import { sessionDirectory } from "../../../proto/sys/paths.ts";
import { Artifacts } from "../../base/artifacts.ts";
import { ancestorsOf, encodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import type { Workspace } from "../workspace.ts";

export interface ImportedManifest {
  /** These are all changes to source files. */
  changes: Change[];
  /** The paths that the Run changed without a backup, each with the reason. */
  unrestorable: string[];
}

/**
 * Returns undefined if the Session has no such manifest. `isKnown` is true for paths that earlier recordings changed.
 */
export function importManifest(
  workspace: Workspace,
  hash: string,
  isKnown: (path: string) => boolean,
): ImportedManifest | undefined {
  const { home, scope, tree } = workspace;
  const artifacts = new Artifacts(sessionDirectory(home, required(scope.session, "session")));
  const bytes = artifacts.get(hash);
  if (!bytes) return undefined;
  const { changes, omissions, sinceMs } = Manifest.decode(bytes);
  const convert = (path: string, entry: ManifestEntry | undefined): Entry | undefined => {
    const content = entry && artifacts.get(entry.hash);
    if (entry && !content) {
      throw new Refusal(`The Session's artifact ${artifacts.path(entry.hash)} is missing or damaged.`);
    }
    return entry && content && importEntry(workspace, path, entry.mode, content);
  };
  const imported: ImportedManifest = { changes: [], unrestorable: [] };
  const importedPaths = new Set<string>();
  const add = (change: Change): void => {
    imported.changes.push(change);
    importedPaths.add(change.path);
  };
  // `theirs` marks a file that someone else created, and `foreign` one that someone else was the last to change.
  for (const { path: text, before, after, foreign, theirs } of changes) {
    const path = encodePath(text);
    if (theirs) {
      imported.unrestorable.push(`${text} (made by someone else)`);
      continue;
    }
    add({ path, before: convert(path, before), after: convert(path, after), disputed: foreign });
    if (before) continue;
    // A new file's parent directories are attributed to the Run if they were created after it started.
    for (const directory of ancestorsOf(path)) {
      if (isKnown(directory) || importedPaths.has(directory)) continue;
      const stats = tree.stat(directory);
      if (stats?.isDirectory() && stats.birthtimeMs >= sinceMs) {
        add({ path: directory, after: tree.describe(directory, stats) });
      }
    }
  }
  for (const { path, why, stamp } of omissions) {
    // An omission is a file that was not backed up. It has a `stamp` if it changed during the Run.
    if (stamp) imported.unrestorable.push(`${path} (${why}, and changed)`);
  }
  workspace.store.commit();
  return imported;
}

/** A git mode only has the executable bit, so the other permission bits are taken from the current file. */
export function importEntry({ store, scope, tree }: Workspace, path: string, gitMode: string, content: Buffer): Entry {
  const now = tree.entryAt(path);
  const unknown = { mtime: 0, inode: 0, uid: now?.uid ?? -1, gid: now?.gid ?? -1 };
  if (gitMode === "120000") {
    return { ...unknown, mode: constants.S_IFLNK | 0o777, size: 0, target: content.toString("latin1") };
  }
  const present = now && kindOf(now) === "file" ? now.mode : constants.S_IFREG | 0o644;
  const isExecutable = gitMode === "100755";
  // For an executable, each read bit is copied to the matching execute bit.
  const adjusted = isExecutable ? present | ((present & 0o444) >> 2) : present & ~0o111;
  const mode = Boolean(present & 0o100) === isExecutable ? present : adjusted;
  const identity = recordingIdentityOf({ ...scope, segment: "imported", run: "imported" });
  return { ...unknown, mode, size: content.length, hash: store.put(store.register(identity), content) };
}
