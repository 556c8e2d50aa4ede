// Finds the user's git repository without starting git.

import { existsSync, lstatSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { readSmallFile, readTextOrEmpty, rebasePath, tryLstat } from "../path-info.ts";
import { homesOf } from "../sensitive.ts";

/** Gives where the content of a path really is, for a path as commands see it. */
export type SourceLocator = (target: string) => string;

export interface Repository {
  /** The directory that has the working files. */
  top: string;
  /** The directory that has the index and HEAD. */
  gitDirectory: string;
  /** The directory that has the objects and the configuration. It differs from `gitDirectory` in a linked worktree. */
  common: string;
}

/** Finds the nearest repository at or above a directory. `sourceOf` gives where a path's content really is. */
export function findRepository(directory: string, sourceOf = (path: string): string => path): Repository | undefined {
  const entry = join(directory, ".git");
  const stats = tryLstat(sourceOf(entry));
  if (!stats) return directory === "/" ? undefined : findRepository(dirname(directory), sourceOf);
  if (stats.isDirectory()) return { top: directory, gitDirectory: entry, common: entry };
  try {
    const readPointer = (file: string, from: string): string => {
      const text = readSmallFile(sourceOf(file));
      return resolve(from, text.replace(/^gitdir:/, "").trim());
    };
    const named = readPointer(entry, directory);
    const gitDirectory = sourceOf(named) === named ? realpathSync(named) : named;
    // Anyone can write a pointer, so it counts only if it leads to a parent's submodule or to a worktree that points
    // back.
    if (isWithin(directory, gitDirectory)) return undefined;
    const [parent, module] = gitDirectory.split("/.git/modules/");
    if (module && parent && isWithin(parent, directory)) return { top: directory, gitDirectory, common: gitDirectory };
    if (readPointer(join(gitDirectory, "gitdir"), gitDirectory) !== entry) return undefined;
    const common = readPointer(join(gitDirectory, "commondir"), gitDirectory);
    const linked = dirname(gitDirectory) === join(common, "worktrees") && existsSync(sourceOf(join(common, "objects")));
    // Commands may write in `common`, so it must hold the repository and nothing else.
    return linked && !isWithin(common, directory) ? { top: directory, gitDirectory, common } : undefined;
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}

/** Lists a repository's own directory, and those of its linked worktrees and submodules. */
export function listGitDirectories(common: string): string[] {
  return [
    common,
    ...listSubdirectories(join(common, "worktrees")),
    ...listSubmoduleDirectories(join(common, "modules")),
  ];
}

/** A submodule's name may have slashes, so its directory can lie at any depth. */
function listSubmoduleDirectories(directory: string): string[] {
  return listSubdirectories(directory).flatMap((each) =>
    existsSync(join(each, "HEAD")) ? listGitDirectories(each) : listSubmoduleDirectories(each),
  );
}

function listSubdirectories(directory: string): string[] {
  if (!lstatSync(directory, { throwIfNoEntry: false })?.isDirectory()) return [];
  const entries = readdirSync(directory, { withFileTypes: true });
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(directory, name));
}

/**
 * Lists git's records of the user's other worktrees. A sandbox does not show those worktrees, so `git gc` would take
 * them for deleted.
 */
export function listOtherWorktrees(repository: Repository, origin: string, sourceOf: SourceLocator): string[] {
  const { common, gitDirectory } = repository;
  const records = listGitDirectories(sourceOf(common)).map((directory) =>
    rebasePath(directory, sourceOf(common), common),
  );
  return records.filter((record) => {
    if (record === gitDirectory || dirname(record) !== join(common, "worktrees")) return false;
    const entry = resolve(record, readTextOrEmpty(sourceOf(join(record, "gitdir"))).trim());
    return !isWithin(origin, entry) && tryLstat(entry)?.isFile();
  });
}

/** Returns the same repository, by the paths where its content really is. */
export function locateRepository({ top, gitDirectory, common }: Repository, sourceOf: SourceLocator): Repository {
  return { top: sourceOf(top), gitDirectory: sourceOf(gitDirectory), common: sourceOf(common) };
}

/**
 * Finds the workspace's repository. One that holds a home directory keeps someone's dotfiles, and is not the project's.
 */
export function findProjectRepository(
  qiHome: string,
  { origin, workspace, environment }: Scope,
): Repository | undefined {
  const found = findRepository(origin, (path) => rebasePath(path, origin, workspace));
  const homes = [qiHome, ...homesOf(environment)];
  return found && (found.top === origin || !homes.some((home) => isWithin(found.top, home))) ? found : undefined;
}

/** Returns where a worktree keeps its own copy of a repository that lies outside the workspace. */
export function outerRepositoryCopy(worktree: string): string {
  return join(dirname(worktree), "git");
}

/** Returns a function from a path as commands see it to where its content really is. The two differ in a worktree. */
export function makeSourceLocator({ origin, workspace }: Scope, repository: Repository | undefined): SourceLocator {
  if (origin === workspace) return (target): string => target;
  return (target): string =>
    repository && !isWithin(origin, target)
      ? rebasePath(target, repository.common, outerRepositoryCopy(workspace))
      : rebasePath(target, origin, workspace);
}
