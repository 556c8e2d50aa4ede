// Works out what taking some changes back would do to the workspace as it is now. It changes nothing.
import type { Obstacle } from "../../../proto/gen/qi/v1/types.ts";
import type { ChangeSet } from "../change-set.ts";
import { ancestorsOf, type Change, decodePath, encodePath, isUnchanged, kindOf } from "../entry.ts";
import { isGenerated } from "../generated.ts";
import { gitFileOf } from "../git-files.ts";
import { isAvailable } from "../store/contents.ts";
import { Positions } from "./positions.ts";
import { type RefHistory, refHistoriesOf } from "./refs.ts";
import { RepositoryUndo } from "./repository.ts";
import { lookNow, reverseSegments } from "./reverse.ts";
import type { Step } from "./step.ts";

export interface Plan {
  steps: Step[];
  /** Paths that hold someone else's work, which stays. With force, these are the paths where it is overwritten. */
  conflicts: string[];
  /** Paths that stay as they are even with force. */
  refused: string[];
  refs: RefHistory[];
  obstacles: Obstacle[];
  unrestorable: string[];
}

export async function planUndo(set: ChangeSet, force: boolean): Promise<Plan> {
  const { workspace } = set;
  workspace.tree.refresh();
  const plan: Plan = {
    steps: [],
    conflicts: [],
    refused: [],
    refs: [],
    obstacles: [],
    unrestorable: [...set.unrestorable],
  };
  const repositories = repositoriesOf(set);
  for (const repository of repositories) await repository.examineWithGit();
  const positions = await examinePositions(set, repositories);
  const heldTops = repositories.flatMap((each) => each.heldTops).map((top) => `${top}/`);
  const isBlocked = (change: Change): boolean =>
    kindOf(change.before ?? change.after) !== "directory" &&
    (heldTops.some((top) => change.path.startsWith(top)) || (set.isSource(change.path) && positions.blocks(change)));
  for (const path of set.histories.keys()) if (!gitFileOf(path)) planFile(set, path, { force, isBlocked }, plan);
  for (const repository of repositories) {
    plan.steps = plan.steps.concat(await repository.plan(positions));
    plan.refs.push(...repository.moving);
    plan.obstacles.push(...repository.obstacles);
  }
  for (const obstacle of positions.obstacles) {
    const held = repositoryAt(repositories, encodePath(obstacle.repository) || workspace.git.common);
    const isExplained = held?.obstacles.some(({ kind }) => kind === obstacle.kind || kind === "moved");
    if (held?.staysPut ? !isExplained : !force) plan.obstacles.push(obstacle);
  }
  dropImpossible(set, plan);
  return plan;
}

function repositoriesOf(set: ChangeSet): RepositoryUndo[] {
  const groups = new Map<string, string[]>();
  for (const path of set.histories.keys()) {
    const repository = gitFileOf(path)?.repository;
    if (repository && !groups.get(repository)?.push(path)) groups.set(repository, [path]);
  }
  const refs = refHistoriesOf(set);
  return [...groups].map(([repository, paths]) => {
    const own = refs.filter((ref) => ref.repository === repository);
    return new RepositoryUndo(set, repository, paths, own);
  });
}

/** Finding that the refs must stay changes which files may go back, so the positions are then examined again. */
async function examinePositions(set: ChangeSet, repositories: readonly RepositoryUndo[]): Promise<Positions> {
  const changes = [...set.histories.values()].flat();
  const examine = (): Promise<Positions> =>
    Positions.examine(
      set.workspace,
      changes,
      ({ common }) => repositoryAt(repositories, common) ?? { reversible: [], staysPut: false },
    );
  const positions = await examine();
  const free = repositories.filter(({ staysPut }) => !staysPut);
  for (const repository of free) repository.examinePositions(positions);
  return free.some(({ staysPut }) => staysPut) ? examine() : positions;
}

function repositoryAt(repositories: readonly RepositoryUndo[], directory: string): RepositoryUndo | undefined {
  return repositories.find(({ repository }) => repository === gitFileOf(directory)?.repository);
}

function planFile(
  set: ChangeSet,
  path: string,
  terms: { force: boolean; isBlocked(change: Change): boolean },
  plan: Plan,
): void {
  const { workspace } = set;
  const joined = set.segmentsOf(path).filter((segment) => !isUnchanged(segment));
  if (joined.length === 0) return;
  const isSource = set.isSource(path);
  const isOutput = !isSource && isGenerated(`${path}/`);
  const segments = isSource ? set.segmentsOf(path, true) : joined;
  const now = lookNow(workspace, path, segments);
  let { target, keepsContent, hasConflict } = reverseSegments(workspace, now, segments, {
    merges: !isOutput,
    isBlocked: terms.isBlocked,
  });
  if (hasConflict && terms.force) {
    target = joined.find(({ metadata }) => !metadata)?.before;
    keepsContent = false;
  }
  // Output that was built again since is the user's, and nothing is lost by leaving it.
  if (hasConflict && !isOutput) plan.conflicts.push(path);
  const isTimeToGoBack = !isSource && kindOf(now) === "file" && target?.mtime !== now?.mtime;
  if (keepsContent ? target?.mode === now?.mode && !isTimeToGoBack : !target && !now) return;
  if (target && !keepsContent && !isAvailable(workspace.store, target)) {
    if (!hasConflict) plan.unrestorable.push(`${decodePath(path)} (its original could not be read)`);
    plan.refused.push(path);
    return;
  }
  plan.steps.push({ path, now, target, keepsContent, keepsTime: !isSource && !target?.bytes });
}

/** Drops the steps that something stands in the way of: a file where a directory is needed, or the other way round. */
function dropImpossible({ workspace: { tree } }: ChangeSet, plan: Plan): void {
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
  // Deeper directories come first, as one that stays keeps its parent.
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
  for (const { path, target } of [...steps.values()])
    if (target && ancestorsOf(path).some(isFileAfterwards)) refuse(path);
  plan.steps = [...steps.values()];
}
