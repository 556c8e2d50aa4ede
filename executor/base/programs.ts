import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { PreparedCall } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";

/** A survey after a crash has no client's PATH. */
const SYSTEM_PATH = "/usr/bin:/usr/local/bin";

export function startsPrograms({ resources }: Pick<PreparedCall, "resources">): boolean {
  return resources.some(({ kind }) => kind === "command" || kind === "check" || kind === "tool");
}

export function findGit({ environment, origin }: Pick<Scope, "environment" | "origin">): string | undefined {
  return findProgram("git", `${environment.PATH}:${SYSTEM_PATH}`, origin);
}

/**
 * Finds a program that the executor itself will start, outside any sandbox, on a Run's PATH.
 * One that the workspace supplies, as through node_modules/.bin, is never taken.
 */
export function findProgram(name: string, path: string | undefined, workspace: string): string | undefined {
  for (const directory of (path ?? "").split(delimiter).filter(isAbsolute)) {
    if (!existsSync(join(directory, name))) continue;
    try {
      const real = realpathSync(join(directory, name));
      accessSync(real, constants.X_OK);
      const foreign = !isWithin(workspace, real) && !isWithin(workspace, realpathSync(directory));
      if (foreign && statSync(real).isFile()) return join(directory, name);
    } catch {
      // It cannot be run.
    }
  }
  return undefined;
}
