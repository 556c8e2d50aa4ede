// If the workspace is a subdirectory, the rest of its repository is read-only, but git still tries to change it. This
// collects the files there that git tries to change, from the syscalls that the barrier sees.
import { readFileSync, readlinkSync } from "node:fs";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import type { Workspace } from "../workspace.ts";

/** Even `git status` tries to refresh the index of a repository inside this one, and does not mind if it cannot. */
const IN_GIT_DIRECTORY = /\/\.git(\/|$)/;

export class OutsideWrites {
  readonly #paths = new Set<string>();

  /** `path` is an encoded path in the sandbox that the process is about to change, outside the recorded roots. */
  note({ prefix, repositoryTop }: Workspace, process: number, path: string | undefined): void {
    if (!prefix || !path || !isWithin(repositoryTop, path)) return;
    if (!IN_GIT_DIRECTORY.test(path.slice(repositoryTop.length)) && isGitAt(repositoryTop, process)) {
      this.#paths.add(path);
    }
  }

  /** Returns the absolute paths that were noted since the last call. */
  take(): string[] {
    const paths = [...this.#paths].map(decodePath);
    this.#paths.clear();
    return paths;
  }
}

/** git moves to the top of the working tree that it acts on, wherever it was started. */
function isGitAt(top: string, process: number): boolean {
  try {
    const name = readFileSync(`/proc/${process}/comm`, "latin1");
    return name === "git\n" && readlinkSync(`/proc/${process}/cwd`, "latin1") === top;
  } catch (error) {
    // The process has been killed.
    rethrowIfBug(error);
    return false;
  }
}
