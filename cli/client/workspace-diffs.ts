// Merges the diffs of a goal's Runs, or of a workflow's nodes, into one for the final summary.
import type { ChangeSummary, IgnoredChange, RefChange, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";

export function mergeWorkspaceDiffs(earlier: WorkspaceDiff | undefined, later: WorkspaceDiff): WorkspaceDiff {
  if (!earlier) return later;
  const paths = new Set(later.changes.map(({ path }) => path));
  const others = earlier.changes.filter(({ path }) => !paths.has(path));
  // `changed` counts all files, whereas the `changes` list may be truncated.
  const unlisted = earlier.changed - earlier.changes.length;
  return {
    ...later,
    changes: [...others, ...later.changes],
    changed: later.changed + others.length + unlisted,
    omitted: [...new Set([...earlier.omitted, ...later.omitted])],
    summary: mergeSummaries(earlier.summary, later.summary),
  };
}

function mergeSummaries(earlier: ChangeSummary | undefined, later: ChangeSummary | undefined): ChangeSummary {
  const ignored = new Map(earlier?.ignored.map((change) => [change.path, change]));
  for (const change of later?.ignored ?? [])
    ignored.set(change.path, mergeIgnoredChanges(ignored.get(change.path), change));
  const keyOf = ({ repository, name }: RefChange): string => `${repository}\0${name}`;
  const refs = new Map(earlier?.refs.map((ref) => [keyOf(ref), ref]));
  for (const ref of later?.refs ?? []) {
    const first = refs.get(keyOf(ref)) ?? ref;
    refs.set(keyOf(ref), { ...ref, before: first.before });
  }
  return {
    ignored: [...ignored.values()].filter(({ added, modified, deleted }) => added + modified + deleted > 0),
    refs: [...refs.values()].filter(({ before, after }) => before !== after),
  };
}

/**
 * Merges two changes to one git-ignored path. A directory has only counts and no file names, so they are summed, which
 * never hides a deletion. A file gets its net change.
 */
function mergeIgnoredChanges(earlier: IgnoredChange | undefined, later: IgnoredChange): IgnoredChange {
  if (!earlier) return later;
  if (later.path.endsWith("/")) {
    return {
      ...later,
      added: earlier.added + later.added,
      modified: earlier.modified + later.modified,
      deleted: earlier.deleted + later.deleted,
    };
  }
  const existedBefore = earlier.added === 0;
  const existsNow = later.deleted === 0;
  return {
    ...later,
    added: Number(!existedBefore && existsNow),
    modified: Number(existedBefore && existsNow),
    deleted: Number(existedBefore && !existsNow),
  };
}
