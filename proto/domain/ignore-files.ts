import { existsSync } from "node:fs";
import { dirname, join } from "node:path";

/**
 * Returns ripgrep's flags for a search at or below `root`. They apply .gitignore files even outside a repository.
 * They skip those above `root` or its repository, because a .gitignore in the user's home often ignores everything.
 */
export function ignoreFlags(root: string): string[] {
  if (isInRepository(root)) return [];
  const flags = ["--no-require-git", "--no-ignore-parent"];
  const ignoreFile = join(root, ".gitignore");
  if (existsSync(ignoreFile)) flags.push(`--ignore-file=${ignoreFile}`);
  return flags;
}

function isInRepository(path: string): boolean {
  return existsSync(join(path, ".git")) || (dirname(path) !== path && isInRepository(dirname(path)));
}
