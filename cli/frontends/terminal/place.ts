// Says where the terminal works: the workspace's directory and its git branch.
import { readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { rethrowIfBug } from "../../../proto/sys/errors.ts";
import { listProjectDirectories } from "../../settings/extensions/places.ts";

const MAX_GIT_FILE_BYTES = 4096;
const SHORT_HASH_CHARS = 7;

export function abbreviateHome(path: string, userHome: string | undefined): string {
  return userHome && `${path}/`.startsWith(`${userHome}/`) ? `~${path.slice(userHome.length)}` : path;
}

/**
 * Returns the branch, the start of the commit's hash if HEAD is detached, or an empty text outside a repository. It
 * reads git's files itself, because git can run commands from an untrusted repository's config.
 */
export function readBranch(workspace: string, userHome = ""): string {
  const root = listProjectDirectories(workspace, userHome).at(-1) ?? workspace;
  // In a linked worktree or a submodule, .git is a file that names the real directory.
  const gitDirectory = /^gitdir: (\P{Cc}+)/u.exec(readSmallFile(join(root, ".git")))?.[1] ?? ".git";
  const head = readSmallFile(resolve(root, gitDirectory, "HEAD"));
  if (/^[0-9a-f]{40,64}$/.test(head)) return head.slice(0, SHORT_HASH_CHARS);
  // A repository in the reftable format has ".invalid" here, and no real branch starts with a dot.
  return /^ref: refs\/heads\/([^.\s]\S*)/.exec(head)?.[1] ?? "";
}

/** Returns an empty text for anything but a small regular file, since reading a pipe would never end. */
function readSmallFile(path: string): string {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size <= MAX_GIT_FILE_BYTES ? readFileSync(path, "utf8").trim() : "";
  } catch (error) {
    rethrowIfBug(error);
    return "";
  }
}
