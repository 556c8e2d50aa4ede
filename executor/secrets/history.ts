// Reads files from git's commits, stashes and index. Hiding the working file in a sandbox does not hide these copies.
import { MAX_HISTORY_COMMITS, MAX_SECRET_FILE_BYTES } from "../base/limits.ts";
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

/** Returns the concatenated content of the files, skipping large ones. */
export async function readHistoryFiles(git: GitReader, stored: readonly HistoryFile[]): Promise<string> {
  if (stored.length === 0) return "";
  const sizes = await git.run(["cat-file", "--batch-check"], { input: stored.map(({ id }) => `${id}\n`).join("") });
  const blobs = [...String(sizes).matchAll(/^(\w+) blob (\d+)$/gm)];
  const small = blobs.filter(([, , size]) => Number(size) <= MAX_SECRET_FILE_BYTES);
  const content = await git.run(["cat-file", "--batch="], { input: small.map(([, id]) => `${id}\n`).join("") });
  return content?.toString() ?? "";
}
