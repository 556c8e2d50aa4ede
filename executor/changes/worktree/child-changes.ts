// Stores a child Session's changes as a recording, so that its parent can apply them after the worktree is deleted.

import { holdsSecret } from "../../../proto/domain/secrets.ts";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { FileChange } from "../../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { MAX_MERGED_BYTES } from "../../base/limits.ts";
import { isGenerated } from "../../files/generated-directories.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import { classifyPaths } from "../report/classify.ts";
import { buildPatch } from "../report/patch.ts";
import { describeChange, isDirectoryChange, sourceChanges } from "../report/summary.ts";
import { readContent } from "../store/contents.ts";
import { Recording } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";
import { compareWithBase } from "./base-listing.ts";

export interface ChildChanges {
  /** The id of a recording of the inverse changes, so undoing it applies them. It is empty if there are none. */
  manifest: string;
  /** Equal changes to source files have the same digest. */
  changesDigest: string;
  changes: FileChange[];
  /** The paths of all changed files, the ignored ones too. */
  paths: string[];
  diff: string;
  /** Sensitive files that were left out, because only the user may copy them over. */
  omitted: string[];
}

/** Build output, dependencies and commits are not exported, because the parent has its own. */
export async function exportChildChanges(
  worktree: Workspace,
  source: Workspace,
  parent: Scope["session"],
): Promise<ChildChanges> {
  const { store, scope } = worktree;
  const set = new ChangeSet(worktree, await compareWithBase(worktree, source));
  await classifyPaths(set);
  const all = set
    .netChanges()
    .filter(({ path }) => !gitFileOf(path) && (set.isSource(path) || !isGenerated(`${path}/`)));
  const isSecret = ({ path, after }: Change): boolean => {
    if (set.sensitive.has(path)) return true;
    if (!after || kindOf(after) !== "file" || after.size > MAX_MERGED_BYTES) return false;
    return holdsSecret(readContent(store, after) ?? Buffer.of(), scope.secrets);
  };
  const omitted = new Set(all.filter(isSecret));
  // "delivery" in these stored names means a child's work for its parent, and has nothing to do with pushing.
  const identity = recordingIdentityOf({
    ...scope,
    session: parent,
    segment: `delivery ${scope.session?.id}`,
    run: `delivery ${scope.session?.id}`,
  });
  store.drop(identity.id);
  const recording = new Recording(worktree, identity);
  const kept = all.flatMap((change) => (omitted.has(change) ? [] : storeChange(recording, change)));
  const classes = kept.map(({ path }) => ({ ignoredAs: set.ignoredAs.get(path), paths: [path] }));
  recording.append([...kept.map((change) => ({ ended: invertChange(change) })), ...classes]);
  recording.sync();
  recording.close();
  const changes = sourceChanges(set, kept);
  const results = changes.map(({ path, after }) => [path, after?.mode, after?.hash ?? after?.target ?? after?.file]);
  const files = kept.filter((change) => !isDirectoryChange(change));
  return {
    manifest: files.length + changes.length > 0 ? recording.id : "",
    changesDigest: sha256(JSON.stringify(results)),
    changes: changes.map(describeChange),
    paths: kept.map(({ path }) => decodePath(path)),
    diff: buildPatch(new ChangeSet(worktree, changes), changes).diff,
    omitted: [...omitted].map(({ path }) => decodePath(path)),
  };
}

/** Returns the inverse of a change. Undoing the inverse applies the change. */
export function invertChange({ path, before, after }: Change): Change {
  return { path, before: after, after: before };
}

function storeChange(recording: Recording, { path, before, after }: Change): Change {
  const storeOriginal = (entry: Entry): Entry | undefined => {
    if (!entry.file) return recording.claim(entry);
    return entry.size <= MAX_MERGED_BYTES ? recording.seal(entry) : { ...entry, file: undefined };
  };
  return {
    path,
    before: before && storeOriginal(before),
    after: after && recording.copy(path, { ...after, file: undefined }),
  };
}
