// Reads the HEAD of the repository that a path belongs to: the project's own, a nested one or a submodule.

import { posix } from "node:path";
import { isGenerated } from "../../files/generated-directories.ts";
import { encodePath, parentOf } from "../../files/tree/encoded-paths.ts";
import type { HeadPosition } from "../change.ts";
import { gitFileOf, readPosition, readText, submoduleWorkTreeOf } from "../git-files.ts";
import type { Workspace } from "../workspace.ts";

/** Results are cached, so an instance keeps returning each HEAD as it first read it. */
export class HeadReader {
  readonly #workspace: Workspace;
  readonly #isTop: (directory: string) => boolean;
  readonly #byDirectory = new Map<string, HeadPosition | undefined>();

  /** `isTop` is true for a directory that contains a `.git`. */
  constructor(workspace: Workspace, isTop: (directory: string) => boolean) {
    this.#workspace = workspace;
    this.#isTop = isTop;
  }

  positionOfFile(path: string): HeadPosition | undefined {
    const { directory = "" } = gitFileOf(path) ?? {};
    const top = directory.includes("/modules/") ? submoduleWorkTreeOf(this.#workspace.tree, directory) : undefined;
    return this.positionOfDirectory(top ?? parentOf(path));
  }

  positionOfDirectory(directory: string): HeadPosition | undefined {
    if (!this.#byDirectory.has(directory)) this.#byDirectory.set(directory, this.#read(directory));
    return this.#byDirectory.get(directory);
  }

  #read(directory: string): HeadPosition | undefined {
    const { tree, git, scope } = this.#workspace;
    if (directory === ".") return readPosition(tree, git);
    if (`${directory}/`.startsWith("../")) return this.positionOfDirectory(".");
    if (isGenerated(`${directory}/`) || !this.#isTop(directory)) return this.positionOfDirectory(parentOf(directory));
    const pointer = readText(tree, `${directory}/.git`)
      .replace(/^gitdir:/, "")
      .trim();
    const origin = encodePath(scope.origin);
    const own = posix.relative(origin, posix.resolve(origin, directory, pointer || ".git"));
    // A `gitdir:` file can point anywhere, and Qi may only read the workspace and its repository.
    if (own.startsWith("../") && !own.startsWith(`${git.common}/`)) return undefined;
    const common = readText(tree, `${own}/commondir`) ? parentOf(parentOf(own)) : own;
    const position = readPosition(tree, { own, common });
    return position && { ...position, nested: { top: directory, own, common } };
  }
}
