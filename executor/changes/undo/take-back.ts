// Takes back what git has changed during a command, for tools/half-done-git.ts. That is recorded like any other change of
// the Run's, so the two cancel out in its diff and its undo.
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import type { BackgroundWriters, LiveRecording } from "../record/live-recording.ts";
import { classifyPaths } from "../report/classify.ts";
import type { Workspace } from "../workspace.ts";
import { applySteps } from "./apply.ts";
import { planUndo } from "./plan.ts";
import { ScannedGit } from "./scanned-git.ts";

/**
 * Returns the names of the files and refs that stand in the way, such as a file that was edited after git wrote it.
 * Nothing is then changed, since taking back a stash or a commit could remove the only other copy of that file.
 */
export async function takeBackGitChanges(
  live: LiveRecording,
  background: BackgroundWriters,
  isScanned: boolean,
): Promise<string[]> {
  const { workspace, recorder } = live;
  const { ended, unfinished, lines } = live.readEffect(background);
  const scanned = isScanned ? new ScannedGit(workspace, ended) : undefined;
  const gitChanges = (await scanned?.listGitChanges()) ?? ended.filter(({ byGit }) => byGit);
  const set = new ChangeSet(workspace, gitChanges);
  await classifyPaths(set);
  const plan = await planUndo(set, false);
  const inTheWay = [...[...plan.conflicts, ...plan.refused].map(decodePath), ...plan.obstacles.map(({ name }) => name)];
  if (inTheWay.length > 0) return inTheWay;
  // A change is unfinished only if a background task still has the file open, such as a server's log.
  const tasksFiles = new Set(unfinished.map(({ path }) => path));
  const begun = lines.flatMap(({ began }) => (began && !tasksFiles.has(began.path) ? began : []));
  const endangered = await (scanned?.listInTheWay(gitChanges) ?? listOverwrittenSources(workspace, begun));
  if (endangered.length > 0) return endangered;
  recorder.expectOwnWrites();
  const applied = applySteps({ tree: workspace.tree, store: workspace.store, recorder }, plan.steps);
  return [...applied.changedMeanwhile.map(decodePath), ...applied.failures];
}

/** Lists the source files that others have replaced since git began to store content, as it does for a commit. */
async function listOverwrittenSources(workspace: Workspace, begun: readonly Change[]): Promise<string[]> {
  const firstStored = begun.findIndex(({ byGit, path }) => byGit && gitFileOf(path)?.role === "object");
  if (firstStored < 0) return [];
  const replacesFile = ({ byGit, before, metadata }: Change): boolean =>
    !byGit && !metadata && kindOf(before) === "file";
  const later = new ChangeSet(workspace, begun.slice(firstStored).filter(replacesFile));
  await classifyPaths(later);
  return [...later.histories.keys()].filter((path) => later.isSource(path)).map(decodePath);
}
