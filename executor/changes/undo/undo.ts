// Showing what an undo would do, and doing it. A redo is the undo of an undo, and applying a worktree or a child's
// changes is the undo of their opposite.
import { Comparison } from "../../../proto/gen/qi/v1/types.ts";
import { MAX_LISTED_CHANGES } from "../../base/limits.ts";
import type { ChangeSet } from "../change-set.ts";
import { type Change, decodePath } from "../entry.ts";
import { gitFileOf } from "../git-files.ts";
import { buildPatch } from "../report/patch.ts";
import { describeChange, sourceChanges, summarize } from "../report/summary.ts";
import type { Applied } from "./apply.ts";
import type { Plan } from "./plan.ts";
import { refHistoriesOf } from "./refs.ts";

/** What the changes were, whatever has become of them since. */
export function describeChanges(set: ChangeSet): Comparison {
  const all = set.netChanges();
  const source = sourceChanges(set, all);
  return Comparison.create({
    ...buildPatch(set, source),
    changes: source.map(describeChange),
    summary: summarize(set, all, refHistoriesOf(set)),
    unrestorable: set.unrestorable,
  });
}

/** The changes that the plan takes back, and those that it cannot. With `applied`, it is what really happened. */
export function describePlan(set: ChangeSet, plan: Plan, applied?: Applied & { force: boolean }): Comparison {
  const stays = [...(applied?.force ? [] : plan.conflicts), ...plan.refused, ...(applied?.overtaken ?? [])];
  const conflicts = new Set(stays);
  const undone = plan.steps.map(
    ({ path, now, target, keepsContent }): Change => ({ path, before: target, after: now, metadata: keepsContent }),
  );
  const others = undone.filter(({ path }) => !conflicts.has(path));
  const disputed = set.netChanges().filter(({ path }) => conflicts.has(path));
  const source = sourceChanges(set, others);
  const listed = [...source, ...disputed].sort((a, b) => (a.path < b.path ? -1 : 1));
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
