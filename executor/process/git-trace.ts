// Without the write barrier, only git itself can say that it failed to write a file. Its trace has those errors wherever
// the command sends its output, and in any language.
import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { required } from "../../proto/sys/errors.ts";
import { sessionTmp } from "../../proto/sys/paths.ts";
import { readTextOrEmpty, rebasePath } from "../files/path-info.ts";
import { pathInSandbox } from "../sandbox/backends/backend.ts";
import type { CommandContext } from "./context.ts";

const WORKING_TREE = /^worktree (.+)$/;
/** The path in such an error starts from the top of the working tree. */
const FAILED_WRITE =
  /^error (?:unable to unlink old|unable to create (?:file|symlink)|cannot create directory at) '?(.+?)'?: [^:]*$/;

/** Traces git during one command in the Session's sandbox. */
export class GitTrace {
  /** The command needs these in its environment. */
  readonly variables: Record<string, string>;
  readonly #file: string;
  readonly #scope: CommandContext["scope"];

  constructor({ scope, sandbox }: Pick<CommandContext, "scope" | "sandbox">) {
    const tmp = sessionTmp(scope.home, required(scope.session, "session"));
    const name = `.git-trace-${randomUUID()}`;
    this.#scope = scope;
    this.#file = join(tmp, name);
    this.variables = { GIT_TRACE2: join(pathInSandbox(sandbox.kind, tmp, "/tmp"), name), GIT_TRACE2_BRIEF: "1" };
  }

  /** Returns the files that git could not write, by their paths in the sandbox. It removes the trace. */
  takeFailedWrites(): string[] {
    const { workspace, origin } = this.#scope;
    const paths: string[] = [];
    let top = origin;
    for (const line of readTextOrEmpty(this.#file).split("\n")) {
      top = WORKING_TREE.exec(line)?.[1] ?? top;
      const name = FAILED_WRITE.exec(line)?.[1];
      if (name) paths.push(rebasePath(join(top, name), workspace, origin));
    }
    rmSync(this.#file, { force: true, recursive: true });
    return paths;
  }
}
