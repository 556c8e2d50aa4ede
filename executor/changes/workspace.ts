// One Run's workspace, with the store and the repository that recording and undoing need.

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
import type { GitDirectories } from "./git-files.ts";
import type { Store } from "./store/store.ts";

/** A directory whose changes are recorded. */
export interface Root {
  /** The directory's path as commands know it. */
  target: string;
  /** The same directory as an encoded path. */
  path: string;
}

export class Workspace {
  readonly home: string;
  readonly scope: Scope;
  readonly store: Store;
  readonly tree: FileTree;
  /** The workspace, and the repository's own directory if that lies outside it. */
  readonly roots: Root[];
  readonly git: GitDirectories;
  /** The workspace's path in its repository, which is empty or ends with a slash. */
  readonly prefix: string;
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
    this.roots = [{ target: encodePath(origin), path: "." }];
    if (this.git.common.startsWith("../")) this.roots.push({ target: encodePath(found.common), path: this.git.common });
  }

  get budgetBytes(): number {
    return this.scope.undoBudgetBytes || DEFAULT_UNDO_BUDGET_BYTES;
  }

  /** Turns a path on this machine into an encoded path. */
  pathOf(real: string): string {
    return encodePath(relative(this.scope.workspace, real));
  }

  realPathOf(path: string): string {
    return join(this.scope.workspace, decodePath(path));
  }

  /** Whether the file's name or place says that it holds secrets. */
  isSensitive(path: string): boolean {
    const { sensitive, unreadable } = pathRulesOf(this.scope);
    const real = this.realPathOf(path);
    return sensitive(real) || unreadable(real);
  }

  /**
   * Returns a reader for the project's repository, or for the one whose own directory is given. Outside git it reads an
   * empty one.
   */
  gitReader(directory?: string): GitReader {
    const real = directory && this.realPathOf(directory);
    const isProjects = !real || real === this.#repository.gitDirectory;
    const repository = isProjects ? this.#repository : { top: this.scope.workspace, gitDirectory: real, common: real };
    return new GitReader(this.home, this.scope, repository);
  }
}
