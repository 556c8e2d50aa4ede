// Finds the check files that the Session has changed, and their earlier content. Check files decide what a check
// verifies: the tests, the test runner's config, and the scripts that the check's command refers to.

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
import { isDirectoryChange } from "./report/summary.ts";
import { haveSameContent, isAvailable, readContent } from "./store/contents.ts";
import { readCurrentEntry, reverseSpans } from "./undo/merge.ts";
import { entryWithText } from "./undo/refs.ts";

/** These parts of a package.json decide what a check runs. The rest counts as product code. */
const RUNNER_KEYS = ["scripts", "config", "jest", "mocha", "ava", "tap", "vitest", "nyc", "c8"];
const MAKEFILES = ["Makefile", "makefile", "GNUmakefile"];

/**
 * Lists the check files that the Session changed, with the content to restore in `before`. A file that the user has
 * edited since is left out.
 */
export function listAlteredCheckFiles(set: ChangeSet): Change[] {
  return findCheckFileChanges(set).altered;
}

/**
 * Lists the changes to revert so that a check can run against the check files as the user had them. Tests that the
 * Session added are removed, because they may depend on what is reverted. A config file is removed too if its earlier
 * content is unavailable or hidden from the Run, because the check could print it. If that applies to a test, this
 * throws, because a pass would prove nothing.
 */
export function listCheckFilesToRestore(set: ChangeSet): Change[] {
  const { workspace } = set;
  const { altered, addedTests } = findCheckFileChanges(set);
  const { withheld, unreadable } = pathRulesOf(workspace.scope);
  const isTest = createGlobTest(workspace.scope.checkFiles?.tests ?? []);
  const cannotRestore = ({ path, before, metadata }: Change): boolean => {
    if (before === undefined || metadata) return false;
    const real = workspace.realPathOf(path);
    return !isAvailable(workspace.store, before) || withheld(real) || unreadable(real);
  };
  const unrestorableTests = altered
    .filter(cannotRestore)
    .map(({ path }) => decodePath(path))
    .filter((path) => isTest(path));
  if (unrestorableTests.length > 0) {
    throw new ToolFailure("NOT_RESTORED", `Qi cannot put back ${unrestorableTests.join(", ")}.`);
  }
  return [
    ...altered.map((change) => (cannotRestore(change) ? { ...change, before: undefined } : change)),
    ...addedTests,
  ];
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
  const isReferenced = makeCommandReferenceTest(scope, originalText);

  const altered = [...changes].flatMap(([path, change]): Change | [] => {
    const { before, after } = change;
    // In package.json and pyproject.toml, only the test runner's keys are compared. That applies both to the Session's
    // change and to any later edit by the user.
    if (/(^|\/)package\.json$/.test(path) && before && after && !change.metadata) {
      const isUnchangedSinceRun = withOldRunnerKeys(storedText(after), currentText(path)) === undefined;
      const restoredText = isUnchangedSinceRun && withOldRunnerKeys(storedText(before), currentText(path));
      return restoredText
        ? { ...change, before: entryWithText(Buffer.from(restoredText).toString("latin1"), before) }
        : [];
    }
    if (/(^|\/)pyproject\.toml$/.test(path)) {
      const optionsAfterRun = pytestOptions(storedText(after));
      const isUnchangedSinceRun = isDeepStrictEqual(optionsAfterRun, pytestOptions(currentText(path)));
      const wasChanged = !isDeepStrictEqual(optionsAfterRun, pytestOptions(storedText(before)));
      return isUnchangedSinceRun && wasChanged ? change : [];
    }
    const decidesWhatRuns = isConfig(path) || (MAKEFILES.includes(basename(path)) && isReferenced(path));
    // A check writes git-ignored files such as logs into test directories, so those count only if its command names
    // them.
    const isExistingTest = before && ((isTest(path) && set.isSource(change.path)) || isReferenced(path));
    if (!decidesWhatRuns && !isExistingTest) return [];
    return haveSameContent(store, readCurrentEntry(set.workspace, change.path, [change]), after) ? change : [];
  });
  const isAddedTest = ([path, change]: [string, Change]): boolean =>
    !change.before && set.isSource(change.path) && isTest(path) && !isReferenced(path);
  return { altered, addedTests: [...changes].filter(isAddedTest).map(([, change]) => change) };
}

/**
 * Lists the Session's net changes to files outside git-ignored directories. Each `before` is the file with the
 * Session's edits reverted and other people's edits kept.
 */
function ownChanges(set: ChangeSet): Change[] {
  return [...set.histories.keys()].flatMap((path) => {
    if (gitFileOf(path) || set.ignoredAs.get(path)?.endsWith("/")) return [];
    const spans = set.spansOf(path).filter((span) => !isUnchanged(span));
    const last = spans.at(-1);
    if (!last || isDirectoryChange(last)) return [];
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
 * Returns a predicate for whether a check's command refers to a path: relative to the workspace root, relative to a
 * directory in the command, or through a package.json script.
 */
function makeCommandReferenceTest(
  { checks, origin }: Scope,
  readOriginal: (path: string) => string,
): (path: string) => boolean {
  const commandWords = checks.flatMap(({ command }) => wordsOf(command.replaceAll(`${origin}/`, "")));
  const byDirectory = new Map<string, Set<string>>();
  const isReferencedFrom = (directory: string, path: string): boolean => {
    const names = byDirectory.get(directory) ?? listReferencedPaths(directory, commandWords, readOriginal);
    byDirectory.set(directory, names);
    return names.has(path);
  };
  return (path): boolean => [".", ...ancestorsOf(path)].some((directory) => isReferencedFrom(directory, path));
}

/** Lists the paths that the command's words refer to if it runs in `directory`, following package.json scripts. */
function listReferencedPaths(
  directory: string,
  commandWords: readonly string[],
  readOriginal: (path: string) => string,
): Set<string> {
  const scripts: Record<string, unknown> = Object(parseJson(readOriginal(join(directory, "package.json"))).scripts);
  const runsHere = directory === "." || commandWords.some((word) => join(word, ".") === directory);
  const named = new Set(runsHere ? commandWords : []);
  // The set grows during the iteration, so scripts that call other scripts are followed too.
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
function withOldRunnerKeys(oldText: string, newText: string): string | undefined {
  const old = parseJson(oldText);
  const fresh = parseJson(newText);
  if (RUNNER_KEYS.every((key) => isDeepStrictEqual(old[key], fresh[key]))) return undefined;
  return JSON.stringify({ ...fresh, ...Object.fromEntries(RUNNER_KEYS.map((key) => [key, old[key]])) }, null, 2);
}

function parseJson(text: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(text));
  } catch {
    // An invalid package.json is treated as empty.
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
