// Reads each test's result from a check's output and from the report files that it has left.

import type { Job } from "../../base/jobs/job.ts";
import { MAX_TEST_NAME_CHARS, QUICK_TEXT_BYTES, REPORT_TIMEOUT_MS } from "../../base/limits.ts";
import { isEmptySuite, type TestCase } from "../../base/test-case.ts";
import { readWorkspaceText } from "../../changes/check-files/views.ts";
import { stripRoot } from "../../files/path-info.ts";
import { FileTree } from "../../files/tree/file-tree.ts";
import { toPrintable } from "../../process/output.ts";
import { listRequestedReports, listWrittenReports, readReports } from "./files.ts";
import { readPrintedTests, splitForReaders } from "./printed.ts";
import { type TestReport, UnreadableReport } from "./report.ts";

/** What one run of a check has left. */
interface FinishedCommand {
  output: Buffer;
  /** Where the executor sees the command's workspace and its /tmp. */
  files: string;
  tmp: string;
  /** Where the command saw its workspace. */
  origin: string;
  startMs: number;
  /** The user's globs for report files. */
  globs: string[];
  /** The command may run Maven or Gradle, which write reports in the workspace. */
  hasBuildTool: boolean;
  /** The command may run a test runner that Qi knows. */
  hasRunner: boolean;
}

export type TestResults = Omit<TestReport, "passed">;

/** Runners are asked to write their reports to this directory in /tmp. */
export const REPORTS_DIRECTORY = ".qi-reports";
const NO_TESTS =
  /No test(s| files)( were)? found|no tests ran|NO TESTS RAN|^Ran 0 tests|Tests are skipped|No tests to run|:test (NO-SOURCE|SKIPPED)|^Could not find '/m;
/**
 * These are the words of pytest, Maven's reactor and Cargo, and a package manager's echo of a script with --bail. With
 * --no-fail-fast, Cargo goes on and counts the failures.
 */
const STOPPED_EARLY =
  /stopping after \d+ failures|^\[INFO\] .* SKIPPED$|^error: test failed, to rerun|^[>$] .* --bail\b/m;
const WENT_ON = /^error: \d+ targets? failed/m;
const SCRIPT_NAME = /^\S+\.[cm]?[jt]sx?$/;
const DECLARES_TEST = /^(await )?(test|it|describe|suite)\b/m;

export const READ_RESULTS: Job<FinishedCommand, TestResults> = {
  name: "Reading the tests' results",
  timeoutMs: REPORT_TIMEOUT_MS,
  quickBytes: QUICK_TEXT_BYTES,
  run(command): TestResults {
    try {
      return readResults(command);
    } catch (error) {
      if (!(error instanceof UnreadableReport)) throw error;
      return { foundNoTests: false, problem: error.message };
    }
  },
};

function readResults(run: FinishedCommand): TestResults {
  const { output, globs, hasBuildTool, startMs } = run;
  const workspace = new FileTree(run.files);
  const text = toPrintable(output.toString());
  const lines = splitForReaders(text);
  const written = listWrittenReports(workspace, { globs, hasBuildTool }, startMs, lines);
  // If the user names a report, it is the one that counts, since Qi's own would have the same tests again.
  const isNamed = globs.length > 0 && written.length > 0;
  const files = isNamed ? written : [...listRequestedReports(new FileTree(run.tmp), REPORTS_DIRECTORY), ...written];
  const printed = isNamed ? [] : readPrintedTests(lines);
  const saysNoTests = NO_TESTS.test(text);
  const isKnown = files.length + printed.length > 0 || (saysNoTests && run.hasRunner);
  if (!isKnown) return { foundNoTests: false, problem: "" };
  // CTest may list each of GoogleTest's tests too, and Jest may print TAP beside its report.
  const printedNames = new Set(printed.flat().map(({ name }) => name));
  const inFiles = readReports(files).filter(({ name }) => !printedNames.has(name));
  const roots = [run.files, run.origin];
  const tests = [...printed.flat(), ...inFiles]
    .map((test) => ({ ...test, name: shortenName(test.name, roots) }))
    .map((test) => (hasExitedBeforeItsTests(test, workspace) ? { ...test, status: "skipped" as const } : test));
  const foundNoTests = tests.every(isEmptySuite) && (saysNoTests || printed.length > 0);
  return { tests, foundNoTests, stoppedEarly: STOPPED_EARLY.test(text) && !WENT_ON.test(text), problem: "" };
}

/**
 * Node reports a file that exits with 0 as one passing test. That is right only for a script that has no tests of its
 * own.
 */
function hasExitedBeforeItsTests({ name, status }: TestCase, tree: FileTree): boolean {
  if (status !== "passed" || !SCRIPT_NAME.test(name)) return false;
  const text = readWorkspaceText({ tree }, name);
  return text.includes("node:test") && DECLARES_TEST.test(text);
}

/** A file's absolute path differs between the workspace and a copy of it. */
function shortenName(name: string, roots: readonly string[]): string {
  const relative = roots.reduce((text, root) => stripRoot(text, root), name);
  return relative.slice(0, MAX_TEST_NAME_CHARS).toWellFormed();
}
