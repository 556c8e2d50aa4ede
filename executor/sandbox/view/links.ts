// A path works in a sandbox only if every link on the way to its end is there too.
import { readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { isWithin } from "../../../proto/sys/paths.ts";
import { tryLstat } from "../../files/path-info.ts";

export interface Link {
  path: string;
  /** The target as the link has it, so possibly relative. */
  target: string;
}

const MAX_LINKS = 40;

/** Returns where a path ends, whether or not anything is there, and the links that lead to it. */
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
 * A command or a repository's author can make a link in the workspace lead anywhere, so nothing is shown through one.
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
