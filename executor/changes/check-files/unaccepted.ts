// Loads the changes that models have made in a workspace, in any Session, and that the user has not made their own.
import { Refusal } from "../../../proto/sys/errors.ts";
import { type Change, isUnchanged } from "../change.ts";
import { ChangeSet, hasLog } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import { classifyPaths } from "../report/classify.ts";
import { isDirectoryChange } from "../report/summary.ts";
import { readMarkers } from "../store/live-markers.ts";
import { type Standing, type StandingRow, Standings } from "../store/standings.ts";
import { headCommitOf, Workspace } from "../workspace.ts";

/** Consecutive changes to one path within one recording. */
export interface UnacceptedSpan extends Change {
  standing: Standing;
  isIgnored: boolean;
}

export interface Unaccepted {
  /** The spans of each path, oldest first. */
  spans: Map<string, UnacceptedSpan[]>;
  /** The paths of recordings that have left the store. It has an empty path if even those are not known. */
  lostPaths: string[];
}

/**
 * Enters a segment of a model's Run, before its first change. What the user has accepted or committed since the last one
 * becomes theirs.
 */
export async function enterSegment(workspace: Workspace): Promise<void> {
  const { home, store, scope } = workspace;
  const standings = new Standings(store);
  if (scope.byUser || standings.has(recordingIdentityOf(scope).id)) return;
  for (const directory of listInheritedDirectories(workspace)) {
    if (scope.acceptsChanges) standings.acceptAll(directory);
    else await acceptCommitted(new Workspace(home, store, { ...scope, workspace: directory }), standings);
  }
  standings.add(scope, headCommitOf(workspace));
}

/** `own` is the live segment's recording, if the caller has loaded and classified it already. */
export async function loadUnaccepted(workspace: Workspace, own?: ChangeSet): Promise<Unaccepted> {
  await enterSegment(workspace);
  const { store, scope } = workspace;
  const standings = new Standings(store);
  const { id, run } = recordingIdentityOf(scope);
  const result: Unaccepted = { spans: new Map(), lostPaths: [] };
  // The Runs of Qi 0.1.0 have no standing, so the kernel names those of its Session.
  const old = scope.manifests.filter((manifest) => !standings.has(manifest));
  if (old.length > 0) {
    const set = await tryLoad(workspace, old);
    if (set) addSpans(result, listSpans(set, "open"));
    else result.lostPaths.push("");
  }
  const live = readMarkers(store.directory).map(({ recording }) => recording);
  for (const row of listInheritedDirectories(workspace).flatMap((directory) => standings.list(directory))) {
    if (!hasLog(workspace, row.recording)) {
      const isLost = row.recording !== id && scope.manifests.includes(row.recording);
      result.lostPaths.push(...(row.paths ?? (isLost ? [""] : [])));
      continue;
    }
    const set = row.recording === id && own ? own : await tryLoad(workspace, [row.recording]);
    // A Run that is checked anew is compared with the files from before it, although it had completed.
    const spans = set ? listSpans(set, row.run === run ? "open" : row.standing) : [];
    if (!row.paths && row.recording !== id && !live.includes(row.recording))
      standings.setPaths(row.recording, listPaths(spans));
    addSpans(result, keepListed(spans, row));
  }
  return result;
}

/** A worktree starts with the changes that were in the directory that it was copied from. */
function listInheritedDirectories({ scope }: Workspace): string[] {
  return [...new Set([scope.origin, scope.parentWorktree || scope.origin, scope.workspace])];
}

/** If HEAD has moved while no Run was at work, the user has committed each changed file that now matches it. */
async function acceptCommitted(workspace: Workspace, standings: Standings): Promise<void> {
  const { store, scope, prefix } = workspace;
  const head = headCommitOf(workspace);
  if (!head || standings.listHeads(scope.workspace).every((each) => each === head)) return;
  const rows = standings.list(scope.workspace);
  const live = readMarkers(store.directory).map(({ recording }) => recording);
  if (rows.some(({ recording }) => live.includes(recording))) return;
  const git = workspace.gitReader();
  const differing = await git.run(["diff", "--name-only", "--no-renames", "--ignore-submodules", "-z", "HEAD"]);
  const tracked = await git.run(["ls-tree", "-r", "--name-only", "-z", "HEAD"]);
  if (!differing || !tracked) return;
  const isDiffering = new Set(differing.toString("latin1").split("\0"));
  const isTracked = new Set(tracked.toString("latin1").split("\0"));
  const isUncommitted = (path: string): boolean =>
    isDiffering.has(prefix + path) || (!isTracked.has(prefix + path) && workspace.tree.stat(path) !== undefined);
  for (const { recording, paths } of rows) {
    const set = paths || !hasLog(workspace, recording) ? undefined : await tryLoad(workspace, [recording]);
    const all = paths ?? (set ? listPaths(listSpans(set, "open")) : []);
    standings.setPaths(recording, all.filter(isUncommitted));
  }
  standings.setHead(scope.workspace, head);
}

/** Returns undefined if a recording has left the store. */
async function tryLoad(workspace: Workspace, ids: string[]): Promise<ChangeSet | undefined> {
  try {
    const set = ChangeSet.load(workspace, ids);
    await classifyPaths(set);
    return set;
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

/** Leaves out what builds and installs have put in ignored directories, which every run of a check gets as it is. */
function listSpans(set: ChangeSet, standing: Standing): UnacceptedSpan[] {
  return [...set.histories].flatMap(([path, history]) => {
    const ignoredAs = set.ignoredAs.get(path) ?? "";
    if (gitFileOf(path) || (ignoredAs.endsWith("/") && !history.some(({ byHand }) => byHand))) return [];
    const hasChanged = (span: Change): boolean =>
      !isUnchanged(span) && !isDirectoryChange(span) && !(span.metadata && span.before?.mode === span.after?.mode);
    return set
      .spansOf(path)
      .filter(hasChanged)
      .map((span) => ({ ...span, standing, isIgnored: ignoredAs !== "" }));
  });
}

function listPaths(spans: readonly UnacceptedSpan[]): string[] {
  return [...new Set(spans.map(({ path }) => path))];
}

function keepListed(spans: UnacceptedSpan[], { paths }: StandingRow): UnacceptedSpan[] {
  const listed = paths && new Set(paths);
  return listed ? spans.filter(({ path }) => listed.has(path)) : spans;
}

function addSpans({ spans: byPath }: Unaccepted, spans: readonly UnacceptedSpan[]): void {
  for (const span of spans) byPath.set(span.path, [...(byPath.get(span.path) ?? []), span]);
}
