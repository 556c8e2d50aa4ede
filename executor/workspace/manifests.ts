// Reading what stretches of Runs changed, and holding it against the workspace as it is now.
import { lstatSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { Manifest, type ManifestChange, type ManifestEntry } from "../../proto/gen/qi/v1/executor.ts";
import type { FileChange } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { sha256 } from "../../proto/runtime/hash.ts";
import type { Artifacts } from "../artifacts.ts";
import { MAX_SNAPSHOT_FILE_BYTES } from "../limits.ts";

export const LINK = "120000";
export const EXECUTABLE = "100755";

export function stored(artifacts: Artifacts, hash: string): Buffer {
  const bytes = artifacts.get(hash);
  if (!bytes) throw new Refusal(`The Session's artifact ${artifacts.path(hash)} is missing or damaged.`);
  return bytes;
}

export function store(manifest: Manifest, artifacts: Artifacts): string {
  return artifacts.putDurably(Buffer.from(Manifest.encode(manifest).finish()));
}

export function inverse(change: ManifestChange): ManifestChange {
  return { ...change, before: change.after, after: change.before };
}

/** Several manifests as one. Where someone changed a file between two, their version is where it starts. */
export function merge(hashes: readonly string[], artifacts: Artifacts): Manifest {
  const manifests = hashes.map((hash) => Manifest.decode(stored(artifacts, hash)));
  const changes = new Map<string, ManifestChange>();
  for (const change of manifests.flatMap((manifest) => manifest.changes)) {
    const earlier = changes.get(change.path);
    const unbroken = earlier && same(earlier.after, change.before);
    changes.set(
      change.path,
      unbroken
        ? { ...change, before: earlier.before, foreign: change.foreign || earlier.foreign, theirs: earlier.theirs }
        : change,
    );
  }
  return {
    changes: [...changes.values()].filter(({ before, after }) => !same(before, after)),
    omissions: manifests.flatMap(({ omissions }) => omissions),
    sinceMs: manifests[0]?.sinceMs ?? 0,
  };
}

export function same(a: ManifestEntry | undefined, b: ManifestEntry | undefined): boolean {
  return a?.hash === b?.hash && a?.mode === b?.mode;
}

export function summarize({ path, before, after }: ManifestChange): FileChange {
  return { path, kind: !before ? "added" : after ? "modified" : "deleted" };
}

/** As a snapshot would have it: a directory, or a path through a link, is no file. */
export function entryAt(root: string, path: string): ManifestEntry | undefined {
  const full = join(root, path);
  try {
    const stats = lstatSync(full);
    if (realpathSync(dirname(full)) !== dirname(full) || stats.isDirectory()) return undefined;
    if (stats.isSymbolicLink()) return { mode: LINK, hash: sha256(readlinkSync(full, "buffer")) };
    const hash = stats.isFile() && stats.size <= MAX_SNAPSHOT_FILE_BYTES ? sha256(readFileSync(full)) : "unknown";
    return { mode: stats.mode & 0o100 ? EXECUTABLE : "100644", hash };
  } catch {
    return undefined;
  }
}
