// Compares a commit with the source files on disk, and turns a throwaway view of those into that commit.
// Ignored files, such as dependencies, stay as they are, so that a check can run there.
import { constants } from "node:fs";
import { join } from "node:path";
import { ToolFailure } from "../../base/results.ts";
import { dependencyDirectoryOf } from "../../files/generated-directories.ts";
import { listUncommitted } from "../../files/git/uncommitted.ts";
import { GitWriter } from "../../files/git/writer.ts";
import { ancestorsOf, decodePath } from "../../files/tree/encoded-paths.ts";
import type { Entry } from "../../files/tree/entry.ts";
import { FileTree } from "../../files/tree/file-tree.ts";
import type { Listing } from "../check-files/listing.ts";
import { applyToView } from "../check-files/prepare-view.ts";
import { ChangedFiles } from "../check-files/views.ts";
import type { UndoStep } from "../undo/step.ts";
import { Workspace } from "../workspace.ts";
import { DIRECTORY_MODE, LINK_MODE, readTree, SUBMODULE_MODE, type TreeEntry } from "./git-tree.ts";

/**
 * Whether the workspace still has the files with that snapshot, and the commit has just those. A snapshot does not cover
 * the rest of a subdirectory's repository, so if it `isEarlier` than this Run, how that stood is not known.
 */
export async function hasSameFiles(
  workspace: Workspace,
  commit: string,
  snapshot: string,
  isEarlier: boolean,
): Promise<boolean> {
  if (workspace.prefix && (isEarlier || (await listOutsideDifferences(workspace, commit)).length > 0)) return false;
  const { listing } = await ChangedFiles.load(workspace);
  if (listing.snapshot() !== snapshot) return false;
  const git = new GitWriter(workspace.home, workspace.scope);
  return (await listDifferences(workspace, listing, git, commit)).size === 0;
}

export async function prepareCommitView(workspace: Workspace, commit: string, directory: string): Promise<void> {
  const { listing } = await ChangedFiles.load(workspace);
  const git = new GitWriter(workspace.home, workspace.scope);
  await replaceFiles(workspace, git, directory, await listDifferences(workspace, listing, git, commit));
}

/** Lists the source files outside a subdirectory workspace that differ from the commit, by their paths from the top. */
async function listOutsideDifferences(workspace: Workspace, commit: string): Promise<string[]> {
  const { home, store, scope, prefix } = workspace;
  const top = decodePath(workspace.repositoryTop);
  // The rest of the repository is the user's own, even beside a worktree.
  const users = new Workspace(home, store, { ...scope, workspace: scope.origin });
  const names = await listUncommitted(users.gitReader(), commit, [`:(top,literal,exclude)${decodePath(prefix)}`]);
  if (!names) throw new ToolFailure("NOT_RESTORED", `git could not list the changes in ${top}.`);
  const isSource = (name: string): boolean =>
    !name.endsWith("/") &&
    !dependencyDirectoryOf(name) &&
    !users.isSensitive(users.pathOf(join(top, decodePath(name))));
  return names.filter(isSource);
}

export async function prepareRepositoryView(workspace: Workspace, commit: string, directory: string): Promise<void> {
  const git = new GitWriter(workspace.home, workspace.scope);
  const committed = await readTree(git, commit);
  const tree = new FileTree(directory);
  const versions = new Map<string, TreeEntry | undefined>();
  for (const path of await listOutsideDifferences(workspace, commit)) {
    const entry = committed.get(path);
    const isFileInCommit = entry && entry.mode !== DIRECTORY_MODE && entry.mode !== SUBMODULE_MODE;
    if (isFileInCommit) versions.set(path, entry);
    // A directory on disk is a submodule, which stays as it is.
    else if (!tree.stat(path)?.isDirectory()) versions.set(path, undefined);
  }
  await replaceFiles(workspace, git, directory, versions);
}

async function replaceFiles(
  workspace: Workspace,
  git: GitWriter,
  directory: string,
  versions: ReadonlyMap<string, TreeEntry | undefined>,
): Promise<void> {
  const tree = new FileTree(directory);
  const steps: UndoStep[] = [];
  for (const [path, entry] of versions) {
    if (path.split("/").includes(".."))
      throw new ToolFailure("NOT_RESTORED", `The commit has the path ${decodePath(path)}.`);
    steps.push({ path, now: tree.entryAt(path), target: entry && (await loadEntry(git, entry)) });
  }
  applyToView(workspace, tree, steps);
  // A checkout has no empty directory, and a check may take each directory for a package.
  const parents = new Set(steps.flatMap(({ path, target }) => (target ? [] : ancestorsOf(path))));
  for (const path of [...parents].sort((a, b) => b.length - a.length)) {
    tree.refresh();
    const isEmpty = path !== "." && tree.isDirectory(path) && tree.list(path).length === 0;
    if (isEmpty) applyToView(workspace, tree, [{ path, now: tree.entryAt(path), target: undefined }]);
  }
}

/** Returns the commit's version of each path in the workspace that differs. Undefined stands for no file. */
async function listDifferences(
  workspace: Workspace,
  { files }: Listing,
  git: GitWriter,
  commit: string,
): Promise<Map<string, TreeEntry | undefined>> {
  const { prefix } = workspace;
  const committed = await readTree(git, commit);
  const differences = new Map<string, TreeEntry | undefined>();
  for (const [name, entry] of committed) {
    const path = name.slice(prefix.length);
    const isFile = entry.mode !== DIRECTORY_MODE && entry.mode !== SUBMODULE_MODE;
    const isListed = isFile && name.startsWith(prefix) && !dependencyDirectoryOf(path);
    if (isListed && files.get(path) !== `${entry.mode} ${entry.id}`) differences.set(path, entry);
  }
  const isInSubmodule = (path: string): boolean =>
    ancestorsOf(path).some((directory) => committed.get(prefix + directory)?.mode === SUBMODULE_MODE);
  for (const path of [...files.keys(), ...(await listUntracked(workspace))]) {
    const mode = committed.get(prefix + path)?.mode ?? DIRECTORY_MODE;
    if (mode === DIRECTORY_MODE && !isInSubmodule(path)) differences.set(path, undefined);
  }
  // A check is not shown these, so they make no difference to it.
  return new Map([...differences].filter(([path]) => !workspace.isSensitive(path)));
}

/** A listing leaves out what looks like build output, but a check may need that, and a fresh clone would lack it. */
async function listUntracked(workspace: Workspace): Promise<string[]> {
  const { prefix } = workspace;
  const printed = await workspace.gitReader().run(["ls-files", "-z", "--others", "--exclude-standard"]);
  const names = printed?.toString("latin1").split("\0") ?? [];
  const paths = names.filter((name) => name.startsWith(prefix)).map((name) => name.slice(prefix.length));
  return paths.filter((path) => path !== "" && !path.endsWith("/") && !dependencyDirectoryOf(path));
}

async function loadEntry(git: GitWriter, { mode, id }: TreeEntry): Promise<Entry> {
  const bytes = await git.run(["cat-file", "blob", id]);
  const common = { size: bytes.length, mtime: 0, inode: 0, uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  if (mode === LINK_MODE) return { ...common, mode: constants.S_IFLNK | 0o777, target: bytes.toString("latin1") };
  return { ...common, mode: Number.parseInt(mode, 8), bytes };
}
