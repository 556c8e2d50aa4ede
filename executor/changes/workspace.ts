// One Run's workspace, as recording and undoing work with it.
import { join, relative } from "node:path";
import { DEFAULT_UNDO_BUDGET_BYTES } from "../../proto/domain/undo-budget.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { GitReader } from "../files/git.ts";
import { located, locator, projectRepository, type Repository } from "../files/repository.ts";
import { guardOf } from "../files/sensitive.ts";
import { decodePath, encodePath } from "./entry.ts";
import type { GitDirectories } from "./git-files.ts";
import type { Store } from "./store/store.ts";
import { Tree } from "./tree.ts";

/** A directory whose changes are recorded. */
export interface Root {
  /** As commands know it. */
  target: string;
  /** As changes have it. */
  path: string;
}

export class Workspace {
  readonly home: string;
  readonly scope: Scope;
  readonly store: Store;
  readonly tree: Tree;
  /** The workspace, and the repository's own directory if that lies outside it. */
  readonly roots: Root[];
  readonly git: GitDirectories;
  /** The workspace's path in its repository, which is empty or ends with a slash. */
  readonly prefix: string;
  readonly #repository: Repository;

  constructor(home: string, store: Store, scope: Scope) {
    const { origin, workspace } = scope;
    const absent = join(origin, ".git");
    const found = projectRepository(home, scope) ?? { top: origin, gitDirectory: absent, common: absent };
    this.home = home;
    this.scope = scope;
    this.store = store;
    this.tree = new Tree(workspace);
    this.#repository = located(found, locator(scope, found));
    this.git = { own: this.pathOf(this.#repository.gitDirectory), common: this.pathOf(this.#repository.common) };
    this.prefix = found.top === origin ? "" : `${encodePath(relative(found.top, origin))}/`;
    this.roots = [{ target: encodePath(origin), path: "." }];
    if (this.git.common.startsWith("../")) this.roots.push({ target: encodePath(found.common), path: this.git.common });
  }

  get budgetBytes(): number {
    return this.scope.undoBudgetBytes || DEFAULT_UNDO_BUDGET_BYTES;
  }

  /** The path that a change has for a place on this machine. */
  pathOf(real: string): string {
    return encodePath(relative(this.scope.workspace, real));
  }

  realPathOf(path: string): string {
    return join(this.scope.workspace, decodePath(path));
  }

  /** Whether the file's name or place says that it holds secrets. */
  isSensitive(path: string): boolean {
    const { sensitive, unreadable } = guardOf(this.scope);
    const real = this.realPathOf(path);
    return sensitive(real) || unreadable(real);
  }

  /** Reads the project's repository, or the one whose own directory is given. Outside git it reads an empty one. */
  reader(directory?: string): GitReader {
    const real = directory && this.realPathOf(directory);
    const isProjects = !real || real === this.#repository.gitDirectory;
    const repository = isProjects ? this.#repository : { top: this.scope.workspace, gitDirectory: real, common: real };
    return new GitReader(this.home, this.scope, repository);
  }
}
