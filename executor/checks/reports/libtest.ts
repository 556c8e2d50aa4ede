// Reads what Rust's test harness prints under `cargo test`, and what nextest prints.
import type { TestCase } from "../../base/test-case.ts";

const START = /^running (\d+) tests?$/;
const TEST = /(?:^|\b)test (\S.*?) \.\.\. ?(.*)$/;
const END = /^test result: (ok|FAILED)\./;
const FAILURE_HEADING = /^---- (.+) stdout ----$/;
const NEXTEST = /^\s+(PASS|LEAK|FAIL|TIMEOUT|SIG\w+) \[ *[\d.]+s\] (?:\(.*?\) )?(\S+) (\S+)$/;

export function readLibtest(lines: readonly string[]): TestCase[] | undefined {
  const starts = lines.flatMap((line, index) => (START.test(line) ? index : []));
  if (starts.length === 0 || lines.some((line) => NEXTEST.test(line))) return readNextest(lines);
  const programs = starts.map((start, index) => readProgram(lines.slice(start, starts[index + 1])));
  return programs.includes(undefined) ? undefined : programs.flatMap((tests) => tests ?? []);
}

/** Reads the lines of one test program. Returns undefined if it printed only dots, as it does with --quiet. */
function readProgram(lines: readonly string[]): TestCase[] | undefined {
  const end = lines.findIndex((line) => END.test(line));
  const messages = readFailures(end < 0 ? lines : lines.slice(0, end));
  const tests = lines.flatMap((line): TestCase | [] => {
    const [, printedName, result = ""] = TEST.exec(line) ?? [];
    if (printedName === undefined) return [];
    const name = normalizeName(printedName);
    if (result.startsWith("ignored")) return { name, status: "skipped", message: result };
    const message = messages.get(printedName.replace(/ - should panic.*/, ""));
    // A test's own output can stand between its name and its result. If the program reached its summary, only the tests
    // that it lists there have failed.
    const hasPassed = end < 0 ? result === "ok" : result !== "FAILED" && message === undefined;
    return hasPassed ? { name, status: "passed" } : { name, status: "failed", message };
  });
  const isQuiet = tests.length === 0 && end >= 0 && lines[0] !== "running 0 tests";
  return isQuiet ? undefined : tests;
}

/** Returns what each failed test printed. */
function readFailures(lines: readonly string[]): Map<string, string> {
  const messages = new Map<string, string>();
  let current: string | undefined;
  for (const line of lines) {
    const [, name] = FAILURE_HEADING.exec(line) ?? [];
    if (name !== undefined || line === "failures:") current = name;
    if (current !== undefined && !line.startsWith("note: run with `RUST_BACKTRACE"))
      messages.set(current, name === undefined ? `${messages.get(current)}${line}\n` : "");
  }
  const list = lines.lastIndexOf("failures:");
  for (const line of list < 0 ? [] : lines.slice(list + 1))
    if (line.startsWith("    ") && !messages.has(line.trim())) messages.set(line.trim(), "");
  return messages;
}

/** A doctest's name has its line, which any edit above it changes. */
function normalizeName(name: string): string {
  return name.replace(/ ?-? ?\(line \d+\)/, "").replace(/ - (should panic|compile).*/, "");
}

/** nextest prints each failure twice. */
function readNextest(lines: readonly string[]): TestCase[] | undefined {
  const tests = new Map<string, TestCase>();
  for (const line of lines) {
    const [, result, program, name = ""] = NEXTEST.exec(line) ?? [];
    const status = result === "PASS" || result === "LEAK" ? "passed" : "failed";
    if (result) tests.set(`${program} ${name}`, { name, status });
  }
  return tests.size > 0 ? [...tests.values()] : undefined;
}
