// Reads what CTest prints. A failed test's output follows its line.
import type { TestCase } from "../../base/test-case.ts";

const RESULT = /^\s*\d+\/\d+ Test +#\d+: (.+?) \.*\s*(?:\*\*\*)?(Passed|Failed|Skipped|Not Run|Exception|Timeout)(.*)$/;
const AFTER_OUTPUT = /^\s+Start +\d+: |^\d+% tests passed/;

export function readCtest(lines: readonly string[]): TestCase[] | undefined {
  const tests: TestCase[] = [];
  let failed: TestCase | undefined;
  for (const line of lines) {
    const [, name, result, rest = ""] = RESULT.exec(line) ?? [];
    if (name !== undefined) {
      const isSkipped = result === "Skipped" || rest.includes("(Disabled)");
      const test: TestCase = { name, status: result === "Passed" ? "passed" : isSkipped ? "skipped" : "failed" };
      tests.push(test);
      failed = test.status === "failed" ? test : undefined;
    } else if (AFTER_OUTPUT.test(line)) {
      failed = undefined;
    } else if (failed) {
      failed.message = `${failed.message ?? ""}${line}\n`;
    }
  }
  return tests.length > 0 || lines.includes("No tests were found!!!") ? tests : undefined;
}
