// Describes a set of changes, or the plan to undo them, for the user. A redo is the undo of an undo, and applying a
// worktree or a child's changes is the undo of their inverse, so those are described here too.

import { Comparison } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_LISTED_CHANGES } from "../../base/limits.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import type { Change } from "../change.ts";
import type { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { buildExactPatch, buildPatch } from "../report/patch.ts";
import { describeChange, sourceChanges, summarize } from "../report/summary.ts";
import type { ApplyOutcome } from "./apply.ts";
import type { UndoPlan } from "./plan.ts";
import { refHistoriesOf } from "./refs.ts";

/** Describes the changes as they were recorded, regardless of the files' current state. */
export function describeChanges(set: ChangeSet, isExact: boolean): Comparison {
  const all = set.netChanges();
  const source = sourceChanges(set, all);
  return Comparison.create({
    ...(isExact ? buildExactPatch(set, source) : buildPatch(set, source)),
    changes: source.map(describeChange),
    summary: summarize(set, all, refHistoriesOf(set)),
    unrestorable: set.unrestorable,
  });
}

/**
 * Describes which changes the plan undoes, and which it cannot. With `applied`, it describes the actual outcome
 * instead.
 */
export function describePlan(set: ChangeSet, plan: UndoPlan, applied?: ApplyOutcome & { force: boolean }): Comparison {
  const skippedPaths = [
    ...(applied?.force ? [] : plan.conflicts),
    ...plan.refused,
    ...(applied?.changedMeanwhile ?? []),
  ];
  const conflicts = new Set(skippedPaths);
  const undone = plan.steps.map(
    ({ path, now, target, keepsContent }): Change => ({ path, before: target, after: now, metadata: keepsContent }),
  );
  const others = undone.filter(({ path }) => !conflicts.has(path));
  const conflicting = set.netChanges().filter(({ path }) => conflicts.has(path));
  const source = sourceChanges(set, others);
  const listed = [...source, ...conflicting].sort((a, b) => (a.path < b.path ? -1 : 1));
  const isUncertain = ({ path }: Change): boolean =>
    set.histories.get(path)?.some(({ uncertain }) => uncertain) ?? false;
  return Comparison.create({
    changes: listed.map(describeChange),
    conflicts: [...conflicts].sort().map(decodePath),
    summary: summarize(set, others, plan.refs),
    obstacles: plan.obstacles,
    unrestorable: plan.unrestorable,
    uncertain: source
      .filter(isUncertain)
      .slice(0, MAX_LISTED_CHANGES)
      .map((change) => describeChange(change).path),
    repositoryFiles: plan.steps.filter(({ path }) => gitFileOf(path)).length,
  });
}
