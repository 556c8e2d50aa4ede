// Plans an undo against the current state of the workspace, without changing anything. A "span" is a series of
// consecutive changes to a path, squashed into one (see `ChangeSet.spansOf`).

import type { Obstacle } from "../../../proto/gen/qi/v1/types.ts";
import { isGenerated } from "../../files/generated-directories.ts";
import { ancestorsOf, decodePath, encodePath } from "../../files/tree/encoded-paths.ts";
import { hasSameMetadata, kindOf } from "../../files/tree/entry.ts";
import { type Change, isUnchanged } from "../change.ts";
import type { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { isAvailable } from "../store/contents.ts";
import { HeadConflicts } from "./head-conflicts.ts";
import { readCurrentEntry, reverseSpans } from "./merge.ts";
import { type RefHistory, refHistoriesOf } from "./refs.ts";
import { RepositoryUndo } from "./repository.ts";
import type { UndoStep } from "./step.ts";

export interface UndoPlan {
  steps: UndoStep[];
  /** The paths that someone else has edited since. Their edits are preserved, or overwritten with force. */
  conflicts: string[];
  /** The paths that stay as they are even with force. */
  refused: string[];
  /** The refs that the undo moves. */
  refs: RefHistory[];
  /** The reasons, such as a branch switch or a later commit, why some refs or files cannot be restored. */
  obstacles: Obstacle[];
  /** The paths that have no backup, each with the reason. */
  unrestorable: string[];
}

export async function planUndo(set: ChangeSet, force: boolean): Promise<UndoPlan> {
  const { workspace } = set;
  workspace.tree.refresh();
  const plan: UndoPlan = {
    steps: [],
    conflicts: [],
    refused: [],
    refs: [],
    obstacles: [],
    unrestorable: [...set.unrestorable],
  };
  const repositories = repositoriesOf(set);
  for (const repository of repositories) await repository.examineWithGit();
  // A HEAD conflict means that the user has switched branch, or committed the file, since the change.
  const headConflicts = await examineHeadConflicts(set, repositories);
  const skippedCheckouts = repositories.flatMap((each) => each.skippedCheckouts).map((top) => `${top}/`);
  const isBlocked = (change: Change): boolean => {
    if (kindOf(change.before ?? change.after) === "directory") return false;
    if (skippedCheckouts.some((top) => change.path.startsWith(top))) return true;
    return set.isSource(change.path) && headConflicts.blocks(change);
  };
  for (const path of set.histories.keys()) {
    if (!gitFileOf(path)) planFile(set, path, { force, isBlocked }, plan);
  }
  for (const repository of repositories) {
    plan.steps = plan.steps.concat(await repository.plan(headConflicts));
    plan.refs.push(...repository.refsToMove);
    plan.obstacles.push(...repository.obstacles);
  }
  // HEAD conflicts are reported unless force overrides them, or the repository has already reported the same cause.
  for (const obstacle of headConflicts.obstacles) {
    const repository = repositoryAt(repositories, encodePath(obstacle.repository) || workspace.git.common);
    const isAlreadyNamed = repository?.obstacles.some(({ kind }) => kind === obstacle.kind || kind === "moved");
    const isWorthNaming = repository?.keepsRefs ? !isAlreadyNamed : !force;
    if (isWorthNaming) plan.obstacles.push(obstacle);
  }
  dropImpossible(set, plan);
  return plan;
}

function repositoriesOf(set: ChangeSet): RepositoryUndo[] {
  const groups = new Map<string, string[]>();
  for (const path of set.histories.keys()) {
    const repository = gitFileOf(path)?.repository;
    if (!repository) continue;
    const paths = groups.get(repository) ?? [];
    paths.push(path);
    groups.set(repository, paths);
  }
  const refs = refHistoriesOf(set);
  return [...groups].map(([repository, paths]) => {
    const own = refs.filter((ref) => ref.repository === repository);
    return new RepositoryUndo(set, repository, paths, own);
  });
}

/**
 * A HEAD conflict can force a repository to leave its refs where they are. That affects which files conflict, so there
 * is a second pass.
 */
async function examineHeadConflicts(set: ChangeSet, repositories: readonly RepositoryUndo[]): Promise<HeadConflicts> {
  const changes = [...set.histories.values()].flat();
  const examine = (): Promise<HeadConflicts> =>
    HeadConflicts.examine(
      set.workspace,
      changes,
      ({ common }) => repositoryAt(repositories, common) ?? { reversible: [], keepsRefs: false },
    );
  const headConflicts = await examine();
  const restoringRefs = repositories.filter(({ keepsRefs }) => !keepsRefs);
  for (const repository of restoringRefs) repository.examineHeadConflicts(headConflicts);
  return restoringRefs.some(({ keepsRefs }) => keepsRefs) ? examine() : headConflicts;
}

function repositoryAt(repositories: readonly RepositoryUndo[], directory: string): RepositoryUndo | undefined {
  return repositories.find(({ repository }) => repository === gitFileOf(directory)?.repository);
}

function planFile(
  set: ChangeSet,
  path: string,
  options: { force: boolean; isBlocked(change: Change): boolean },
  plan: UndoPlan,
): void {
  const { workspace } = set;
  const joined = set.spansOf(path).filter((span) => !isUnchanged(span));
  if (joined.length === 0) return;
  const isSource = set.isSource(path);
  const isBuildOutput = !isSource && isGenerated(`${path}/`);
  const spans = isSource ? set.spansOf(path, true) : joined;
  const now = readCurrentEntry(workspace, path, spans);
  let { target, keepsContent, hasConflict } = reverseSpans(workspace, now, spans, {
    merges: !isBuildOutput,
    isBlocked: options.isBlocked,
  });
  if (hasConflict && options.force) {
    target = joined.find(({ metadata }) => !metadata)?.before;
    keepsContent = false;
  }
  // Build output that has been rebuilt since belongs to the user, so it is left alone without reporting a conflict.
  if (hasConflict && !isBuildOutput) plan.conflicts.push(path);
  // Only git-ignored files get their old mtime back (see `UndoStep.restoresMtime`).
  const needsOldMtime = !isSource && kindOf(now) === "file" && target?.mtime !== now?.mtime;
  const isAlreadyDone = keepsContent ? hasSameMetadata(target, now) && !needsOldMtime : !target && !now;
  if (isAlreadyDone) return;
  if (target && !keepsContent && !isAvailable(workspace.store, target)) {
    if (!hasConflict) plan.unrestorable.push(`${decodePath(path)} (its original could not be read)`);
    plan.refused.push(path);
    return;
  }
  plan.steps.push({ path, now, target, keepsContent, restoresMtime: !isSource && !target?.bytes });
}

/** Drops the steps that cannot succeed: removing a non-empty directory, or creating a path below a file. */
function dropImpossible({ workspace: { tree } }: ChangeSet, plan: UndoPlan): void {
  const steps = new Map(plan.steps.map((step) => [step.path, step]));
  const refuse = (path: string): void => {
    steps.delete(path);
    plan.refused.push(path);
  };
  const isEmptied = (directory: string): boolean =>
    tree.list(directory).every((name) => {
      const step = steps.get(`${directory}/${name}`);
      return step !== undefined && !step.target;
    });
  // Deeper directories come first, because a directory that stays makes its parent non-empty.
  for (const { path, now, target } of plan.steps.toSorted((a, b) => b.path.length - a.path.length)) {
    if (kindOf(now) !== "directory" || kindOf(target) === "directory" || isEmptied(path)) continue;
    if (target) refuse(path);
    else steps.delete(path);
  }
  const isFileAfterwards = (path: string): boolean => {
    const step = steps.get(path);
    if (step) return step.target !== undefined && kindOf(step.target) !== "directory";
    return !tree.isDirectory(path) && tree.stat(path) !== undefined;
  };
  for (const { path, target } of [...steps.values()]) {
    if (target && ancestorsOf(path).some(isFileAfterwards)) refuse(path);
  }
  plan.steps = [...steps.values()];
}
