// Reads what `go test` prints with -v, or with -json.
import type { TestCase } from "../../base/test-case.ts";

const RESULT = /--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$/;
const RUNNING = /=== (?:RUN|CONT|NAME) +(\S*)$/;
const PACKAGE_END = /^(ok {2}|FAIL|\? {3})\t(\S+)/;
const WITHOUT_TESTS = /\[(no test files|no tests to run|build failed|setup failed)\]$/;
const NOT_BUILT = /\[(build|setup) failed\]$/;
const STATUSES = { PASS: "passed", FAIL: "failed", SKIP: "skipped" } as const;

export function readGo(printed: readonly string[]): TestCase[] | undefined {
  const lines = withoutJson(printed);
  const ends = lines.filter((line) => PACKAGE_END.test(line));
  const isVerbose = lines.some((line) => RUNNING.test(line));
  if (ends.length === 0 || !(isVerbose || ends.every((line) => WITHOUT_TESTS.test(line)))) return undefined;
  const packages: TestCase[][] = [];
  let tests: TestCase[] = [];
  let outputs = new Map<string, string[]>();
  let output: string[] = [];
  for (const line of lines) {
    const [, running] = RUNNING.exec(line) ?? [];
    const [, result, name = ""] = RESULT.exec(line) ?? [];
    const [, ending, packageName = ""] = PACKAGE_END.exec(line) ?? [];
    if (running !== undefined || result) {
      // A panic is printed after its test's result.
      output = outputs.get(running ?? name) ?? [];
      outputs.set(running ?? name, output);
      if (result) tests.push({ name, status: STATUSES[result as keyof typeof STATUSES] });
    } else if (ending) {
      packages.push(
        describeUntested(packageName, line) ?? closePackage(packageName, ending === "FAIL", tests, outputs),
      );
      tests = [];
      outputs = new Map();
      output = [];
    } else if (!/^(PASS|FAIL|=== PAUSE.*)$/.test(line)) {
      output.push(line);
    }
  }
  return packages.flat();
}

/**
 * Describes a package that did not build or has no tests. One with no tests is listed so that a package that builds
 * again can be told from one that the command left out.
 */
function describeUntested(name: string, lastLine: string): TestCase[] | undefined {
  if (NOT_BUILT.test(lastLine)) return [{ name, status: "failed", isSuite: true, prefixOfUnloaded: "" }];
  return lastLine.endsWith("[no test files]") ? [{ name, status: "passed", isSuite: true }] : undefined;
}

/** In a package that passed, a failure is only something that a test printed. */
function closePackage(name: string, hasFailed: boolean, tests: TestCase[], outputs: Map<string, string[]>): TestCase[] {
  if (hasFailed && !tests.some(({ status }) => status === "failed"))
    return [...tests, { name, status: "failed", isSuite: true }];
  const parents = new Set(
    tests.flatMap((test) => (test.status === "failed" ? test.name.replace(/\/?[^/]*$/, "") : [])),
  );
  return tests
    .filter(({ status }) => hasFailed || status !== "failed")
    .map((test) => {
      const message = outputs.get(test.name)?.join("\n") || (parents.has(test.name) ? "A subtest failed." : "");
      return test.status === "passed" ? test : { ...test, message };
    });
}

/** Turns the events of -json back into text, with each package's lines together. */
function withoutJson(lines: readonly string[]): readonly string[] {
  const byPackage = new Map<string, string>();
  for (const line of lines.filter((each) => /^\{"(Time|Action)":.*"Output":.*\}$/.test(each))) {
    try {
      const { Package: name, Output: text } = JSON.parse(line);
      byPackage.set(name, `${byPackage.get(name) ?? ""}${text}`);
    } catch {
      // Another program has printed into this line.
    }
  }
  return byPackage.size > 0 ? [...byPackage.values()].flatMap((text) => text.split("\n")) : lines;
}
