import type { GitReader } from "./reader.ts";
import { NOT_INTO_SUBMODULES } from "./submodules.ts";

/**
 * Lists the files that differ from the commit, or that git neither tracks nor ignores, by their encoded paths from the
 * repository's top. Returns undefined if git fails.
 */
export async function listUncommitted(
  git: GitReader,
  commit: string,
  pathspecs: readonly string[],
): Promise<string[] | undefined> {
  const diff = ["diff", "--name-only", "--no-renames", "--no-ext-diff", NOT_INTO_SUBMODULES, "-z", commit];
  const changed = await git.run([...diff, "--", ...pathspecs]);
  const added = await git.run(["ls-files", "--others", "--exclude-standard", "-z", "--", ...pathspecs]);
  return changed && added && [...new Set(Buffer.concat([changed, added]).toString("latin1").split("\0").slice(0, -1))];
}
