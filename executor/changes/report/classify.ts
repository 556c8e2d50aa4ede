// Classifies paths as source files or git-ignored files. That affects how a change is shown, but not whether it is
// undone.

import { dependencyDirectoryOf } from "../../files/generated-directories.ts";
import { ancestorsOf } from "../../files/tree/encoded-paths.ts";
import { kindOf } from "../../files/tree/entry.ts";
import type { ChangeSet } from "../change-set.ts";
import { gitFileOf } from "../git-files.ts";
import type { RecordingLine } from "../store/recording.ts";
import type { Workspace } from "../workspace.ts";

/**
 * Classifies the set's unclassified paths by the ignore rules of `workspace`. Returns the result as lines to append to
 * a recording's log.
 */
export async function classifyPaths(set: ChangeSet, workspace: Workspace = set.workspace): Promise<RecordingLine[]> {
  const { histories, ignoredAs } = set;
  const paths = [...histories.keys()].filter((path) => !ignoredAs.has(path) && !gitFileOf(path));
  // An ignore rule can apply only to directories, so those are passed to git with a trailing slash.
  const names = paths.map((path) => {
    const last = histories.get(path)?.findLast(({ before, after }) => before || after);
    return kindOf(last?.after ?? last?.before) === "directory" ? `${path}/` : path;
  });
  const ignoredRoots = await findIgnoredRoots(workspace, names);
  const tracked = ignoredRoots.some(Boolean) ? await listTracked(workspace) : new Set();
  const groups = new Map<string, string[]>();
  for (const [index, path] of paths.entries()) {
    const ignoredRoot = tracked.has(workspace.prefix + path) ? "" : (ignoredRoots[index] ?? "");
    ignoredAs.set(path, ignoredRoot);
    const members = groups.get(ignoredRoot) ?? [];
    members.push(path);
    groups.set(ignoredRoot, members);
  }
  const sensitive = paths.filter((path) => !dependencyDirectoryOf(path) && workspace.isSensitive(path));
  for (const path of sensitive) set.sensitive.add(path);
  const lines: RecordingLine[] = [...groups].map(([ignoredRoot, members]) => ({
    ignoredAs: ignoredRoot,
    paths: members,
  }));
  return sensitive.length > 0 ? [...lines, { sensitive: true, paths: sensitive }] : lines;
}

/**
 * Returns, for each name, the outermost ignored path that contains it, or undefined if it is not ignored. A directory's
 * name must end with a slash.
 */
export async function findIgnoredRoots(
  workspace: Workspace,
  names: readonly string[],
): Promise<(string | undefined)[]> {
  const chains = names.map((name) => {
    const asked = dependencyDirectoryOf(name) ?? name;
    return [...new Set([...ancestorsOf(asked).map((directory) => `${directory}/`), asked])];
  });
  const ignored = await checkIgnore(workspace, [...new Set(chains.flat())]);
  return chains.map((chain, index) => {
    const dependencies = dependencyDirectoryOf(names[index] ?? "");
    if (!dependencies && !ignored.has(chain.at(-1) ?? "")) return undefined;
    return chain.find((each) => ignored.has(each)) ?? dependencies;
  });
}

/** Returns the paths in git's index, relative to the repository's root. */
export async function listTracked(workspace: Workspace): Promise<Set<string>> {
  return new Set((await workspace.gitReader().run(["ls-files", "-z"]))?.toString("latin1").split("\0"));
}

async function checkIgnore(workspace: Workspace, names: readonly string[]): Promise<Set<string>> {
  const { tree, prefix } = workspace;
  tree.refresh();
  // `git check-ignore` fails as a whole if any one path goes through a symlink.
  const leadsThroughLink = (name: string): boolean =>
    ancestorsOf(name).some((directory) => !tree.isDirectory(directory) && tree.stat(directory)?.isSymbolicLink());
  const asked = names.filter((name) => name !== "./" && !leadsThroughLink(name));
  if (asked.length === 0) return new Set();
  const input = Buffer.from(asked.map((name) => `./${prefix}${name}\0`).join(""), "latin1");
  const printed = await workspace
    .gitReader()
    .run(["check-ignore", "--no-index", "-z", "--stdin"], { input, allowsNoMatch: true });
  const answers = printed?.toString("latin1").split("\0").slice(0, -1) ?? [];
  return new Set(answers.map((name) => name.slice(`./${prefix}`.length)));
}
