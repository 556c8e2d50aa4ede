// Writes a failed check's result for the model: the failing tests with their assertions, in place of the runner's output.
import type { TestCase } from "../base/test-case.ts";
import { toPrintable } from "../process/output.ts";

const MAX_DESCRIBED_TESTS = 10;
const MAX_NAMED_TESTS = 50;
const MAX_MESSAGE_CHARS = 1400;
/** Matches the frames of a stack trace that lie in a runner, a dependency or the language's own library. */
const FOREIGN_FRAME =
  /^\s*at .*(node_modules\/|\(?node:|<anonymous>\)?$|\b(org\.junit|junit|java\.base|jdk|org\.gradle)[./])/;

/** Returns undefined unless the report explains each failure, since the output then has more to say. */
export function describeFailures(tests: readonly TestCase[]): string | undefined {
  const failed = tests.filter(({ status }) => status === "failed");
  const described = failed.slice(0, MAX_DESCRIBED_TESTS);
  if (failed.length === 0 || described.some(({ message }) => !message?.trim())) return undefined;
  const others = failed.slice(MAX_DESCRIBED_TESTS, MAX_NAMED_TESTS).map(({ name }) => `FAILED ${name}`);
  if (failed.length > MAX_NAMED_TESTS) others.push(`[and ${failed.length - MAX_NAMED_TESTS} more]`);
  const ran = tests.filter(({ status }) => status !== "skipped").length;
  const blocks = described.map(({ name, message = "" }) => `FAILED ${name}\n${shorten(message)}`);
  return [`${failed.length} of ${ran} tests failed.`, ...blocks, others.join("\n")].filter(Boolean).join("\n\n");
}

/** Some runners put the assertion first and others last, so both ends are kept. */
function shorten(message: string): string {
  const lines = toPrintable(message).split("\n");
  const text = lines.filter((line) => line.trim() && !FOREIGN_FRAME.test(line)).join("\n");
  if (text.length <= MAX_MESSAGE_CHARS) return text;
  return `${text.slice(0, MAX_MESSAGE_CHARS / 2)}\n[…]\n${text.slice(-MAX_MESSAGE_CHARS / 2)}`.toWellFormed();
}
