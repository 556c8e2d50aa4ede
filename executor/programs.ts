import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { isWithin } from "../proto/runtime/paths.ts";

/**
 * Finds a program that the executor itself will start, outside any sandbox, on a Run's PATH.
 * One that the workspace supplies, as through node_modules/.bin, is never taken.
 */
export function findProgram(name: string, path: string | undefined, workspace: string): string | undefined {
  for (const directory of (path ?? "").split(delimiter).filter(isAbsolute)) {
    try {
      const real = realpathSync(join(directory, name));
      accessSync(real, constants.X_OK);
      const foreign = !isWithin(workspace, real) && !isWithin(workspace, realpathSync(directory));
      if (foreign && statSync(real).isFile()) return join(directory, name);
    } catch {
      // Not in this directory.
    }
  }
  return undefined;
}
