// How a policy's patterns are read. The broker decides by them, and the executor builds sandboxes from them.
import { isAbsolute, relative } from "node:path";
import picomatch from "picomatch";
import { isWithin } from "../sys/paths.ts";

export type PathTest = (path: string) => boolean;

/** The pattern for just this path. */
export function literal(path: string): string {
  return path.replace(/[\\*?[\]{}()]/g, "\\$&");
}

/** Its wildcards match a leading dot too. */
export function globTest(globs: readonly string[], options: picomatch.PicomatchOptions = {}): PathTest {
  // picomatch reads past the end of a glob that ends in four backslashes, and never stops.
  const matches = picomatch(
    globs.map((glob) => glob.replace(/(?<!\\)\\{4,}$/, "\\\\")),
    { dot: true, ...options },
  );
  return (path): boolean => matches(path);
}

/**
 * A test of absolute paths. A pattern that matches a directory takes in all that is below it.
 * One that forbids is read broadly, as in a .gitignore: in any letter case, a bare name at any depth,
 * and a leading slash also as the workspace's root. One that allows means only what it says.
 */
export function pathTest(patterns: readonly string[], workspace: string, purpose: "forbid" | "allow"): PathTest {
  if (patterns.length === 0) return (): boolean => false;
  const broad = purpose === "forbid";
  const compile = (globs: string[]): PathTest =>
    globTest(
      globs.flatMap((glob) => [glob, `${glob}/**`]),
      { nocase: broad, nonegate: true, noextglob: true },
    );
  // Paths such as app/(admin) are common, and these signs would mean something else in a glob.
  const trimmed = patterns.map((pattern) => pattern.replace(/(?<=.)\/+$/, "").replace(/(?<!\\)[()|"]/g, "\\$&"));
  const absolute = compile(trimmed.filter(isAbsolute));
  const inside = compile(
    trimmed
      .filter((glob) => broad || !isAbsolute(glob))
      .map((glob) => (broad && !glob.includes("/") ? `**/${glob}` : glob.replace(/^\.?\//, "")))
      .map((glob) => (/^(\*\*\/)?\.?$/.test(glob) ? "**" : glob)),
  );
  const anywhere = compile(trimmed.filter((glob) => broad && !glob.includes("/")).map((glob) => `**/${glob}`));
  return (path): boolean =>
    absolute(path) || (isWithin(workspace, path) ? inside(relative(workspace, path) || "-") : anywhere(path));
}

/** The entry that lets a URL through: `name` or `*.name` at ports 80 and 443, or either with `:port`. */
export function hostEntry(entries: readonly string[], url: URL): string | undefined {
  const host = url.hostname.replace(/\.$/, "");
  const port = url.port || (url.protocol === "http:" ? "80" : "443");
  const matching = entries.filter((entry) => {
    const [, name = "", ports] = /^(.*?)(?::(\d+))?$/.exec(entry) ?? [];
    const named = name.startsWith("*.") ? host.endsWith(name.slice(1)) : host === name;
    return named && (ports ? [ports] : ["80", "443"]).includes(port);
  });
  return matching.find((entry) => !entry.startsWith("*")) ?? matching[0];
}
