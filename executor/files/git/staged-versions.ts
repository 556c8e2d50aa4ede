// Reads the staged versions of files from git's index.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { tryLstat } from "../path-info.ts";
import type { GitReader } from "./reader.ts";

/** "same" if the staged content equals the working file, "unknown" if git failed, and otherwise the staged content. */
export type StagedVersion = "same" | "unknown" | Buffer;

const SHA1_CHARS = 40;

/** Returns the versions by name, without the files that git does not track. The names are relative to `top`. */
export async function readStagedVersions(
  git: GitReader,
  top: string,
  names: string[],
): Promise<Map<string, StagedVersion>> {
  const entries = await git.list(["--literal-pathspecs", "ls-files", "--stage", "-z", "--", ...names]);
  if (!entries) return new Map(names.map((name) => [name, "unknown"]));
  const versions = new Map<string, StagedVersion>();
  for (const entry of entries) {
    const [, id, name] = /^100\d+ (\w+) \d\t(.+)$/s.exec(entry) ?? [];
    if (!id || !name) continue;
    const version = hasBlobId(join(top, name), id) ? "same" : await git.run(["cat-file", "blob", id]);
    versions.set(name, version ?? "unknown");
  }
  return versions;
}

function hasBlobId(path: string, id: string): boolean {
  try {
    if (!tryLstat(path)?.isFile()) return false;
    const bytes = readFileSync(path);
    const hash = createHash(id.length === SHA1_CHARS ? "sha1" : "sha256");
    return hash.update(`blob ${bytes.length}\0`).update(bytes).digest("hex") === id;
  } catch (error) {
    rethrowIfBug(error);
    return false;
  }
}
