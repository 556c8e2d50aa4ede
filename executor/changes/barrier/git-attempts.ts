// Tells git's syscalls from those of other programs, and collects the files of the working tree that git tries to change
// during an effect, whether or not the sandbox lets it.
import { isWithin } from "../../../proto/sys/paths.ts";
import { rebasePath } from "../../files/path-info.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import { readProcess } from "../../sandbox/process-tree.ts";
import type { ChangeIntent } from "../../sandbox/seccomp/stopped-call.ts";
import type { Workspace } from "../workspace.ts";

const IN_GIT_DIRECTORY = /\/\.git(\/|$)/;

export class GitAttempts {
  readonly #paths = new Set<string>();
  readonly #gitProcesses = new Set<number>();
  readonly #parents = new Map<number, number>();

  /** Returns whether git is making the syscall. Its paths may be those of a worktree's copy, as under Landlock. */
  note(workspace: Workspace, process: number, intent: ChangeIntent): boolean {
    const paths = ("to" in intent ? [intent.path, intent.to] : [intent.path]).filter((path) => path !== undefined);
    const filePaths = paths.filter((path) => !isInGitDirectory(workspace, path));
    if (!this.#isGit(process, filePaths.length < paths.length)) return false;
    const [own] = workspace.roots;
    for (const path of filePaths) {
      const inSandbox = own ? rebasePath(path, own.hostPath, own.sandboxPath) : path;
      if (isWithin(workspace.repositoryTop, inSandbox)) this.#paths.add(inSandbox);
    }
    return true;
  }

  /** Returns the absolute paths, as the sandbox has them, that were noted since the last `clear`. */
  list(): string[] {
    return [...this.#paths].map(decodePath);
  }

  clear(): void {
    this.#paths.clear();
    this.#gitProcesses.clear();
    this.#parents.clear();
  }

  /**
   * Reading a process's name at each syscall would slow every command. So it is read only when the process changes a git
   * directory, as git does before it updates a working tree, or is a child of git, as `git clean` is of `git stash`.
   */
  #isGit(process: number, changesGitDirectory: boolean): boolean {
    const known = this.#gitProcesses;
    if (known.has(process)) return true;
    const mayBeGit = changesGitDirectory || (known.size > 0 && known.has(this.#parentOf(process)));
    const found = mayBeGit ? readProcess(process) : undefined;
    // Only a background task has a terminal, and its git is no part of the effect.
    if (found?.name === "git" && !found.hasTerminal) known.add(process);
    return known.has(process);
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
