// Searches the tests for two things that no glob can tell: the data and helpers that only they use, and the withheld variables
// on which they are skipped.
import { basename, dirname, parse } from "node:path/posix";
import type { PathTest } from "../../../proto/domain/path-patterns.ts";
import { isCode } from "../../files/code.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import type { Workspace } from "../workspace.ts";
import { mayBeMixed } from "./mixed-files.ts";

interface Mention {
  file: string;
  text: string;
}

const NEVER_SUPPORT = /\.(md|rst|lock|mod|sum)$|-lock\.|(^|\/)requirements/i;
const PRODUCT_DIRECTORY = /(^|\/)(src|lib|app|pkg)\//;
/** Matches the words with which people name what serves only their tests. */
const SUPPORT_WORD =
  /(^|[/._-])(support|helpers?|fixtures?|mocks?|fakes?|stubs?|cases|expected|want|golden|harness|test(ing|kit|lib|utils?|helpers?|support)|asserts?|assertions|matchers)($|[/._-])/i;
/** These may name a file as a part of the product, as an entry point for example. */
const MANIFEST = /(^|\/)(package\.json|pyproject\.toml|setup\.cfg|Cargo\.toml|CMakeLists\.txt|Makefile)$/;
const MAX_SEARCHED_NAMES = 200;
const SKIP = /skip|ignore|assum/i;
const LINES_AROUND_SKIP = 3;

/**
 * Of some changed files, returns the tests' data and helpers (their "support"). A test names such a file or its
 * directory, and the product names neither.
 */
export async function findTestSupport(workspace: Workspace, names: string[], isTest: PathTest): Promise<Set<string>> {
  const candidates = names.filter((name) => !isTest(name) && mayBeSupport(name)).slice(0, MAX_SEARCHED_NAMES);
  if (candidates.length === 0) return new Set();
  const mentions = await grep(workspace, candidates.flatMap(wordsFor), ["--only-matching"]);
  const inTests = mentions.filter(({ file }) => isTest(file));
  const inProduct = mentions.filter(({ file }) => !isTest(file) && (isCode(file) || MANIFEST.test(file)));
  const isSupport = (name: string): boolean => {
    const words = wordsFor(name);
    const namesIt = ({ file, text }: Mention): boolean => file !== name && words.includes(text);
    // Helpers name each other, and their directory.
    const isFellow = ({ file }: Mention): boolean =>
      dirname(file) === dirname(name) && SUPPORT_WORD.test(dirname(file));
    const hasOwnTest = isCode(name) && inTests.some(({ file }) => isTestOf(name, file));
    return inTests.some(namesIt) && !hasOwnTest && inProduct.filter(namesIt).every(isFellow);
  };
  return new Set(candidates.filter(isSupport));
}

/**
 * The code under test may also be used by tests alone. So code, and data beside it, needs a SUPPORT_WORD in its path.
 */
function mayBeSupport(name: string): boolean {
  if (NEVER_SUPPORT.test(name) || (mayBeMixed(name) && !isCode(name))) return false;
  return isCode(name) || PRODUCT_DIRECTORY.test(name) ? SUPPORT_WORD.test(name) : true;
}

/** Code is imported without its extension. A directory such as `src` says nothing of who uses a file in it. */
function wordsFor(name: string): string[] {
  const { dir, base, name: stem } = parse(name);
  const directory = basename(dir);
  const ownWord = isCode(name) ? stem : base;
  return directory === "" || PRODUCT_DIRECTORY.test(`${directory}/`) ? [ownWord] : [directory, ownWord];
}

/**
 * Whether a test is named after the file, as `helpers.test.js` and `test_helpers.py` are, or after its directory. In Go,
 * a test is for all the code beside it.
 */
function isTestOf(name: string, test: string): boolean {
  if (name.endsWith(".go") && dirname(test) === dirname(name)) return true;
  const subject = parse(test).name.replace(/^test[_-]|[._-]?(tests?|spec)$/i, "");
  return wordsFor(name).includes(subject);
}

/** Returns one of the variables that a test names near a skip. */
export async function findVariableNearSkip(
  workspace: Workspace,
  variables: string[],
  isTest: PathTest,
): Promise<string | undefined> {
  for (const variable of variables) {
    const lines = await grep(workspace, [variable], [`--context=${LINES_AROUND_SKIP}`]);
    if (lines.some(({ file, text }) => isTest(file) && SKIP.test(text))) return variable;
  }
  return undefined;
}

async function grep(workspace: Workspace, words: string[], flags: string[]): Promise<Mention[]> {
  const patterns = [...new Set(words)].flatMap((word) => ["-e", word]);
  const args = ["grep", "--untracked", "-I", "-z", "--fixed-strings", "--word-regexp", ...flags, ...patterns];
  const printed = await workspace.gitReader().run([...args, "--", ":!*node_modules/*"], { allowsNoMatch: true });
  const prefix = decodePath(workspace.prefix);
  return (printed?.toString().split("\n") ?? []).flatMap((line) => {
    const [file = "", text = ""] = line.split("\0");
    return file.startsWith(prefix) ? { file: file.slice(prefix.length), text } : [];
  });
}
