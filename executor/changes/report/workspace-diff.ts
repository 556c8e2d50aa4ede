// Describes what a Run segment has changed so far, for the log and for the checks.

import { existsSync } from "node:fs";
import { WorkspaceDiff } from "../../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../../proto/sys/hash.ts";
import { worktreePath } from "../../../proto/sys/paths.ts";
import { logIfBug } from "../../base/bugs.ts";
import { MAX_LISTED_CHANGES, MAX_MERGED_BYTES } from "../../base/limits.ts";
import { isGenerated } from "../../files/generated-directories.ts";
import { type Entry, isSameEntry, kindOf } from "../../files/tree/entry.ts";
import type { Change } from "../change.ts";
import { ChangeSet, hasLog } from "../change-set.ts";
import { isLeftByTests } from "../check-files/listing.ts";
import { gitFileOf } from "../git-files.ts";
import { parseOwnerName, recordingIdentityOf } from "../recording-identity.ts";
import { ageOut } from "../store/budget.ts";
import { Recording, type RecordingLine } from "../store/recording.ts";
import { changesIndexEntries } from "../undo/index-entries.ts";
import { refHistoriesOf } from "../undo/refs.ts";
import type { Workspace } from "../workspace.ts";
import { classifyPaths } from "./classify.ts";
import { describeChange, filterNoteworthy, sourceChanges, summarize } from "./summary.ts";

interface DiffOptions {
  /** A background task may add to the recording after the Run has ended. */
  mayGrow: boolean;
  /** Describes the files for the Run's checks, given the segment's own changes. */
  describeForChecks(own: ChangeSet): Promise<Partial<WorkspaceDiff>>;
}

export async function diffWorkspace(workspace: Workspace, options: DiffOptions): Promise<WorkspaceDiff> {
  const { scope, store, home, budgetBytes } = workspace;
  const { id } = recordingIdentityOf(scope);
  const hasChanges = hasLog(workspace, id);
  const own = ChangeSet.load(workspace, hasChanges ? [id] : []);
  const changes = hasChanges ? await describeRecording(own, options.mayGrow) : {};
  const files = scope.checks.length > 0 ? await options.describeForChecks(own) : await digestChanges(workspace, own);
  // A Session with an open worktree is exempt from eviction, because applying it uses the backups as merge bases.
  const hasWorktree = (owner: string): boolean => existsSync(worktreePath(home, parseOwnerName(owner)));
  return WorkspaceDiff.create({
    ...changes,
    ...files,
    agedOut: hasChanges ? ageOut(store, budgetBytes, hasWorktree) : 0,
  });
}

async function describeRecording(set: ChangeSet, mayGrow: boolean): Promise<Partial<WorkspaceDiff>> {
  const { workspace } = set;
  const recording = new Recording(workspace, recordingIdentityOf(workspace.scope));
  try {
    const classes = await classifyPaths(set);
    recording.append([...classes, ...storeNewContent(set, recording)]);
    recording.sync();
    const all = set.netChanges();
    const source = sourceChanges(set, all);
    const summary = summarize(set, all, refHistoriesOf(set));
    const isUndoable = mayGrow || (await hasAnythingToUndo(set, all));
    const bytes = isUndoable ? recording.measureBytes() : 0;
    workspace.store.sql("UPDATE recordings SET file_bytes = ? WHERE key = ?").run(bytes, recording.key);
    const isEditedByHand = ({ path }: Change): boolean =>
      !gitFileOf(path) && !isLeftByTests(path) && (set.histories.get(path) ?? []).some(({ byHand }) => byHand);
    const isNoteworthy =
      source.length > 0 || all.some(isEditedByHand) || summary.ignored.some(({ path }) => !isGenerated(path));
    return {
      manifest: isUndoable ? recording.id : "",
      changes: source.slice(0, MAX_LISTED_CHANGES).map(describeChange),
      changed: source.length,
      summary,
      // `incidental` means that only build output, dependencies or git's internal files changed.
      incidental: isUndoable && !isNoteworthy,
    };
  } finally {
    recording.close();
  }
}

/**
 * Stores the new content of changed source files, which a diff needs. The recorders store it only where that is cheap.
 */
function storeNewContent(set: ChangeSet, recording: Recording): RecordingLine[] {
  const { tree } = set.workspace;
  return [...set.histories.keys()].flatMap((path) => {
    const last = set.isSource(path) ? set.spansOf(path).at(-1) : undefined;
    const after = last?.after;
    if (!after || kindOf(after) !== "file" || after.hash || last.metadata || after.size > MAX_MERGED_BYTES) return [];
    if (!isSameEntry(tree.entryAt(path), after)) return [];
    try {
      after.hash = recording.copy(path, after).hash;
    } catch (error) {
      // The diff then only names the file.
      logIfBug(error);
    }
    return after.hash ? { result: { path, hash: after.hash } } : [];
  });
}

/** True if there is anything to undo. A rewritten git index with the same entries, as after `git status`, is not. */
async function hasAnythingToUndo(set: ChangeSet, changes: readonly Change[]): Promise<boolean> {
  const real = filterNoteworthy(changes);
  if (real.some(({ path }) => gitFileOf(path)?.role !== "index")) return true;
  for (const change of real) {
    if (await changesIndexEntries(set.workspace, change)) return true;
  }
  return false;
}

/**
 * Without a check, the snapshot only has to tell whether the Session's Runs keep leaving the files as they were. So it
 * covers only the files that those changed.
 */
async function digestChanges(workspace: Workspace, own: ChangeSet): Promise<Pick<WorkspaceDiff, "snapshot">> {
  // `manifests` has the ids of the Session's recordings since the user last accepted its changes.
  const remaining = workspace.scope.manifests.filter((id) => hasLog(workspace, id));
  const set = ChangeSet.load(workspace, remaining);
  for (const change of [...own.histories.values()].flat()) set.add(change);
  for (const [path, ignoredRoot] of own.ignoredAs) set.ignoredAs.set(path, ignoredRoot);
  await classifyPaths(set);
  const states = sourceChanges(set, set.netChanges()).map(({ path, after }) => `${path}\0${stateOf(after)}\0`);
  return { snapshot: sha256(states.join("")) };
}

function stateOf(entry: Entry | undefined): string {
  if (!entry) return "";
  if (kindOf(entry) === "file" && !entry.hash) return `${entry.mode} ${entry.size} ${entry.mtime}`;
  return `${entry.mode} ${entry.hash ?? entry.target}`;
}
