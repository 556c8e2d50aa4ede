// Collects the files of the working tree that git tries to change during an effect, whether or not the sandbox lets it.
// A process counts as git once it has locked an index, as git does before it updates a working tree. Its children count
// too, since `git stash` leaves a part of its work to `git clean`.
import { isWithin } from "../../../proto/sys/paths.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { readProcess } from "../../sandbox/process-tree.ts";
import type { ChangeIntent } from "../../sandbox/seccomp/stopped-call.ts";
import type { Workspace } from "../workspace.ts";

const IN_GIT_DIRECTORY = /\/\.git(\/|$)/;

export class GitAttempts {
  readonly #paths = new Set<string>();
  /** The processes that have locked an index. */
  readonly #lockers = new Set<number>();
  readonly #parents = new Map<number, number>();

  note(workspace: Workspace, process: number, intent: ChangeIntent): void {
    if (
      intent.access === "create" &&
      intent.path?.endsWith("/index.lock") &&
      isInGitDirectory(workspace, intent.path)
    ) {
      this.#lockers.add(process);
    }
    if (this.#lockers.size === 0 || !(this.#lockers.has(process) || this.#lockers.has(this.#parentOf(process)))) return;
    for (const path of "to" in intent ? [intent.path, intent.to] : [intent.path]) {
      if (path && isWithin(workspace.repositoryTop, path) && !isInGitDirectory(workspace, path)) this.#paths.add(path);
    }
  }

  /** Returns the absolute paths, as the sandbox has them, that were noted since the last `clear`. */
  list(): string[] {
    return [...this.#paths].map(decodePath);
  }

  clear(): void {
    this.#paths.clear();
    this.#lockers.clear();
    this.#parents.clear();
  }

  #parentOf(process: number): number {
    const parent = this.#parents.get(process) ?? readProcess(process)?.parent ?? 0;
    this.#parents.set(process, parent);
    return parent;
  }
}

/** The second root, if there is one, is a git directory outside the workspace, which may have any name. */
function isInGitDirectory({ roots: [, outerRoot] }: Workspace, path: string): boolean {
  return IN_GIT_DIRECTORY.test(path) || (outerRoot !== undefined && isWithin(outerRoot.sandboxPath, path));
}
