// How a policy's patterns are read. The broker decides by them, and the executor builds sandboxes from them.
import { isAbsolute, relative } from "node:path";
import picomatch from "picomatch";
import { isWithin } from "../sys/paths.ts";

export type PathTest = (path: string) => boolean;

/** Returns the pattern that matches just this path. */
export function escapePattern(path: string): string {
  return path.replace(/[\\*?[\]{}()]/g, "\\$&");
}

/** Makes a test of whether a path matches any of the globs. Their wildcards match a leading dot too. */
export function createGlobTest(globs: readonly string[], options: picomatch.PicomatchOptions = {}): PathTest {
  // picomatch reads past the end of a glob that ends in four backslashes, and never stops.
  const safeGlobs = globs.map((glob) => glob.replace(/(?<!\\)\\{4,}$/, "\\\\"));
  const matches = picomatch(safeGlobs, { dot: true, ...options });
  return (path): boolean => matches(path);
}

/**
 * Makes a test of absolute paths. A pattern that matches a directory also matches all that is below it. A pattern that
 * forbids is read broadly, as in a .gitignore: in any letter case, a bare name at any depth, and a leading slash also
 * as the workspace's root. A pattern that allows means only what it says.
 */
export function createPathTest(patterns: readonly string[], workspace: string, purpose: "forbid" | "allow"): PathTest {
  if (patterns.length === 0) return (): boolean => false;
  const isBroad = purpose === "forbid";
  const absoluteGlobs: string[] = [];
  const insideGlobs: string[] = [];
  const outsideGlobs: string[] = [];
  for (const glob of patterns.map(toGlob)) {
    if (isAbsolute(glob)) absoluteGlobs.push(glob);
    if (isBroad && !glob.includes("/")) {
      insideGlobs.push(`**/${glob}`);
      outsideGlobs.push(`**/${glob}`);
    } else if (isBroad || !isAbsolute(glob)) {
      insideGlobs.push(glob.replace(/^\.?\//, ""));
    }
  }
  const matchesAbsolute = createTreeTest(absoluteGlobs, isBroad);
  const matchesInside = createTreeTest(insideGlobs.map(expandRootGlob), isBroad);
  const matchesOutside = createTreeTest(outsideGlobs, isBroad);
  return (path): boolean => {
    if (matchesAbsolute(path)) return true;
    if (!isWithin(workspace, path)) return matchesOutside(path);
    // No glob matches an empty path, so the workspace itself gets a name that only a wildcard is likely to match.
    return matchesInside(relative(workspace, path) || "-");
  };
}

/** Paths such as app/(admin) are common, so the signs that would mean something else in a glob are escaped. */
function toGlob(pattern: string): string {
  const withoutTrailingSlash = pattern.replace(/(?<=.)\/+$/, "");
  return withoutTrailingSlash.replace(/(?<!\\)[()|"]/g, "\\$&");
}

/** A glob that names the workspace's root stands for everything in it. */
function expandRootGlob(glob: string): string {
  return /^(\*\*\/)?\.?$/.test(glob) ? "**" : glob;
}

function createTreeTest(globs: string[], ignoresCase: boolean): PathTest {
  const withContents = globs.flatMap((glob) => [glob, `${glob}/**`]);
  return createGlobTest(withContents, { nocase: ignoresCase, nonegate: true, noextglob: true });
}

/**
 * Finds the entry that lets a URL through, and prefers one with no wildcard. An entry is `name` or `*.name`, for ports
 * 80 and 443, or either of those with `:port`.
 */
export function findHostEntry(entries: readonly string[], url: URL): string | undefined {
  const host = url.hostname.replace(/\.$/, "");
  const port = url.port || (url.protocol === "http:" ? "80" : "443");
  const matching = entries.filter((entry) => {
    const [, entryHost = "", entryPort] = /^(.*?)(?::(\d+))?$/.exec(entry) ?? [];
    const matchesHost = entryHost.startsWith("*.") ? host.endsWith(entryHost.slice(1)) : host === entryHost;
    const ports = entryPort ? [entryPort] : ["80", "443"];
    return matchesHost && ports.includes(port);
  });
  return matching.find((entry) => !entry.startsWith("*")) ?? matching[0];
}
