// Makes the tree of a delivery's commit. It replays the recorded changes on the parent commit's tree and never reads
// the workspace's files, so what the user has changed there stays out, even within a file that a Run has changed too.
import { rmSync } from "node:fs";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { generatedDirectoryOf, isGenerated } from "../../files/generated-directories.ts";
import { GitWriter } from "../../files/git/writer.ts";
import { makeScratchDirectory } from "../../files/scratch-directory.ts";
import { ancestorsOf, decodePath } from "../../files/tree/encoded-paths.ts";
import { type Entry, gitModeOf, isSameEntry } from "../../files/tree/entry.ts";
import { type Change, type HeadPosition, isUnchanged } from "../change.ts";
import { ChangeSet } from "../change-set.ts";
import { isReport } from "../check-files/listing.ts";
import { classifyPaths } from "../report/classify.ts";
import { isDirectoryChange, sourceChanges } from "../report/summary.ts";
import type { Workspace } from "../workspace.ts";
import { type BlobContext, mergeBlobs, storeVersions } from "./blobs.ts";
import { refuseForeignWork } from "./foreign-work.ts";
import {
  DIRECTORY_MODE,
  LINK_MODE,
  readTree,
  SUBMODULE_MODE,
  type Tree,
  type TreeEntry,
  writeTree,
} from "./git-tree.ts";
import { dropLapsedUndos } from "./lapsed-undos.ts";

export interface TreeRequest {
  recordings: string[];
  parent: string;
  autoCrlf: string;
}

export interface BuiltTree {
  tree: string;
  /** The sensitive files and the directories of build output that changed, and were left out. */
  omitted: string[];
}

/** A span of changes to one file, with its two versions as git's objects. */
interface StoredSpan {
  span: Change;
  before: TreeEntry | undefined;
  after: TreeEntry | undefined;
}

/** Returns where the repository's HEAD was at the first of the recorded changes, if that is known. */
export function findStartingPosition(workspace: Workspace, recordings: readonly string[]): HeadPosition | undefined {
  for (const id of recordings) {
    const changes = [...ChangeSet.load(workspace, [id]).histories.values()].flat();
    const position = changes.find((change) => change.position && !change.position.nested)?.position;
    if (position) return position;
  }
  return undefined;
}

export async function buildTree(
  workspace: Workspace,
  { recordings, parent, autoCrlf }: TreeRequest,
): Promise<BuiltTree> {
  const git = new GitWriter(workspace.home, workspace.scope);
  const set = ChangeSet.load(workspace, recordings);
  await refuseForeignWork(set, git, parent);
  await classifyPaths(set);
  dropLapsedUndos(set, recordings);
  const files = await readTree(git, parent);
  const paths = sourceChanges(set, set.netChanges()).map(({ path }) => path);
  const isSensitive = (path: string): boolean => set.sensitive.has(path) || workspace.isSensitive(path);
  const wanted = new Set(paths.filter((path) => !isSensitive(path) && belongsInCommit(set, path, files)));
  const omitted = paths
    .filter((path) => !wanted.has(path))
    .flatMap((path) => (isSensitive(path) ? path : (generatedDirectoryOf(path) ?? [])));
  const scratch = makeScratchDirectory(workspace.home);
  try {
    const changed = await replay(
      { workspace, git, parent, autoCrlf, scratch },
      files,
      [...wanted].map((path) => listSpans(set, path)),
    );
    return { tree: await writeTree(git, parent, changed, scratch), omitted: [...new Set(omitted)].map(decodePath) };
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** What builds and tests leave behind stays out, even if git does not ignore it, unless the project tracks such files. */
function belongsInCommit({ workspace: { prefix }, histories }: ChangeSet, path: string, files: Tree): boolean {
  const directories = ancestorsOf(path).filter((directory) => files.has(prefix + directory));
  const submodule = directories.find((directory) => files.get(prefix + directory)?.mode === SUBMODULE_MODE);
  if (submodule) throw refusal("changeInSubmodule", { path: decodePath(path) });
  if (files.has(prefix + path) || histories.get(path)?.some(({ byHand }) => byHand)) return true;
  return !isReport(path) && (!isGenerated(path) || directories.some((directory) => isGenerated(`${directory}/`)));
}

/** The store has each span's first version, and may lack its last one, with which the next span begins. */
function listSpans(set: ChangeSet, path: string): Change[] {
  const spans = set.spansOf(path, true).filter((span) => !isUnchanged(span) && !isDirectoryChange(span));
  return spans.map((span, index) => {
    const { before, metadata } = spans[index + 1] ?? {};
    const isSame = before && !metadata && isSameEntry(before, span.after);
    return isSame ? { ...span, after: before } : span;
  });
}

/** A file has several spans if someone else edited it or committed between a Run's changes. */
async function replay(
  context: BlobContext,
  files: Tree,
  spansByFile: Change[][],
): Promise<Map<string, TreeEntry | undefined>> {
  const changed = new Map<string, TreeEntry | undefined>();
  const committedAt = (name: string): TreeEntry | undefined =>
    files.get(name)?.mode === DIRECTORY_MODE ? undefined : files.get(name);
  const storedByFile = await storeSpans(context, spansByFile);
  const addsFile = [...storedByFile].some(([name, stored]) => stored.at(-1)?.after && !committedAt(name));
  const earlierTrees = new Map<string, Tree>();
  const wasInHistory = async (name: string, { span, before }: StoredSpan): Promise<boolean> => {
    const { commit = "" } = span.position ?? {};
    const tree = earlierTrees.get(commit) ?? (await readAncestorTree(context, commit));
    earlierTrees.set(commit, tree);
    return tree.get(name)?.id === before?.id;
  };
  for (const [name, stored] of storedByFile) {
    let ours = committedAt(name);
    // The parent may have the earlier spans already, if the model or the user committed them.
    const start = stored.findLastIndex(({ after }) => after !== undefined && after.id === ours?.id);
    for (const each of stored.slice(Math.max(start, 0))) {
      const { span, before, after } = each;
      // A file that the user has not committed may have been moved, and would then arrive under its new name.
      const mayHaveMoved = addsFile && !ours && !after && !(await wasInHistory(name, each));
      const merged = span.metadata ? ours && withModeOf(span, ours) : await mergeEntries(context, ours, before, after);
      if (merged === "conflict" || mayHaveMoved) throw refusal("changeNotSeparable", { path: decodePath(span.path) });
      ours = merged;
    }
    if (ours || committedAt(name)) changed.set(name, ours);
  }
  return changed;
}

/** Returns no files unless the parent descends from the commit. */
async function readAncestorTree({ git, parent }: BlobContext, commit: string): Promise<Tree> {
  return commit && (await git.isAncestor(commit, parent)) ? readTree(git, commit) : new Map();
}

/** Returns each file's spans by its path in the repository. All files' nth spans are stored together. */
async function storeSpans(context: BlobContext, spansByFile: Change[][]): Promise<Map<string, StoredSpan[]>> {
  const storedByFile = new Map<string, StoredSpan[]>();
  for (let round = 0; spansByFile.some((spans) => round < spans.length); round += 1) {
    const spans = spansByFile.flatMap((each) => each[round] ?? []);
    const befores = await storeVersions(context, listVersions(spans, "before"));
    const afters = await storeVersions(context, listVersions(spans, "after"));
    for (const span of spans) {
      const name = context.workspace.prefix + span.path;
      storedByFile.set(name, [
        ...(storedByFile.get(name) ?? []),
        { span, before: befores.get(name), after: afters.get(name) },
      ]);
    }
  }
  return storedByFile;
}

function listVersions(spans: readonly Change[], side: "before" | "after"): Map<string, Entry> {
  return new Map(
    spans.flatMap(({ path, metadata, [side]: entry }) => (entry && !metadata ? [[path, entry] as const] : [])),
  );
}

function withModeOf({ before, after }: Change, ours: TreeEntry): TreeEntry {
  const hasNewMode = before && after && gitModeOf(before) !== gitModeOf(after);
  return hasNewMode ? { ...ours, mode: gitModeOf(after) } : ours;
}

/** Returns `ours` with the change from `before` to `after`. Undefined stands for no file. */
async function mergeEntries(
  context: BlobContext,
  ours: TreeEntry | undefined,
  before: TreeEntry | undefined,
  after: TreeEntry | undefined,
): Promise<TreeEntry | undefined | "conflict"> {
  if (!after && !before) return ours;
  if (!after) return ours && ours.id !== before?.id ? "conflict" : undefined;
  if (!ours) return before ? "conflict" : after;
  const mode = before?.mode === after.mode ? ours.mode : after.mode;
  if (ours.id === before?.id || ours.id === after.id) return { mode, id: after.id };
  if (!before || [ours, before, after].some((entry) => entry.mode === LINK_MODE)) return "conflict";
  const id = await mergeBlobs(context, ours.id, before.id, after.id);
  return id ? { mode, id } : "conflict";
}
