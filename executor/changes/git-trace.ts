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
  operations: Operation[];
}

/**
 * - `update` is a merge or a reset of the files, which may remove some.
 * - `switch` may do so too, or may only make a branch.
 * - `stashOfAllStaged` is a `stash` that takes away every staged change, and not only those to some paths.
 */
type Operation = "update" | "switch" | "stash" | "stashOfAllStaged";

/** A call of git takes about 300 bytes. */
const MAX_TRACE_BYTES: number = 64 * 1024 * 1024;
const WORKING_TREE = /^worktree (.+)$/;
/** The path in such an error starts from the top of the working tree. */
const FAILED_WRITE =
  /^error (?:unable to unlink old|unable to create (?:file|symlink)|cannot create directory at) '?(.+?)'?: [^:]*$/;
const OPERATION_LINES: [Operation, RegExp][] = [
  ["update", /^cmd_name (merge|rebase|cherry-pick|revert|am) |^cmd_mode (hard|merge|keep)$/],
  ["update", /^start .* restore .*(-[A-Z]*W|--worktree)/],
  ["switch", /^cmd_name (checkout|switch) /],
  ["stash", /^cmd_name stash /],
  ["stashOfAllStaged", /^cmd_name reset \(.*stash\/reset\)$|^start .* stash .*(-[a-z]*S|--staged)/],
];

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
    const operations = new Set<Operation>();
    const failedWrites: string[] = [];
    let top = origin;
    for (const line of readTextOrEmpty(this.#file, MAX_TRACE_BYTES).split("\n")) {
      top = rebasePath(WORKING_TREE.exec(line)?.[1] ?? top, workspace, origin);
      // A test may run git in a repository of its own.
      if (!isWithin(project, top)) continue;
      const name = FAILED_WRITE.exec(line)?.[1];
      if (name) failedWrites.push(join(top, name));
      for (const [operation, pattern] of OPERATION_LINES) if (pattern.test(line)) operations.add(operation);
    }
    rmSync(this.#file, { force: true, recursive: true });
    return { failedWrites, operations: [...operations] };
  }
}
