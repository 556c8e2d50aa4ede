// Where the user's git repository is, told without starting git.
import { existsSync, lstatSync, readdirSync, realpathSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { look, moved, readSmall, smallText } from "./places.ts";
import { homesOf } from "./sensitive.ts";

export interface Repository {
  top: string;
  /** Where its index is, and where its objects and configuration are. They differ in a linked worktree. */
  gitDirectory: string;
  common: string;
}

/** The nearest one at or above a directory. `at` gives where a path's content really is. */
export function repositoryOf(directory: string, at = (path: string): string => path): Repository | undefined {
  const entry = join(directory, ".git");
  const stats = look(at(entry));
  if (!stats) return directory === "/" ? undefined : repositoryOf(dirname(directory), at);
  if (stats.isDirectory()) return { top: directory, gitDirectory: entry, common: entry };
  try {
    const pointer = (file: string, from: string): string =>
      resolve(
        from,
        readSmall(at(file))
          .replace(/^gitdir:/, "")
          .trim(),
      );
    const named = pointer(entry, directory);
    const gitDirectory = at(named) === named ? realpathSync(named) : named;
    // Anyone can write a pointer, so it counts only if the other repository owns up to it.
    if (isWithin(directory, gitDirectory)) return undefined;
    const [parent, module] = gitDirectory.split("/.git/modules/");
    if (module && parent && isWithin(parent, directory)) return { top: directory, gitDirectory, common: gitDirectory };
    if (pointer(join(gitDirectory, "gitdir"), gitDirectory) !== entry) return undefined;
    const common = pointer(join(gitDirectory, "commondir"), gitDirectory);
    const linked = dirname(gitDirectory) === join(common, "worktrees") && existsSync(at(join(common, "objects")));
    // Commands may write in `common`, so it must hold the repository and nothing else.
    return linked && !isWithin(common, directory) ? { top: directory, gitDirectory, common } : undefined;
  } catch {
    return undefined;
  }
}

/** A repository's own directory, and those of its linked worktrees and submodules. */
export function gitDirectories(common: string): string[] {
  const inside = (directory: string): string[] =>
    lstatSync(directory, { throwIfNoEntry: false })?.isDirectory()
      ? readdirSync(directory, { withFileTypes: true }).flatMap((entry) =>
          entry.isDirectory() ? join(directory, entry.name) : [],
        )
      : [];
  // A submodule's name may have slashes.
  const modules = (directory: string): string[] =>
    inside(directory).flatMap((each) => (existsSync(join(each, "HEAD")) ? gitDirectories(each) : modules(each)));
  return [common, ...inside(join(common, "worktrees")), ...modules(join(common, "modules"))];
}

/** git's records of the user's other worktrees. A sandbox does not show those, so `git gc` would take them for deleted. */
export function worktreesElsewhere(repository: Repository, origin: string, at: (path: string) => string): string[] {
  const { common, gitDirectory } = repository;
  const records = gitDirectories(at(common)).map((directory) => moved(directory, at(common), common));
  return records.filter((record) => {
    if (record === gitDirectory || dirname(record) !== join(common, "worktrees")) return false;
    const entry = resolve(record, smallText(at(join(record, "gitdir"))).trim());
    return !isWithin(origin, entry) && look(entry)?.isFile();
  });
}

/** The same repository, by the paths where its content really is. */
export function located({ top, gitDirectory, common }: Repository, at: (path: string) => string): Repository {
  return { top: at(top), gitDirectory: at(gitDirectory), common: at(common) };
}

/** The workspace's repository. One that holds a home directory keeps someone's dotfiles, and is not the project's. */
export function projectRepository(qiHome: string, { origin, workspace, environment }: Scope): Repository | undefined {
  const found = repositoryOf(origin, (path) => moved(path, origin, workspace));
  const homes = [qiHome, ...homesOf(environment)];
  return found && (found.top === origin || !homes.some((home) => isWithin(found.top, home))) ? found : undefined;
}

/** A worktree has its own copy of a repository that lies outside the workspace. */
export function outerRepositoryCopy(worktree: string): string {
  return join(dirname(worktree), "git");
}

/** Gives where the content really is of a path as commands know it. */
export function locator({ origin, workspace }: Scope, repository: Repository | undefined): (target: string) => string {
  if (origin === workspace) return (target): string => target;
  return (target): string =>
    repository && !isWithin(origin, target)
      ? moved(target, repository.common, outerRepositoryCopy(workspace))
      : moved(target, origin, workspace);
}
