// Where the repository that a path belongs to stands: the project's own, or a nested one or a submodule.
import { posix } from "node:path";
import { encodePath, type Position, parentOf } from "../entry.ts";
import { isGenerated } from "../generated.ts";
import { gitFileOf, readPosition, readText, submoduleTopOf } from "../git-files.ts";
import type { Workspace } from "../workspace.ts";

/** It reads each repository once, so it gives the positions as they were at the first question. */
export class PositionReader {
  readonly #workspace: Workspace;
  readonly #isTop: (directory: string) => boolean;
  readonly #byDirectory = new Map<string, Position | undefined>();

  /** `isTop` says whether a directory has a `.git`. */
  constructor(workspace: Workspace, isTop: (directory: string) => boolean) {
    this.#workspace = workspace;
    this.#isTop = isTop;
  }

  of(path: string): Position | undefined {
    const { directory = "" } = gitFileOf(path) ?? {};
    const top = directory.includes("/modules/") ? submoduleTopOf(this.#workspace.tree, directory) : undefined;
    return this.in(top ?? parentOf(path));
  }

  in(directory: string): Position | undefined {
    if (!this.#byDirectory.has(directory)) this.#byDirectory.set(directory, this.#read(directory));
    return this.#byDirectory.get(directory);
  }

  #read(directory: string): Position | undefined {
    const { tree, git, scope } = this.#workspace;
    if (directory === ".") return readPosition(tree, git);
    if (`${directory}/`.startsWith("../")) return this.in(".");
    if (isGenerated(`${directory}/`) || !this.#isTop(directory)) return this.in(parentOf(directory));
    const pointer = readText(tree, `${directory}/.git`)
      .replace(/^gitdir:/, "")
      .trim();
    const origin = encodePath(scope.origin);
    const own = posix.relative(origin, posix.resolve(origin, directory, pointer || ".git"));
    // A pointer can name any place, and only the workspace and its repository are Qi's to read.
    if (own.startsWith("../") && !own.startsWith(`${git.common}/`)) return undefined;
    const common = readText(tree, `${own}/commondir`) ? parentOf(parentOf(own)) : own;
    const position = readPosition(tree, { own, common });
    return position && { ...position, nested: { top: directory, own, common } };
  }
}
