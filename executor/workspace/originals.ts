// The checks' own files: which of them the Session has changed, and what they were before it did.
import { existsSync, readFileSync } from "node:fs";
import { join, normalize } from "node:path";
import { isDeepStrictEqual } from "node:util";
import picomatch from "picomatch";
import { parse as parseToml } from "smol-toml";
import type { ManifestChange, ManifestEntry, Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { Artifacts } from "../artifacts.ts";
import { entryAt, merge, same, stored } from "./manifests.ts";

/** The parts of a package.json that decide what a check runs. The rest is the code's. */
const PACKAGE_KEYS = ["scripts", "config", "jest", "mocha", "ava", "tap", "vitest", "nyc", "c8"];

/** For each, `before` is what to put back. A file that the user has changed since is theirs, and not here. */
export function alteredFiles(scope: Scope, artifacts: Artifacts): ManifestChange[] {
  if (scope.checks.length === 0 || scope.manifests.length === 0) return [];
  const { workspace, checkFiles } = scope;
  const { changes, omissions } = merge(scope.manifests, artifacts);
  const text = (entry: ManifestEntry | undefined): string =>
    entry ? new TextDecoder().decode(stored(artifacts, entry.hash)) : "";
  const isTest = picomatch(checkFiles?.tests ?? [], { dot: true });
  const isConfig = picomatch(checkFiles?.config ?? [], { dot: true });
  const manifest = changes.find(({ path }) => path === "package.json");
  const named = namedFiles(scope, manifest ? text(manifest.before) : readOrEmpty(join(workspace, "package.json")));

  const altered = changes.flatMap((change): ManifestChange | [] => {
    const { path, before, after } = change;
    if (!same(entryAt(workspace, path), after)) return [];
    if (/(^|\/)package\.json$/.test(path) && before && after) {
      const original = withOldKeys(text(before), text(after));
      return original === undefined
        ? []
        : { ...change, before: { ...before, hash: artifacts.put(Buffer.from(original)) } };
    }
    if (/(^|\/)pyproject\.toml$/.test(path))
      return isDeepStrictEqual(pytestOptions(text(before)), pytestOptions(text(after))) ? [] : change;
    return isConfig(path) || (before && (isTest(path) || named.has(path))) ? change : [];
  });
  // Ignoring a new configuration file does not hide it.
  const hidden = omissions.filter(
    ({ path, appeared }) => appeared && isConfig(path) && existsSync(join(workspace, path)),
  );
  const paths = new Set(hidden.map(({ path }) => path));
  return [...altered, ...[...paths].map((path) => ({ path, before: undefined, after: undefined, foreign: false }))];
}

/** Every word of the checks' commands, and of the package scripts that those name, taken as a path. */
function namedFiles({ checks, workspace }: Scope, manifest: string): Set<string> {
  const scripts: Record<string, unknown> = Object(parseJson(manifest).scripts);
  const wordsOf = (line: string): string[] =>
    [...line.matchAll(/"([^"]*)"|'([^']*)'/g)].map((m) => m[1] ?? m[2] ?? "").concat(line.split(/[\s;&|<>()="']+/));
  const words = new Set(checks.flatMap(({ command }) => wordsOf(command)));
  for (const word of words) {
    if (word === "make") for (const name of ["Makefile", "makefile", "GNUmakefile"]) words.add(name);
    for (const script of [scripts[word], scripts[`pre${word}`], scripts[`post${word}`]]) {
      if (typeof script === "string") for (const inner of wordsOf(script)) words.add(inner);
    }
  }
  return new Set([...words].map((word) => normalize(word).replace(`${workspace}/`, "")));
}

/** The new package.json with the old one's scripts and runner settings, or nothing if they are equal. */
function withOldKeys(oldText: string, newText: string): string | undefined {
  const [old, fresh] = [parseJson(oldText), parseJson(newText)];
  if (PACKAGE_KEYS.every((key) => isDeepStrictEqual(old[key], fresh[key]))) return undefined;
  return JSON.stringify({ ...fresh, ...Object.fromEntries(PACKAGE_KEYS.map((key) => [key, old[key]])) }, null, 2);
}

function parseJson(text: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(text));
  } catch {
    return {};
  }
}

function pytestOptions(text: string): unknown {
  try {
    return Object(parseToml(text).tool).pytest;
  } catch {
    return text;
  }
}

function readOrEmpty(path: string): string {
  return existsSync(path) ? new TextDecoder().decode(readFileSync(path)) : "";
}
