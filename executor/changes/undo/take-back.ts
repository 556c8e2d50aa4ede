// Takes back one command's changes as soon as it has ended. That is recorded like any other change of the Run's, so the
// two cancel out in its diff and its undo.
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { ChangeSet, readRecording } from "../change-set.ts";
import type { BackgroundWriters, LiveRecording } from "../record/live-recording.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import { classifyPaths } from "../report/classify.ts";
import { applySteps } from "./apply.ts";
import { planUndo } from "./plan.ts";

/**
 * Reverses the changes of the effect under way. While a background task is running, git-ignored files stay as they are,
 * since they may be the task's output. Returns the names of the files and refs that could not be put back.
 */
export async function takeBack(live: LiveRecording, background: BackgroundWriters): Promise<string[]> {
  const { workspace, recorder, effectStart } = live;
  const hasBackgroundTask = background.barrier || background.scan;
  live.settle(background);
  const { ended } = readRecording(workspace, recordingIdentityOf(live.scope).id, effectStart);
  const set = new ChangeSet(workspace, ended);
  await classifyPaths(set);
  for (const [path, ignoredRoot] of set.ignoredAs) if (ignoredRoot && hasBackgroundTask) set.histories.delete(path);
  const plan = await planUndo(set, false);
  recorder.expectOwnWrites();
  const applied = applySteps({ tree: workspace.tree, store: workspace.store, recorder }, plan.steps);
  const paths = [...plan.conflicts, ...plan.refused, ...applied.changedMeanwhile].map(decodePath);
  return [...paths, ...plan.obstacles.map(({ name }) => name), ...applied.failures];
}
