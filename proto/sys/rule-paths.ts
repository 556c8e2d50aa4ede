// Turns a path as the user wrote it in a rule into the patterns that are matched.
import { existsSync, realpathSync } from "node:fs";
import { isAbsolute, relative, resolve } from "node:path";
import { expandHome, isWithin } from "./paths.ts";

/** What the paths in a rule are resolved against. */
export interface PathBase {
  workspace: string;
  environment: { HOME?: string };
}

/** A pattern is made relative to the workspace where possible, so that it also applies in a worktree. */
function toPattern(given: string, { workspace, environment }: PathBase): string {
  const path = expandHome(given, environment);
  if (!isAbsolute(path) && !/(^|\/)\.\.(\/|$)/.test(path)) return path;
  const full = toRealPath(resolve(workspace, path));
  return isWithin(workspace, full) ? `./${relative(workspace, full)}` : full;
}

/** Rules are matched against real paths, so a rule that names a symlink gets a second pattern for its target. */
export function toPatternsWithLinkTarget(given: string, base: PathBase): string[] {
  const pattern = toPattern(given, base);
  // This splits the pattern before its first path segment that has a glob character.
  const [, literal = "", glob = ""] = /^(.*?)((?:(?:^|\/)[^/]*[*?[{].*)?)$/s.exec(pattern) ?? [];
  const path = resolve(base.workspace, literal);
  const target = toRealPath(path);
  return target === path ? [pattern] : [pattern, toPattern(target, base) + glob];
}

export function toRealPath(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : path;
}
