import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * ripgrep's flags for a search at or below `root`. A .gitignore counts outside a repository too, but
 * none above `root` or its repository does: one in a home directory often ignores everything.
 */
export function ignoreFlags(root: string): string[] {
  if (inRepository(root)) return [];
  const own = join(root, ".gitignore");
  return ["--no-require-git", "--no-ignore-parent", ...(existsSync(own) ? [`--ignore-file=${own}`] : [])];
}

function inRepository(path: string): boolean {
  return existsSync(join(path, ".git")) || (dirname(path) !== path && inRepository(dirname(path)));
}
