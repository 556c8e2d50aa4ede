// Finds the user's git repository without starting git.

import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { readSmallFile, readTextOrEmpty, rebasePath, tryLstat, tryRealpath } from "../path-info.ts";
import { homesOf } from "../sensitive.ts";

const WORK_TREE_SETTING = /^\s*worktree\s*=\s*"?(.+?)"?\s*$/im;

/** Maps a path inside the sandbox to the host path that has its content. */
export type SourceLocator = (target: string) => string;

export interface Repository {
  /** The root of the working tree. */
  top: string;
  /** The directory that has the index and HEAD. */
  gitDirectory: string;
  /** The directory that has the objects and the configuration. It differs from `gitDirectory` in a linked worktree. */
  common: string;
}

/** Finds the nearest repository at or above a directory. `sourceOf` maps a sandbox path to its host path. */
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
    // A `gitdir:` file is untrusted. It is accepted only if it points to a submodule of an enclosing repository, or to
    // a git directory that points back to it: a linked worktree's, or a separate one by its core.worktree.
    if (isWithin(directory, gitDirectory)) return undefined;
    const [parent, module] = gitDirectory.split("/.git/modules/");
    if (module && parent && isWithin(parent, directory)) return { top: directory, gitDirectory, common: gitDirectory };
    if (readWorkTreeSetting(gitDirectory, sourceOf) === directory && !isWithin(gitDirectory, directory)) {
      return { top: directory, gitDirectory, common: gitDirectory };
    }
    if (readPointer(join(gitDirectory, "gitdir"), gitDirectory) !== entry) return undefined;
    const common = readPointer(join(gitDirectory, "commondir"), gitDirectory);
    const linked = dirname(gitDirectory) === join(common, "worktrees") && existsSync(sourceOf(join(common, "objects")));
    // Commands get write access to `common`, so it must be a real git directory that does not contain the workspace.
    return linked && !isWithin(common, directory) ? { top: directory, gitDirectory, common } : undefined;
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}

/** Returns the working tree that a git directory's core.worktree names, if it names one. */
function readWorkTreeSetting(gitDirectory: string, sourceOf: SourceLocator): string | undefined {
  const setting = WORK_TREE_SETTING.exec(readTextOrEmpty(sourceOf(join(gitDirectory, "config"))))?.[1];
  if (!setting || !existsSync(sourceOf(join(gitDirectory, "objects")))) return undefined;
  return tryRealpath(resolve(gitDirectory, setting));
}

/**
 * Returns the git directory that the workspace's .git file names, if it lacks only a core.worktree to be accepted.
 * `git init --separate-git-dir` leaves that setting out, and without it the directory could be another project's.
 */
export function findUnclaimedGitDirectory(workspace: string): string | undefined {
  const named = /^gitdir:(.+)/.exec(readTextOrEmpty(join(workspace, ".git")))?.[1];
  if (!named || findRepository(workspace)) return undefined;
  const gitDirectory = tryRealpath(resolve(workspace, named.trim()));
  if (!gitDirectory || basename(gitDirectory) === ".git" || isWithin(workspace, gitDirectory)) return undefined;
  const config = readTextOrEmpty(join(gitDirectory, "config"));
  return /^\s*bare\s*=\s*false/m.test(config) && !WORK_TREE_SETTING.test(config) ? gitDirectory : undefined;
}

/** Lists a repository's git directory, and those of its linked worktrees and submodules. */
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
  if (!tryLstat(directory)?.isDirectory()) return [];
  const entries = readdirSync(directory, { withFileTypes: true });
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(directory, name));
}

/**
 * Lists the `.git/worktrees/*` directories of the user's other linked worktrees. A sandbox hides those worktrees, so
 * `git gc` would wrongly prune these directories.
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

/** Maps a repository's sandbox paths to host paths. */
export function locateRepository({ top, gitDirectory, common }: Repository, sourceOf: SourceLocator): Repository {
  return { top: sourceOf(top), gitDirectory: sourceOf(gitDirectory), common: sourceOf(common) };
}

/**
 * Finds the workspace's repository. An enclosing one that contains a home directory is a dotfiles repository, and is
 * ignored.
 */
export function findProjectRepository(
  qiHome: string,
  { origin, workspace, environment }: Scope,
): Repository | undefined {
  const found = findRepository(origin, (path) => rebasePath(path, origin, workspace));
  const homes = [qiHome, ...homesOf(environment)];
  return found && (found.top === origin || !homes.some((home) => isWithin(found.top, home))) ? found : undefined;
}

/** Returns where one of Qi's worktrees keeps its own copy of a repository that lies outside the workspace. */
export function outerRepositoryCopy(worktree: string): string {
  return join(dirname(worktree), "git");
}

/** Returns the mapping from sandbox paths to host paths. It is the identity except in one of Qi's worktrees. */
export function makeSourceLocator({ origin, workspace }: Scope, repository: Repository | undefined): SourceLocator {
  if (origin === workspace) return (target): string => target;
  return (target): string =>
    repository && !isWithin(origin, target)
      ? rebasePath(target, repository.common, outerRepositoryCopy(workspace))
      : rebasePath(target, origin, workspace);
}
