// Describes what a Run segment has changed so far, for the log and for the checks.

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { WorkspaceDiff } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { worktreePath } from "../../../proto/sys/paths.ts";
import { logIfBug } from "../../base/bugs.ts";
import { MAX_LISTED_CHANGES, MAX_MERGED_BYTES } from "../../base/limits.ts";
import { dependencyDirectoryOf, isGenerated } from "../../files/generated-directories.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, isSameEntry, kindOf } from "../../files/tree/entry.ts";
import { type Change, isUnchanged } from "../change.ts";
import { ChangeSet, hasLog } from "../change-set.ts";
import { listAlteredCheckFiles } from "../check-files.ts";
import { gitFileOf } from "../git-files.ts";
import { parseOwnerName, recordingIdentityOf } from "../recording-identity.ts";
import { ageOut } from "../store/budget.ts";
import { Recording, type RecordingLine } from "../store/recording.ts";
import { changesIndexEntries } from "../undo/index-entries.ts";
import { refHistoriesOf } from "../undo/refs.ts";
import type { Workspace } from "../workspace.ts";
import { classifyPaths } from "./classify.ts";
import { describeChange, filterNoteworthy, sourceChanges, summarize } from "./summary.ts";

/** `mayGrow` is true if a background task may add to the recording after the Run has ended. */
export async function diffWorkspace(workspace: Workspace, mayGrow: boolean): Promise<WorkspaceDiff> {
  const { id } = recordingIdentityOf(workspace.scope);
  const ids = hasLog(workspace, id) ? [id] : [];
  const own = ids.length > 0 ? await describeRecording(workspace, mayGrow) : {};
  const { set, isComplete } = await loadRemainingRecordings(workspace, [...workspace.scope.manifests, ...ids]);
  // A Session with an open worktree is exempt from eviction, because applying it uses the backups as merge bases.
  const hasWorktree = (owner: string): boolean => existsSync(worktreePath(workspace.home, parseOwnerName(owner)));
  return WorkspaceDiff.create({
    ...own,
    snapshot: await fingerprintSources(set),
    altered: listAlteredCheckFiles(set)
      .slice(0, MAX_LISTED_CHANGES)
      .map(({ path }) => decodePath(path)),
    uncertain: !isComplete,
    agedOut: ids.length > 0 ? ageOut(workspace.store, workspace.budgetBytes, hasWorktree) : 0,
  });
}

/** Loads the recordings that have not been evicted. `isComplete` is false if any has been. */
async function loadRemainingRecordings(
  workspace: Workspace,
  ids: string[],
): Promise<{ set: ChangeSet; isComplete: boolean }> {
  let set: ChangeSet;
  let isComplete = true;
  try {
    set = ChangeSet.load(workspace, ids);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const left = ids.filter((id) => hasLog(workspace, id));
    set = ChangeSet.load(workspace, left);
    isComplete = false;
  }
  await classifyPaths(set);
  return { set, isComplete };
}

async function describeRecording(workspace: Workspace, mayGrow: boolean): Promise<Partial<WorkspaceDiff>> {
  const recording = new Recording(workspace, recordingIdentityOf(workspace.scope));
  try {
    const set = ChangeSet.load(workspace, [recording.id]);
    const classes = await classifyPaths(set);
    recording.append([...classes, ...storeNewContent(set, recording)]);
    recording.sync();
    const all = set.netChanges();
    const source = sourceChanges(set, all);
    const summary = summarize(set, all, refHistoriesOf(set));
    const isUndoable = mayGrow || (await hasAnythingToUndo(set, all));
    const bytes = isUndoable ? recording.measureBytes() : 0;
    workspace.store.sql("UPDATE recordings SET file_bytes = ? WHERE key = ?").run(bytes, recording.key);
    const isNoteworthy = source.length > 0 || summary.ignored.some(({ path }) => !isGenerated(path));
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
 * Returns a hash that is equal for two diffs of a Session if its Runs left the source files in the same state. A
 * check's result is valid only for the files that it ran on, so if there is a check, the hash also covers the files
 * that others have changed.
 */
async function fingerprintSources(set: ChangeSet): Promise<string> {
  const { scope, tree } = set.workspace;
  const states = new Map<string, string>();
  const changed = sourceChanges(set, set.netChanges());
  for (const { path, after } of changed) states.set(path, stateOf(after));
  for (const path of scope.checks.length > 0 ? await listSourceFiles(set.workspace) : []) {
    const now = tree.entryAt(path);
    const spans = set.spansOf(path);
    const last = spans.at(-1);
    const matchesRecording = last && isSameEntry(now, last.after);
    if (matchesRecording && states.has(path)) continue;
    const entry = matchesRecording && isUnchanged(last) ? last.before : now;
    if (entry && kindOf(entry) !== "directory") states.set(path, stateOf({ ...entry, hash: undefined }));
  }
  const hash = createHash("sha256");
  for (const path of [...states.keys()].sort()) hash.update(`${path}\0${states.get(path)}\0`);
  return hash.digest("hex");
}

function stateOf(entry: Entry | undefined): string {
  if (!entry) return "";
  if (kindOf(entry) === "file" && !entry.hash) return `${entry.mode} ${entry.size} ${entry.mtime}`;
  return `${entry.mode} ${entry.hash ?? entry.target}`;
}

async function listSourceFiles(workspace: Workspace): Promise<string[]> {
  const { prefix, tree } = workspace;
  const args = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
  const printed = await workspace.gitReader().run(args);
  tree.refresh();
  return (printed?.toString("latin1").split("\0") ?? []).flatMap((name) =>
    name.startsWith(prefix) && /[^/]$/.test(name) && !dependencyDirectoryOf(name) ? name.slice(prefix.length) : [],
  );
}
