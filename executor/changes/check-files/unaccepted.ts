// Loads the changes that models have made in a workspace, in any Session, and that the user has not made their own.
import { statSync } from "node:fs";
import { Refusal } from "../../../proto/sys/errors.ts";
import { type Change, isUnchanged } from "../change.ts";
import { ChangeSet, hasLog } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import { recordingIdentityOf } from "../recording-identity.ts";
import { classifyPaths } from "../report/classify.ts";
import { isDirectoryChange } from "../report/summary.ts";
import { haveSameContent, readEntryToCompare } from "../store/contents.ts";
import { readMarkers } from "../store/live-markers.ts";
import { logPathOf } from "../store/recording.ts";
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

const MAX_REMEMBERED_RECORDINGS = 1000;

/**
 * The spans of closed recordings, by the log's path and size. A build's log is long and has few spans that matter, and
 * each check needs them several times.
 */
const spansOfClosedLogs = new Map<string, UnacceptedSpan[]>();

/**
 * Gives a segment of a model's Run its standing, before its first change. What the user has accepted or committed since
 * the last one becomes theirs.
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
  const { id } = recordingIdentityOf(scope);
  const result: Unaccepted = { spans: new Map(), lostPaths: [] };
  // The Runs of Qi 0.1.0 have no standing, so the kernel names their recordings for this Session, in `manifests`.
  const old = scope.manifests.filter((manifest) => !standings.has(manifest));
  if (old.length > 0) {
    const set = await tryLoad(workspace, old);
    if (set) addSpans(result.spans, listSpans(set, "open"));
    else result.lostPaths.push("");
  }
  const live = readMarkers(store.directory).map(({ recording }) => recording);
  for (const row of listRows(workspace)) {
    if (!hasLog(workspace, row.recording)) {
      const isLost = row.recording !== id && scope.manifests.includes(row.recording);
      result.lostPaths.push(...(row.paths ?? (isLost ? [""] : [])));
      continue;
    }
    const spans = row.recording === id && own ? listSpans(own, row.standing) : await loadSpans(workspace, row);
    if (!row.paths && row.recording !== id && !live.includes(row.recording))
      standings.setPaths(row.recording, listPaths(spans));
    addSpans(result.spans, keepListed(spans, row));
  }
  return result;
}

/** Returns the spans of the wanted paths that git ignores, from the Runs that have not completed. */
export async function loadIgnoredSpans(
  workspace: Workspace,
  isWanted: (path: string) => boolean,
): Promise<Map<string, UnacceptedSpan[]>> {
  const byPath = new Map<string, UnacceptedSpan[]>();
  for (const { recording, standing } of listRows(workspace)) {
    const set = standing === "open" ? await tryLoad(workspace, [recording]) : undefined;
    if (set) addSpans(byPath, listIgnoredSpans(set, isWanted));
  }
  return byPath;
}

/**
 * The current Run always counts as `open`, so that a completed Run that is resumed to be checked again is still
 * compared with the files from before it.
 */
function listRows(workspace: Workspace): StandingRow[] {
  const standings = new Standings(workspace.store);
  const { run } = recordingIdentityOf(workspace.scope);
  const rows = listInheritedDirectories(workspace).flatMap((directory) => standings.list(directory));
  return rows.map((row) => (row.run === run ? { ...row, standing: "open" } : row));
}

async function loadSpans(workspace: Workspace, { recording, standing, paths }: StandingRow): Promise<UnacceptedSpan[]> {
  const log = logPathOf(workspace.store, recording);
  const key = `${log} ${statSync(log, { throwIfNoEntry: false })?.size}`;
  const remembered = spansOfClosedLogs.get(key);
  if (remembered) return remembered.map((span) => ({ ...span, standing }));
  const set = await tryLoad(workspace, [recording]);
  const spans = set ? listSpans(set, standing) : [];
  if (spansOfClosedLogs.size >= MAX_REMEMBERED_RECORDINGS) spansOfClosedLogs.clear();
  // A recording's paths are listed only once it is closed.
  if (paths) spansOfClosedLogs.set(key, spans);
  return spans;
}

/** A worktree starts with the changes that were in the directory that it was copied from. */
function listInheritedDirectories({ scope }: Workspace): string[] {
  return [...new Set([scope.origin, scope.parentWorktree || scope.origin, scope.workspace])];
}

/**
 * If HEAD has moved while no Run was at work, the user has committed each changed file that now matches it, except
 * for a file whose present content was committed by a Run that was not verified.
 */
async function acceptCommitted(workspace: Workspace, standings: Standings): Promise<void> {
  const { store, scope, prefix } = workspace;
  const head = headCommitOf(workspace);
  const lastHead = standings.listHeads(scope.workspace).find((each) => each !== head);
  if (!head || lastHead === undefined) return;
  const rows = standings.list(scope.workspace);
  const live = readMarkers(store.directory).map(({ recording }) => recording);
  if (rows.some(({ recording }) => live.includes(recording))) return;
  const git = workspace.gitReader();
  const list = async (...args: string[]): Promise<Set<string> | undefined> => {
    const printed = await git.run(args);
    return printed && new Set(printed.toString("latin1").split("\0"));
  };
  const diff = ["diff", "--name-only", "--no-renames", "--ignore-submodules", "-z"];
  const differing = await list(...diff, "HEAD");
  const tracked = await list("ls-tree", "-r", "--name-only", "-z", "HEAD");
  if (!differing || !tracked) return;
  // There is no list if the branch had no commit then, or if that commit is gone.
  const committed = lastHead ? await list(...diff, lastHead, "HEAD") : undefined;
  const spansOf = new Map<StandingRow, UnacceptedSpan[]>();
  for (const row of rows) spansOf.set(row, keepListed(await loadSpans(workspace, row), row));
  const wasCommittedByRun = ({ path, standing, after }: UnacceptedSpan): boolean =>
    standing !== "verified" &&
    committed?.has(prefix + path) === false &&
    haveSameContent(store, after, readEntryToCompare(workspace.tree, path, [after]));
  const committedByRuns = new Set(listPaths([...spansOf.values()].flat().filter(wasCommittedByRun)));
  const isUnaccepted = (path: string): boolean => {
    const isUntracked = !tracked.has(prefix + path) && workspace.tree.stat(path) !== undefined;
    return differing.has(prefix + path) || isUntracked || committedByRuns.has(path);
  };
  for (const [{ recording, paths }, spans] of spansOf)
    standings.setPaths(recording, (paths ?? listPaths(spans)).filter(isUnaccepted));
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

/** Leaves out what builds and installs have put in ignored directories. `listIgnoredSpans` has that. */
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

function listIgnoredSpans(set: ChangeSet, isWanted: (path: string) => boolean): UnacceptedSpan[] {
  return [...set.ignoredAs].flatMap(([path, ignoredAs]) => {
    const spans = ignoredAs && isWanted(path) ? set.spansOf(path) : [];
    return spans.map((span): UnacceptedSpan => ({ ...span, standing: "open", isIgnored: true }));
  });
}

function listPaths(spans: readonly UnacceptedSpan[]): string[] {
  return [...new Set(spans.map(({ path }) => path))];
}

function keepListed(spans: UnacceptedSpan[], { paths }: StandingRow): UnacceptedSpan[] {
  const listed = paths && new Set(paths);
  return listed ? spans.filter(({ path }) => listed.has(path)) : spans;
}

function addSpans(byPath: Map<string, UnacceptedSpan[]>, spans: readonly UnacceptedSpan[]): void {
  for (const span of spans) byPath.set(span.path, [...(byPath.get(span.path) ?? []), span]);
}
