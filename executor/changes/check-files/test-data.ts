// Searches the tests for two things that no glob can tell: the data files that only they use, and the withheld variables
// on which they are skipped.
import type { PathTest } from "../../../proto/domain/path-patterns.ts";
import { isCode } from "../../files/code.ts";
import { decodePath } from "../../files/tree/encoded-paths.ts";
import type { Workspace } from "../workspace.ts";
import { mayBeMixed } from "./mixed-files.ts";

const NEVER_TEST_DATA = /\.(md|rst|lock|mod|sum)$|(^|\/)(src|lib|app|pkg)\/|-lock\.|(^|\/)requirements/i;
const MAX_SEARCHED_NAMES = 200;
const SKIP = /skip|ignore|assum/i;
const LINES_AROUND_SKIP = 3;

/** Of some changed files, returns those that a test names, or whose directory it names, while product code names neither. */
export async function findTestData(workspace: Workspace, names: string[], isTest: PathTest): Promise<Set<string>> {
  const isCandidate = (name: string): boolean => !mayBeMixed(name) && !NEVER_TEST_DATA.test(name) && !isTest(name);
  const candidates = names.filter(isCandidate).slice(0, MAX_SEARCHED_NAMES);
  if (candidates.length === 0) return new Set();
  const wordsOf = (name: string): string[] => name.split("/").slice(-2);
  const inTests = new Set<string>();
  const inProduct = new Set<string>();
  for (const { file, text } of await grep(workspace, candidates.flatMap(wordsOf), ["--only-matching"])) {
    if (isTest(file)) inTests.add(text);
    else if (isCode(file)) inProduct.add(text);
  }
  const isOnlyInTests = (name: string): boolean =>
    wordsOf(name).some((word) => inTests.has(word)) && !wordsOf(name).some((word) => inProduct.has(word));
  return new Set(candidates.filter(isOnlyInTests));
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

async function grep(workspace: Workspace, words: string[], flags: string[]): Promise<{ file: string; text: string }[]> {
  const patterns = [...new Set(words)].flatMap((word) => ["-e", word]);
  const args = ["grep", "--untracked", "-I", "-z", "--fixed-strings", "--word-regexp", ...flags, ...patterns];
  const printed = await workspace.gitReader().run([...args, "--", ":!*node_modules/*"], { allowsNoMatch: true });
  const prefix = decodePath(workspace.prefix);
  return (printed?.toString().split("\n") ?? []).flatMap((line) => {
    const [file = "", text = ""] = line.split("\0");
    return file.startsWith(prefix) ? { file: file.slice(prefix.length), text } : [];
  });
}
