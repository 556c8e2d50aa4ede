// Files that git has kept: in commits, in stashes and in the index. A cover on the working file hides none of these.
import { MAX_HISTORY_COMMITS, MAX_SECRET_FILE_BYTES } from "../base/limits.ts";
import type { GitReader } from "../files/git.ts";

export interface Stored {
  id: string;
  /** Relative to the repository's top. */
  name: string;
}

const EVERYTHING = ["--all", "--reflog", "--indexed-objects", "--missing=allow-any", "--ignore-missing"];

/** Leaves out what the `seen` commits already had. Returns undefined if git cannot tell. */
export async function listHistory(
  git: GitReader,
  isWanted: (name: string) => boolean,
  seen: readonly string[] = [],
): Promise<Stored[] | undefined> {
  const input = seen.map((id) => `^${id}\n`).join("");
  const args = ["rev-list", "--objects", `--max-count=${MAX_HISTORY_COMMITS}`, ...EVERYTHING, "--stdin"];
  const listing = await git.run(args, { input });
  if (!listing) return undefined;
  const verdicts = new Map<string, boolean>();
  const found: Stored[] = [];
  for (const [, id = "", name = ""] of listing.toString().matchAll(/^(\w+) (.+)$/gm)) {
    if (!verdicts.has(name)) verdicts.set(name, isWanted(name));
    if (verdicts.get(name)) found.push({ id, name });
  }
  return found;
}

/** The commits that the repository's refs name. */
export async function listTips(git: GitReader): Promise<string[]> {
  return (await git.run(["rev-parse", "--all"]))?.toString().split("\n").filter(Boolean) ?? [];
}

/** The content of those that are small files, as one text. */
export async function readStored(git: GitReader, stored: readonly Stored[]): Promise<string> {
  if (stored.length === 0) return "";
  const sizes = await git.run(["cat-file", "--batch-check"], { input: stored.map(({ id }) => `${id}\n`).join("") });
  const small = [...String(sizes).matchAll(/^(\w+) blob (\d+)$/gm)].filter(
    ([, , size]) => Number(size) <= MAX_SECRET_FILE_BYTES,
  );
  return (
    (await git.run(["cat-file", "--batch="], { input: small.map(([, id]) => `${id}\n`).join("") }))?.toString() ?? ""
  );
}
