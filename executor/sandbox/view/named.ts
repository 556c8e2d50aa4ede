// The paths that the user's own command line names, such as a check's script or an MCP server's.
import { dirname, join, resolve } from "node:path";
import { isWithin } from "../../../proto/sys/paths.ts";
import { ancestors, look, resolved } from "../../files/places.ts";
import { packagesOf } from "./programs.ts";
import { isSystemPath, isTooWide } from "./system.ts";

const MANIFESTS = ["package.json", "deno.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "Gemfile"];
const WORD = /"([^"]*)"|'([^']*)'|(?:\\.|[^\s"';&|<>()=:,`])+/g;

/** The paths outside the workspace that some text spells out, whether or not they exist. */
export function pathsIn(text: string, origin: string, home: string): string[] {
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

/** Expands the home at the start of a word, as a shell would. */
export function expandHome(word: string, home: string): string {
  return word.replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, () => home);
}

export function isPackage(directory: string): boolean {
  return MANIFESTS.some((name) => look(join(directory, name)));
}

/** The package that a named file or directory belongs to, with the node_modules above it, where Node also looks. */
export function packageAround(path: string, held: readonly string[]): string[] {
  const real = resolved(path);
  if (!real || isSystemPath(real)) return [];
  const start = look(real)?.isDirectory() ? real : dirname(real);
  const above = [start, ...ancestors(start).toReversed()];
  const root = packagesOf(start) ?? above.find((directory) => !isTooWide(directory, held) && isPackage(directory));
  if (!root) return [];
  return [root, ...ancestors(root).map((directory) => join(directory, "node_modules"))];
}
