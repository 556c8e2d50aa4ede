// Reads files from git's commits, stashes and index. Hiding the working file in a sandbox does not hide these copies.
import { MAX_HISTORY_COMMITS, MAX_LARGE_SECRET_FILE_BYTES, MAX_SECRET_FILE_BYTES } from "../base/limits.ts";
import type { GitReader } from "../files/git/reader.ts";

export interface HistoryFile {
  id: string;
  /** The path from the repository's top. */
  name: string;
}

const ALL_OBJECTS_FLAGS = ["--all", "--reflog", "--indexed-objects", "--missing=allow-any", "--ignore-missing"];

/**
 * Lists the wanted files in the history, except those reachable from the `seen` commits. Returns undefined if git
 * fails.
 */
export async function listHistory(
  git: GitReader,
  isWanted: (name: string) => boolean,
  seen: readonly string[] = [],
): Promise<HistoryFile[] | undefined> {
  const input = seen.map((id) => `^${id}\n`).join("");
  const args = ["rev-list", "--objects", `--max-count=${MAX_HISTORY_COMMITS}`, ...ALL_OBJECTS_FLAGS, "--stdin"];
  const listing = await git.run(args, { input });
  if (!listing) return undefined;
  const verdicts = new Map<string, boolean>();
  const found: HistoryFile[] = [];
  for (const [, id = "", name = ""] of listing.toString().matchAll(/^(\w+) (.+)$/gm)) {
    if (!verdicts.has(name)) verdicts.set(name, isWanted(name));
    if (verdicts.get(name)) found.push({ id, name });
  }
  return found;
}

/** Lists the commits that the repository's refs name. */
export async function listTips(git: GitReader): Promise<string[]> {
  return (await git.run(["rev-parse", "--all"]))?.toString().split("\n").filter(Boolean) ?? [];
}

/** Returns the concatenated content of the small files, and that of as many large ones as fit, newest first. */
export async function readHistoryFiles(
  git: GitReader,
  stored: readonly HistoryFile[],
): Promise<{ small: string; large: string }> {
  const read = async (ids: readonly string[], flag: string): Promise<string> => {
    const input = ids.map((id) => `${id}\n`).join("");
    return ids.length > 0 ? String((await git.run(["cat-file", flag], { input })) ?? "") : "";
  };
  const sizes = await read(
    stored.map(({ id }) => id),
    "--batch-check",
  );
  const small: string[] = [];
  const large: string[] = [];
  let room = MAX_LARGE_SECRET_FILE_BYTES;
  for (const [, id = "", size] of sizes.matchAll(/^(\w+) blob (\d+)$/gm)) {
    if (Number(size) <= MAX_SECRET_FILE_BYTES) small.push(id);
    else if (Number(size) <= room) {
      large.push(id);
      room -= Number(size);
    }
  }
  return { small: await read(small, "--batch="), large: await read(large, "--batch=") };
}
