// The user's git repository, read without its configuration, which could name programs to start.
import { createHash } from "node:crypto";
import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { execa } from "execa";
import { isWithin, statePath } from "../../proto/runtime/paths.ts";
import { MAX_MANIFEST_BYTES } from "../limits.ts";

export interface Repository {
  top: string;
  /** Where its index is, and where its objects and configuration are. They differ in a linked worktree. */
  gitDirectory: string;
  common: string;
}

/** The nearest one at or above a directory. `at` gives where a path's content really is. */
export function repositoryOf(directory: string, at = (path: string): string => path): Repository | undefined {
  const entry = join(directory, ".git");
  const stats = lstatSync(at(entry), { throwIfNoEntry: false });
  if (!stats) return directory === "/" ? undefined : repositoryOf(dirname(directory), at);
  if (stats.isDirectory()) return { top: directory, gitDirectory: entry, common: entry };
  try {
    const pointer = (file: string, from: string): string =>
      resolve(
        from,
        readSmall(at(file))
          .replace(/^gitdir:/, "")
          .trim(),
      );
    const named = pointer(entry, directory);
    const gitDirectory = at(named) === named ? realpathSync(named) : named;
    // Anyone can write a pointer, so it counts only if the other repository owns up to it.
    if (isWithin(directory, gitDirectory)) return undefined;
    const [parent, module] = gitDirectory.split("/.git/modules/");
    if (module && parent && isWithin(parent, directory)) return { top: directory, gitDirectory, common: gitDirectory };
    if (pointer(join(gitDirectory, "gitdir"), gitDirectory) !== entry) return undefined;
    const common = pointer(join(gitDirectory, "commondir"), gitDirectory);
    const linked = dirname(gitDirectory) === join(common, "worktrees") && existsSync(at(join(common, "objects")));
    // Commands may write in `common`, so it must hold the repository and nothing else.
    return linked && !isWithin(common, directory) ? { top: directory, gitDirectory, common } : undefined;
  } catch {
    return undefined;
  }
}

/** A repository's own directory, and those of its linked worktrees and submodules. */
export function gitDirectories(common: string): string[] {
  const inside = (directory: string): string[] =>
    lstatSync(directory, { throwIfNoEntry: false })?.isDirectory()
      ? readdirSync(directory, { withFileTypes: true }).flatMap((entry) =>
          entry.isDirectory() ? join(directory, entry.name) : [],
        )
      : [];
  // A submodule's name may have slashes.
  const modules = (directory: string): string[] =>
    inside(directory).flatMap((each) => (existsSync(join(each, "HEAD")) ? gitDirectories(each) : modules(each)));
  return [common, ...inside(join(common, "worktrees")), ...modules(join(common, "modules"))];
}

/** What the index has for a file: the file as it is, or other bytes. */
export type Staged = "same" | Buffer;

/** By path, for those of the files that git tracks. Where git cannot tell, that is none. */
export async function stagedVersions(
  home: string,
  git: string,
  { top, gitDirectory, common }: Repository,
  files: readonly string[],
  at: (path: string) => string,
): Promise<Map<string, Staged>> {
  const env = {
    GIT_DIR: emptyRepository(home),
    GIT_INDEX_FILE: at(join(gitDirectory, "index")),
    GIT_OBJECT_DIRECTORY: at(join(common, "objects")),
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_LITERAL_PATHSPECS: "1",
  };
  const options = { env, extendEnv: false, reject: false, stripFinalNewline: false, timeout: 10_000 };
  const listed = await execa(
    git,
    ["ls-files", "--stage", "-z", "--", ...files.map((file) => relative(top, file))],
    options,
  );
  const versions = new Map<string, Staged>();
  for (const [, id = "", name = ""] of (listed.stdout ?? "").matchAll(/100\d+ (\w+) \d\t([^\0]+)/g)) {
    const path = join(top, name);
    if (blobId(at(path)) === id) versions.set(path, "same");
    else {
      const { stdout, failed } = await execa(git, ["cat-file", "blob", id], { ...options, encoding: "buffer" });
      if (!failed) versions.set(path, Buffer.from(stdout));
    }
  }
  return versions;
}

/** Throws for anything but a small regular file, so that a pipe in its place blocks nothing. */
export function readSmall(path: string): string {
  const stats = lstatSync(path);
  if (!stats.isFile() || stats.size > MAX_MANIFEST_BYTES) throw new Error(`${path} is not a small file`);
  return readFileSync(path, "utf8");
}

function blobId(path: string): string | undefined {
  try {
    const bytes = lstatSync(path).isFile() ? readFileSync(path) : undefined;
    return bytes && createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
  } catch {
    return undefined;
  }
}

function emptyRepository(home: string): string {
  const directory = statePath(home, "empty.git");
  if (existsSync(join(directory, "HEAD"))) return directory;
  mkdirSync(join(directory, "refs"), { recursive: true });
  writeFileSync(join(directory, "HEAD"), "ref: refs/heads/none\n");
  return directory;
}
