// Finds the paths that the user's own command line names, such as a check's script or an MCP server's.
import { dirname, join, resolve } from "node:path";
import { isWithin } from "../../../proto/sys/paths.ts";
import { listAncestors, tryLstat, tryRealpath } from "../../files/path-info.ts";
import { isSystemPath, isTooBroadToMount } from "../../files/system-paths.ts";
import { enclosingNodeModules } from "./programs.ts";

const MANIFESTS = ["package.json", "deno.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "Gemfile"];
const WORD = /"([^"]*)"|'([^']*)'|(?:\\.|[^\s"';&|<>()=:,`])+/g;

/** Returns the paths in a command line that are outside the workspace (`origin`), whether or not they exist. */
export function findNamedPaths(text: string, origin: string, home: string): string[] {
  const words = [...text.matchAll(WORD)].flatMap(([word, doubleQuoted, singleQuoted]) => {
    const quoted = doubleQuoted ?? singleQuoted;
    // Quotes hold either one path with spaces, or a whole inner command.
    return quoted === undefined
      ? word.replace(/\\(.)/g, "$1")
      : [quoted, ...(quoted.match(/[^\s"';&|<>()=:,`]+/g) ?? [])];
  });
  const paths = words
    .map((word) => expandHome(word, home))
    .filter((word) => /^(\.\.)?\//.test(word))
    .map((word) => resolve(origin, word));
  return [...new Set(paths)].filter((path) => !isWithin(origin, path));
}

/** Expands a leading ~ or $HOME, as a shell would. */
export function expandHome(word: string, home: string): string {
  return word.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => home);
}

export function isPackage(directory: string): boolean {
  return MANIFESTS.some((name) => tryLstat(join(directory, name)));
}

/**
 * Returns the root of the package that contains a path, and each ancestor's node_modules, where Node also resolves
 * imports. A directory that contains one of `keptHidden` is never treated as a package.
 */
export function findPackageRoots(path: string, keptHidden: readonly string[]): string[] {
  const real = tryRealpath(path);
  if (!real || isSystemPath(real)) return [];
  const start = tryLstat(real)?.isDirectory() ? real : dirname(real);
  const above = [start, ...listAncestors(start).toReversed()];
  const root =
    enclosingNodeModules(start) ??
    above.find((directory) => !isTooBroadToMount(directory, keptHidden) && isPackage(directory));
  if (!root) return [];
  return [root, ...listAncestors(root).map((directory) => join(directory, "node_modules"))];
}
