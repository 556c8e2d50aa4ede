// Finds which of the checks' own files the Session has changed, and what they were before. Those are the tests, the
// runners' settings, and the scripts that a check's command names.

import { existsSync, readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { parse as parseToml } from "smol-toml";
import { createGlobTest } from "../../proto/domain/path-patterns.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { ToolFailure } from "../base/results.ts";
import { pathRulesOf } from "../files/sensitive.ts";
import { ancestorsOf, decodePath } from "../files/tree/encoded-paths.ts";
import { type Entry, kindOf } from "../files/tree/entry.ts";
import { type Change, isUnchanged } from "./change.ts";
import type { ChangeSet } from "./change-set.ts";
import { gitFileOf } from "./git-files.ts";
import { isAboutDirectory } from "./report/summary.ts";
import { haveSameContent, isAvailable, readContent } from "./store/contents.ts";
import { readCurrentEntry, reverseSpans } from "./undo/merge.ts";
import { entryWithText } from "./undo/refs.ts";

/** These parts of a package.json decide what a check runs. The rest counts as product code. */
const PACKAGE_KEYS = ["scripts", "config", "jest", "mocha", "ava", "tap", "vitest", "nyc", "c8"];
const MAKEFILES = ["Makefile", "makefile", "GNUmakefile"];

/** Each change's `before` is what to put back. A file that the user has changed since is theirs, and is left out. */
export function listAlteredCheckFiles(set: ChangeSet): Change[] {
  return findCheckFileChanges(set).altered;
}

/**
 * Lists the changes to take back for a run of the check on its original files. Tests that the Session added are
 * removed, as they may depend on what is put back. So are settings whose original the Run may not see, since the check
 * could print it. If such a lost original is a test, this throws, because a pass would prove nothing.
 */
export function listCheckFilesToRestore(set: ChangeSet): Change[] {
  const { workspace } = set;
  const { altered, addedTests } = findCheckFileChanges(set);
  const { withheld, unreadable } = pathRulesOf(workspace.scope);
  const isTest = createGlobTest(workspace.scope.checkFiles?.tests ?? []);
  const isLost = ({ path, before, metadata }: Change): boolean => {
    if (before === undefined || metadata) return false;
    const real = workspace.realPathOf(path);
    return !isAvailable(workspace.store, before) || withheld(real) || unreadable(real);
  };
  const lostTests = altered
    .filter(isLost)
    .map(({ path }) => decodePath(path))
    .filter((path) => isTest(path));
  if (lostTests.length > 0) throw new ToolFailure("NOT_RESTORED", `Qi cannot put back ${lostTests.join(", ")}.`);
  return [...altered.map((change) => (isLost(change) ? { ...change, before: undefined } : change)), ...addedTests];
}

function findCheckFileChanges(set: ChangeSet): { altered: Change[]; addedTests: Change[] } {
  const { scope, store, tree } = set.workspace;
  if (scope.checks.length === 0) return { altered: [], addedTests: [] };
  const isTest = createGlobTest(scope.checkFiles?.tests ?? []);
  const isConfig = createGlobTest(scope.checkFiles?.config ?? []);
  const isExempt = createGlobTest(scope.checkFiles?.exempt ?? []);
  tree.refresh();
  const changes = new Map<string, Change>();
  for (const change of ownChanges(set)) {
    const path = decodePath(change.path);
    if (!isExempt(path)) changes.set(path, change);
  }
  const storedText = (entry: Entry | undefined): string => new TextDecoder().decode(entry && readContent(store, entry));
  const currentText = (path: string): string => readOrEmpty(join(scope.workspace, path));
  const originalText = (path: string): string =>
    changes.has(path) ? storedText(changes.get(path)?.before) : currentText(path);
  const isNamed = makeNameTest(scope, originalText);

  const altered = [...changes].flatMap(([path, change]): Change | [] => {
    const { before, after } = change;
    // In a manifest only the runner's part counts, both in the Session's change and in a later one of the user's.
    if (/(^|\/)package\.json$/.test(path) && before && after && !change.metadata) {
      const isAsLeft = withOldKeys(storedText(after), currentText(path)) === undefined;
      const original = isAsLeft && withOldKeys(storedText(before), currentText(path));
      return original ? { ...change, before: entryWithText(Buffer.from(original).toString("latin1"), before) } : [];
    }
    if (/(^|\/)pyproject\.toml$/.test(path)) {
      const optionsAsLeft = pytestOptions(storedText(after));
      const isAsLeft = isDeepStrictEqual(optionsAsLeft, pytestOptions(currentText(path)));
      const wasChanged = !isDeepStrictEqual(optionsAsLeft, pytestOptions(storedText(before)));
      return isAsLeft && wasChanged ? change : [];
    }
    const decidesWhatRuns = isConfig(path) || (MAKEFILES.includes(basename(path)) && isNamed(path));
    // A check writes ignored files among its tests, such as logs, so those count only if its command names them.
    const isExistingTest = before && ((isTest(path) && set.isSource(change.path)) || isNamed(path));
    if (!decidesWhatRuns && !isExistingTest) return [];
    return haveSameContent(store, readCurrentEntry(set.workspace, change.path, [change]), after) ? change : [];
  });
  const isAddedTest = ([path, change]: [string, Change]): boolean =>
    !change.before && set.isSource(change.path) && isTest(path) && !isNamed(path);
  return { altered, addedTests: [...changes].filter(isAddedTest).map(([, change]) => change) };
}

/** Lists the changes to files outside ignored directories. Each starts from the file with only other people's edits. */
function ownChanges(set: ChangeSet): Change[] {
  return [...set.histories.keys()].flatMap((path) => {
    if (gitFileOf(path) || set.ignoredAs.get(path)?.endsWith("/")) return [];
    const spans = set.spansOf(path).filter((span) => !isUnchanged(span));
    const last = spans.at(-1);
    if (!last || isAboutDirectory(last)) return [];
    const changedOnlyTime = last.metadata && spans.length === 1 && last.before?.mode === last.after?.mode;
    if (changedOnlyTime) return [];
    const before =
      spans.length > 1 ? reverseSpans(set.workspace, last.after, spans, { merges: true }).target : last.before;
    const change = {
      ...last,
      before: kindOf(before) === "directory" ? undefined : before,
      metadata: spans.every((each) => each.metadata),
    };
    return isUnchanged(change) ? [] : change;
  });
}

/**
 * Returns a test for whether a check's command names a path: from the root, from a directory that it names, or through
 * a package's script.
 */
function makeNameTest({ checks, origin }: Scope, readOriginal: (path: string) => string): (path: string) => boolean {
  const commandWords = checks.flatMap(({ command }) => wordsOf(command.replaceAll(`${origin}/`, "")));
  const byDirectory = new Map<string, Set<string>>();
  const isNamedFrom = (directory: string, path: string): boolean => {
    const names = byDirectory.get(directory) ?? listNamedPaths(directory, commandWords, readOriginal);
    byDirectory.set(directory, names);
    return names.has(path);
  };
  return (path): boolean => [".", ...ancestorsOf(path)].some((directory) => isNamedFrom(directory, path));
}

/** Lists the paths that the words would name in a directory, following the scripts of its package.json. */
function listNamedPaths(
  directory: string,
  commandWords: readonly string[],
  readOriginal: (path: string) => string,
): Set<string> {
  const scripts: Record<string, unknown> = Object(parseJson(readOriginal(join(directory, "package.json"))).scripts);
  const runsHere = directory === "." || commandWords.some((word) => join(word, ".") === directory);
  const named = new Set(runsHere ? commandWords : []);
  // The set grows while it is read, so a script that another one runs is followed too.
  const words = new Set(commandWords);
  for (const word of words) {
    const lines = [word, `pre${word}`, `post${word}`].map((name) => scripts[name]);
    const innerWords = lines.filter((line) => typeof line === "string").flatMap(wordsOf);
    if (word === "make" && runsHere) innerWords.push(...MAKEFILES);
    for (const inner of innerWords) {
      words.add(inner);
      named.add(inner);
    }
  }
  return new Set([...named].map((word) => join(directory, word)));
}

function wordsOf(line: string): string[] {
  const quoted = [...line.matchAll(/"([^"]*)"|'([^']*)'/g)].map((match) => match[1] ?? match[2] ?? "");
  return [...quoted, ...line.split(/[\s;&|<>()="']+/)];
}

/** Returns the new package.json with the old one's scripts and runner settings, or undefined if those are equal. */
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
    // A manifest that does not parse has no scripts.
    return {};
  }
}

function pytestOptions(text: string): unknown {
  try {
    return Object(parseToml(text).tool).pytest;
  } catch {
    // A file that does not parse is compared as text.
    return text;
  }
}

function readOrEmpty(path: string): string {
  return existsSync(path) && statSync(path).isFile() ? new TextDecoder().decode(readFileSync(path)) : "";
}
