// The checks' own files: which of them the Session has changed, and what they were before it did.
import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse as parseToml } from "smol-toml";
import { globTest } from "../../proto/domain/path-patterns.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { ToolFailure } from "../base/results.ts";
import { guardOf } from "../files/sensitive.ts";
import type { ChangeSet } from "./change-set.ts";
import { type Change, decodePath, type Entry, isUnchanged, kindOf } from "./entry.ts";
import { gitFileOf } from "./git-files.ts";
import { isAboutDirectory } from "./report/summary.ts";
import { haveSameContent, isAvailable, readContent } from "./store/contents.ts";
import { fileOf } from "./undo/refs.ts";
import { lookNow, reverseSegments } from "./undo/reverse.ts";

/** The parts of a package.json that decide what a check runs. The rest is the code's. */
const PACKAGE_KEYS = ["scripts", "config", "jest", "mocha", "ava", "tap", "vitest", "nyc", "c8"];
const MAKEFILES = ["Makefile", "makefile", "GNUmakefile"];

/** For each, `before` is what to put back. A file that the user has changed since is theirs, and not here. */
export function alteredFiles(set: ChangeSet): Change[] {
  return examine(set).altered;
}

/**
 * Tests that the Session added go too, as they may lean on what is put back. So do settings whose original the Run may
 * not see, since the check could print it. Without one of those that is a test, a pass would prove nothing.
 */
export function originalFiles(set: ChangeSet): Change[] {
  const { workspace } = set;
  const { altered, addedTests } = examine(set);
  const { withheld, unreadable } = guardOf(workspace.scope);
  const isTest = matcher(workspace.scope.checkFiles?.tests);
  const isLost = ({ path, before, metadata }: Change): boolean =>
    before !== undefined &&
    !metadata &&
    (!isAvailable(workspace.store, before) ||
      [withheld, unreadable].some((hides) => hides(workspace.realPathOf(path))));
  const lostTests = altered.flatMap((change) =>
    isLost(change) && isTest(decodePath(change.path)) ? decodePath(change.path) : [],
  );
  if (lostTests.length > 0) throw new ToolFailure("NOT_RESTORED", `Qi cannot put back ${lostTests.join(", ")}.`);
  return [...altered.map((change) => (isLost(change) ? { ...change, before: undefined } : change)), ...addedTests];
}

function examine(set: ChangeSet): { altered: Change[]; addedTests: Change[] } {
  const { scope, store, tree } = set.workspace;
  if (scope.checks.length === 0) return { altered: [], addedTests: [] };
  const isTest = matcher(scope.checkFiles?.tests);
  const isConfig = matcher(scope.checkFiles?.config);
  const isExempt = matcher(scope.checkFiles?.exempt);
  tree.refresh();
  const changes = new Map(
    ownChanges(set).flatMap((change) => (isExempt(decodePath(change.path)) ? [] : [[decodePath(change.path), change]])),
  );
  const text = (entry: Entry | undefined): string => new TextDecoder().decode(entry && readContent(store, entry));
  const current = (path: string): string => readOrEmpty(join(scope.workspace, path));
  const isNamed = namer(scope, (path) => (changes.has(path) ? text(changes.get(path)?.before) : current(path)));

  const altered = [...changes].flatMap(([path, change]): Change | [] => {
    const { before, after } = change;
    // Of a manifest only the runner's part counts, in the Session's change and in a later one of the user's.
    if (/(^|\/)package\.json$/.test(path) && before && after && !change.metadata) {
      const original =
        withOldKeys(text(after), current(path)) === undefined && withOldKeys(text(before), current(path));
      return original ? { ...change, before: fileOf(Buffer.from(original).toString("latin1"), before) } : [];
    }
    if (/(^|\/)pyproject\.toml$/.test(path)) {
      const left = pytestOptions(text(after));
      const isAsLeft = isDeepStrictEqual(left, pytestOptions(current(path)));
      return isAsLeft && !isDeepStrictEqual(left, pytestOptions(text(before))) ? change : [];
    }
    const steers = isConfig(path) || (MAKEFILES.includes(basename(path)) && isNamed(path));
    // A check writes ignored files among its tests, such as logs, so those count only if its command names them.
    if (!steers && !(before && ((isTest(path) && set.isSource(change.path)) || isNamed(path)))) return [];
    return haveSameContent(store, lookNow(set.workspace, change.path, [change]), after) ? change : [];
  });
  const isAddedTest = ([path, change]: [string, Change]): boolean =>
    !change.before && set.isSource(change.path) && isTest(path) && !isNamed(path);
  return { altered, addedTests: [...changes].filter(isAddedTest).map(([, change]) => change) };
}

/** The changes to files, but for those in ignored directories. Each starts from the file with only others' edits. */
function ownChanges(set: ChangeSet): Change[] {
  return [...set.histories.keys()].flatMap((path) => {
    if (gitFileOf(path) || set.ignoredAs.get(path)?.endsWith("/")) return [];
    const segments = set.segmentsOf(path).filter((segment) => !isUnchanged(segment));
    const last = segments.at(-1);
    if (
      !last ||
      isAboutDirectory(last) ||
      (last.metadata && segments.length === 1 && last.before?.mode === last.after?.mode)
    )
      return [];
    const before =
      segments.length > 1 ? reverseSegments(set.workspace, last.after, segments, { merges: true }).target : last.before;
    const change = {
      ...last,
      before: kindOf(before) === "directory" ? undefined : before,
      metadata: segments.every((each) => each.metadata),
    };
    return isUnchanged(change) ? [] : change;
  });
}

function matcher(globs: string[] = []): (path: string) => boolean {
  return globTest(globs);
}

/** Whether a check's command names a path: as seen from the root, a directory that it names, or a package's script. */
function namer({ checks, origin }: Scope, original: (path: string) => string): (path: string) => boolean {
  const direct = checks.flatMap(({ command }) => wordsOf(command.replaceAll(`${origin}/`, "")));
  const byDirectory = new Map<string, Set<string>>();
  const namedFrom = (directory: string): Set<string> => {
    const scripts: Record<string, unknown> = Object(parseJson(original(join(directory, "package.json"))).scripts);
    const words = new Set(direct);
    const entered = directory === "." || direct.some((word) => join(word, ".") === directory);
    const named = new Set(entered ? direct : []);
    for (const word of words) {
      const lines = ["", "pre", "post"]
        .map((stage) => scripts[stage + word])
        .filter((line) => typeof line === "string");
      for (const inner of [...lines.flatMap(wordsOf), ...(word === "make" && entered ? MAKEFILES : [])]) {
        words.add(inner);
        named.add(inner);
      }
    }
    return new Set([...named].map((word) => join(directory, word)));
  };
  return (path): boolean =>
    [".", ...[...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index))].some((directory) => {
      const names = byDirectory.get(directory) ?? namedFrom(directory);
      byDirectory.set(directory, names);
      return names.has(path);
    });
}

function wordsOf(line: string): string[] {
  const quoted = [...line.matchAll(/"([^"]*)"|'([^']*)'/g)].map((match) => match[1] ?? match[2] ?? "");
  return [...quoted, ...line.split(/[\s;&|<>()="']+/)];
}

/** The new package.json with the old one's scripts and runner settings, or nothing if they are equal. */
function withOldKeys(oldText: string, newText: string): string | undefined {
  const old = parseJson(oldText);
  const fresh = parseJson(newText);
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
  return existsSync(path) && statSync(path).isFile() ? new TextDecoder().decode(readFileSync(path)) : "";
}
