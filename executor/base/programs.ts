import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { PreparedCall } from "../../proto/gen/qi/v1/types.ts";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { logIfBug } from "./bugs.ts";

/** The fallback PATH for git, because the client's PATH is not available during crash recovery. */
const SYSTEM_PATH = "/usr/bin:/usr/local/bin";

/** True if a tool call starts a command, a check or an MCP server, instead of running inside the executor. */
export function startsPrograms({ resources }: Pick<PreparedCall, "resources">): boolean {
  return resources.some(({ kind }) => kind === "command" || kind === "check" || kind === "tool");
}

export function findGit({ environment, origin }: Pick<Scope, "environment" | "origin">): string | undefined {
  return findProgram("git", `${environment.PATH}:${SYSTEM_PATH}`, origin);
}

/**
 * Looks up a program on a Run's PATH, for the executor to run outside any sandbox. Programs inside the workspace (as in
 * node_modules/.bin) are untrusted and are skipped.
 */
export function findProgram(name: string, path: string | undefined, workspace: string): string | undefined {
  for (const directory of (path ?? "").split(delimiter).filter(isAbsolute)) {
    if (!existsSync(join(directory, name))) continue;
    try {
      const real = realpathSync(join(directory, name));
      accessSync(real, constants.X_OK);
      const isOutsideWorkspace = !isWithin(workspace, real) && !isWithin(workspace, realpathSync(directory));
      if (isOutsideWorkspace && statSync(real).isFile()) return join(directory, name);
    } catch (error) {
      // The file is not executable, so try the next directory.
      rethrowIfBug(error);
    }
  }
  return undefined;
}

/** Sends a signal to a process, or to a group if the id is negative. */
export function trySignal(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    // The process may already have exited, which is fine.
    logIfBug(error);
  }
}
