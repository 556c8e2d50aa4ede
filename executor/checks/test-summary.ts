// Sums up a run of tests for a person: the counts, and the assertions of the first tests that failed.

import type { TestDigest } from "../../proto/gen/qi/v1/checks.ts";
import { MAX_TEST_NAME_CHARS } from "../base/limits.ts";
import { isEmptySuite, type TestCase } from "../base/test-case.ts";
import { stripRoot } from "../files/path-info.ts";
import { toPrintable } from "../process/output.ts";
import { countTests } from "./findings.ts";

const MAX_FAILURES = 3;
const MAX_ASSERTION_LINES = 8;
const MAX_LINE_CHARS = 300;
/** Matches a frame of a stack trace in JavaScript or Java, and the first line of one in Python. */
const STACK_LINE = /^\s+at \S.*[:(]|^Traceback \(most/;
/** Python prints each frame as its place, with its source below that. */
const PYTHON_FRAME = /^ {2}File ".*\n(?: {4}.*\n)*/gm;
/** Node prints an error's properties after its last frame. They repeat what its message says. */
const NODE_ERROR_PROPERTIES = /^ +at .* \{$.*/ms;
/** Matches TAP's `error`, which is a quoted line or an indented block. */
const TAP_ERROR = /^( *)error: (?:\|-?\n((?:\1 .*\n?)+)|(["'`])(.*)\3$)/m;
const TAP_VALUE = /^ *(?:expected|actual): \S.*$/gm;
const PYTEST_ERROR = /^E {3}.*$/gm;

/** Returns undefined if no test ran. Paths in `workspace` become relative. */
export function summariseTests(tests: readonly TestCase[], workspace: string): TestDigest | undefined {
  if (tests.every(isEmptySuite)) return undefined;
  const shorten = (text: string): string => stripRoot(text.replaceAll(`file://${workspace}/`, ""), workspace);
  const failed = tests.filter(({ status }) => status === "failed").slice(0, MAX_FAILURES);
  const failures = failed.map(({ name, message = "" }) => ({
    name: shorten(name).slice(0, MAX_TEST_NAME_CHARS).toWellFormed(),
    assertion: fitLines(extractAssertion(shorten(toPrintable(message)))),
  }));
  return { counts: countTests(tests), failures };
}

function extractAssertion(message: string): string[] {
  const [, , block, , quoted] = TAP_ERROR.exec(message) ?? [];
  if (block) return block.split("\n");
  // A message of one line is often the test's own, which does not give the values.
  if (quoted) return [quoted, ...(message.match(TAP_VALUE) ?? []).map((line) => line.trim())];
  const marked = message.match(PYTEST_ERROR);
  if (marked) return marked.map((line) => line.slice(1));
  const lines = message.replace(NODE_ERROR_PROPERTIES, "").replace(PYTHON_FRAME, "").split("\n");
  return lines.filter((line) => !STACK_LINE.test(line));
}

/** Drops the blank lines and the indentation that all lines share, and cuts what is too long. */
function fitLines(all: readonly string[]): string {
  const filled = all.filter((line) => line.trim());
  const lines = filled.slice(0, MAX_ASSERTION_LINES);
  const indent = Math.min(...lines.map((line) => line.search(/\S/)));
  const shown = lines.map((line) => line.slice(indent, indent + MAX_LINE_CHARS).trimEnd());
  if (filled.length > lines.length) shown.push("…");
  return shown.join("\n").toWellFormed();
}
