// Without the write barrier, only git itself can say what it did during a command, and which files it failed to write.
// Its trace has that wherever the command sends its output, and in any language.
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { isWithin, sessionTmp } from "../../proto/sys/paths.ts";
import { findProjectRepository } from "../files/git/repository.ts";
import { readTextOrEmpty, rebasePath } from "../files/path-info.ts";
import { pathInSandbox } from "../sandbox/backends/backend.ts";

/** What git did to the project's working tree during a command. */
export interface TracedGit {
  /** The files that it could not write, by their paths in the sandbox. */
  failedWrites: string[];
  /** It has switched, merged or reset the files, which includes removing some. */
  hasUpdatedFiles: boolean;
  /** It has stashed all changes, and not only those to some paths. */
  hasStashedAll: boolean;
}

const WORKING_TREE = /^worktree (.+)$/;
/** The path in such an error starts from the top of the working tree. */
const FAILED_WRITE =
  /^error (?:unable to unlink old|unable to create (?:file|symlink)|cannot create directory at) '?(.+?)'?: [^:]*$/;
const UPDATES_FILES = /^(cmd_name (checkout|switch|merge|rebase|cherry-pick|revert|am) |cmd_mode (hard|merge|keep)$)/;
const RESET_BY_STASH = /^cmd_name reset \(.*stash\/reset\)$/;

/** Traces git during one command in the Session's sandbox. */
export class GitTrace {
  /** The command needs these in its environment. */
  readonly variables: Record<string, string>;
  readonly #file: string;
  readonly #scope: Scope;

  constructor(scope: Scope, sandbox: Sandbox) {
    const tmp = sessionTmp(scope.home, required(scope.session, "session"));
    const name = `.git-trace-${randomUUID()}`;
    this.#scope = scope;
    this.#file = join(tmp, name);
    this.variables = { GIT_TRACE2: join(pathInSandbox(sandbox.kind, tmp, "/tmp"), name), GIT_TRACE2_BRIEF: "1" };
  }

  /** Reads the trace, and removes it. */
  finish(): TracedGit {
    const { home, workspace, origin } = this.#scope;
    const project = findProjectRepository(home, this.#scope)?.top ?? origin;
    const traced: TracedGit = { failedWrites: [], hasUpdatedFiles: false, hasStashedAll: false };
    let top = origin;
    for (const line of readTextOrEmpty(this.#file).split("\n")) {
      top = rebasePath(WORKING_TREE.exec(line)?.[1] ?? top, workspace, origin);
      // A test may run git in a repository of its own.
      if (!isWithin(project, top)) continue;
      const name = FAILED_WRITE.exec(line)?.[1];
      if (name) traced.failedWrites.push(join(top, name));
      traced.hasUpdatedFiles ||= UPDATES_FILES.test(line);
      traced.hasStashedAll ||= RESET_BY_STASH.test(line);
    }
    rmSync(this.#file, { force: true, recursive: true });
    return traced;
  }
}
