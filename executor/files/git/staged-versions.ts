// Reads the staged versions of files from git's index.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { tryLstat } from "../path-info.ts";
import { blobIdOf } from "./blob-id.ts";
import type { GitReader } from "./reader.ts";

/**
 * "same" if the staged content equals the working file, "unknown" if git failed, and otherwise the staged content as
 * git would check it out.
 */
export type StagedVersion = "same" | "unknown" | Buffer;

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
    versions.set(name, await readStagedVersion(git, readPlainFile(join(top, name)), name, id));
  }
  return versions;
}

async function readStagedVersion(
  git: GitReader,
  working: Buffer | undefined,
  name: string,
  id: string,
): Promise<StagedVersion> {
  // git may add carriage returns by core.autocrlf, which the reader does not pass on. A file that differs only in those
  // counts as the same, since callers only ask whether it may hold an unstaged secret.
  if (working && (hasBlobId(working, id) || hasBlobId(withUnixLineEndings(working), id))) return "same";
  // This applies the file's attributes, such as `eol`. It starts no filter program, since the reader configures none.
  const checkedOut = await git.run(["cat-file", "--filters", `--path=${name}`, id]);
  if (!checkedOut) return "unknown";
  return working?.equals(checkedOut) ? "same" : checkedOut;
}

function readPlainFile(path: string): Buffer | undefined {
  try {
    return tryLstat(path)?.isFile() ? readFileSync(path) : undefined;
  } catch (error) {
    rethrowIfBug(error);
    return undefined;
  }
}

function withUnixLineEndings(bytes: Buffer): Buffer {
  return Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1");
}

function hasBlobId(bytes: Buffer, id: string): boolean {
  return blobIdOf(bytes, id) === id;
}
