// Resolves symlinks one at a time, since a path works in a sandbox only if every symlink along it exists there too.
import { readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { isWithin } from "../../../proto/sys/paths.ts";
import { tryLstat } from "../../files/path-info.ts";

export interface Link {
  path: string;
  /** The symlink's content, which may be a relative path. */
  target: string;
}

const MAX_LINKS = 40;

/** Returns the real path, which need not exist, and the symlinks that were followed to reach it. */
export function followLinks(path: string): { real: string; links: Link[] } {
  const links: Link[] = [];
  const names = path.split("/");
  let real = "/";
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    const next = name === ".." ? dirname(real) : join(real, name);
    const target = links.length < MAX_LINKS && tryLstat(next)?.isSymbolicLink() ? tryReadlink(next) : undefined;
    if (target === undefined) {
      real = next;
      continue;
    }
    links.push({ path: next, target });
    names.unshift(...target.split("/"));
    if (target.startsWith("/")) real = "/";
  }
  return { real, links };
}

/**
 * Whether any of the symlinks is in the workspace. A command or a repository's author can point such a link anywhere,
 * so the sandbox must not expose its destination.
 */
export function hasLinkIn(links: readonly Link[], workspace: string): boolean {
  return links.some(({ path }) => isWithin(workspace, path));
}

/** Returns undefined for anything that is not a link. */
export function tryReadlink(path: string): string | undefined {
  try {
    return readlinkSync(path);
  } catch {
    return undefined;
  }
}
