// Small questions about paths, whose answer is "nothing" where the path cannot be reached.
import { lstatSync, realpathSync, type Stats } from "node:fs";
import { dirname, join, relative } from "node:path";
import { isWithin } from "../../proto/runtime/paths.ts";

/** The same place under another root. A path outside `from` stays as it is. */
export function moved(path: string, from: string, to: string): string {
  return from !== to && isWithin(from, path) ? join(to, relative(from, path)) : path;
}

export function look(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}

export function resolved(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

/** From the root down. */
export function ancestors(path: string): string[] {
  return path === "/" ? [] : [...ancestors(dirname(path)), dirname(path)];
}
