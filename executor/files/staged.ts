// What git's index has for some files.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { GitReader } from "./git.ts";
import { look } from "./places.ts";

/** The file as it is, other bytes, or "unknown" where git cannot tell. */
export type Staged = "same" | "unknown" | Buffer;

const SHA1_CHARS = 40;

/** By name, leaving out the files that git does not track. `top` is where those names start. */
export async function stagedVersions(git: GitReader, top: string, names: string[]): Promise<Map<string, Staged>> {
  const entries = await git.list(["--literal-pathspecs", "ls-files", "--stage", "-z", "--", ...names]);
  if (!entries) return new Map(names.map((name) => [name, "unknown"]));
  const versions = new Map<string, Staged>();
  for (const entry of entries) {
    const [, id, name] = /^100\d+ (\w+) \d\t(.+)$/s.exec(entry) ?? [];
    if (!id || !name) continue;
    const version = hasId(join(top, name), id) ? "same" : await git.run(["cat-file", "blob", id]);
    versions.set(name, version ?? "unknown");
  }
  return versions;
}

function hasId(path: string, id: string): boolean {
  try {
    if (!look(path)?.isFile()) return false;
    const bytes = readFileSync(path);
    const hash = createHash(id.length === SHA1_CHARS ? "sha1" : "sha256");
    return hash.update(`blob ${bytes.length}\0`).update(bytes).digest("hex") === id;
  } catch {
    return false;
  }
}
