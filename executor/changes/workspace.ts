// One Run's workspace, with the store and the repository that recording and undo need. `scope.origin` is the user's
// directory, and `scope.workspace` is where the files really are. The two differ only in a worktree.

import { join, relative } from "node:path";
import { DEFAULT_UNDO_BUDGET_BYTES } from "../../proto/domain/undo-budget.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { GitReader } from "../files/git/reader.ts";
import {
  findProjectRepository,
  locateRepository,
  makeSourceLocator,
  type Repository,
} from "../files/git/repository.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { decodePath, encodePath } from "../files/tree/encoded-paths.ts";
import { FileTree } from "../files/tree/file-tree.ts";
import { type GitDirectories, readPosition } from "./git-files.ts";
import type { Store } from "./store/store.ts";

/** A directory whose changes are recorded. */
export interface Root {
  /** The directory's absolute path inside the sandbox. */
  sandboxPath: string;
  /** Where it really lies, which differs in a worktree. */
  hostPath: string;
  /** The same directory as an encoded path. */
  path: string;
}

export class Workspace {
  readonly home: string;
  readonly scope: Scope;
  readonly store: Store;
  readonly tree: FileTree;
  /** The workspace, and also the git directory if that is outside it. */
  readonly roots: Root[];
  readonly git: GitDirectories;
  /** The workspace's path in its repository, which is empty or ends with a slash. */
  readonly prefix: string;
  /** The top of the repository's working tree, as an encoded path inside the sandbox. */
  readonly repositoryTop: string;
  readonly #repository: Repository;

  constructor(home: string, store: Store, scope: Scope) {
    const { origin, workspace } = scope;
    const absent = join(origin, ".git");
    const found = findProjectRepository(home, scope) ?? { top: origin, gitDirectory: absent, common: absent };
    this.home = home;
    this.scope = scope;
    this.store = store;
    this.tree = new FileTree(workspace);
    this.#repository = locateRepository(found, makeSourceLocator(scope, found));
    this.git = { own: this.pathOf(this.#repository.gitDirectory), common: this.pathOf(this.#repository.common) };
    this.prefix = found.top === origin ? "" : `${encodePath(relative(found.top, origin))}/`;
    this.repositoryTop = encodePath(found.top);
    this.roots = [{ sandboxPath: encodePath(origin), hostPath: encodePath(workspace), path: "." }];
    if (this.git.common.startsWith("../")) {
      this.roots.push({
        sandboxPath: encodePath(found.common),
        hostPath: encodePath(this.#repository.common),
        path: this.git.common,
      });
    }
  }

  get budgetBytes(): number {
    return this.scope.undoBudgetBytes || DEFAULT_UNDO_BUDGET_BYTES;
  }

  /** Converts an absolute host path to an encoded path. */
  pathOf(real: string): string {
    return encodePath(relative(this.scope.workspace, real));
  }

  realPathOf(path: string): string {
    return join(this.scope.workspace, decodePath(path));
  }

  /** True if the file may contain secrets, judging by its name and location. */
  isSensitive(path: string): boolean {
    const { sensitive, unreadable } = pathRulesOf(this.scope);
    const real = this.realPathOf(path);
    return sensitive(real) || unreadable(real);
  }

  /**
   * Returns a reader for the project's repository, or for the given git directory. If the project has no repository, it
   * behaves like an empty one.
   */
  gitReader(directory?: string): GitReader {
    const real = directory && this.realPathOf(directory);
    const isProjectRepository = !real || real === this.#repository.gitDirectory;
    const repository = isProjectRepository
      ? this.#repository
      : { top: this.scope.workspace, gitDirectory: real, common: real };
    return new GitReader(this.home, this.scope, repository);
  }
}

/** Returns an empty text outside a repository, and before its first commit. */
export function headCommitOf({ tree, git }: Workspace): string {
  tree.refresh();
  return readPosition(tree, git)?.commit ?? "";
}
