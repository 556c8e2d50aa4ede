// Compares the runs of one check, test by test. Names need not be unique, so tests are counted by name.
import type { CheckRunFiles, Findings, TestCounts, TestNames } from "../../proto/gen/qi/v1/checks.ts";
import { MAX_LISTED_TESTS } from "../base/limits.ts";
import { isEmptySuite, type TestCase } from "../base/test-case.ts";
import type { TestReport } from "./reports/report.ts";

export type Reports = { [Files in CheckRunFiles]?: TestReport };

/** Matches what may differ from run to run in a generated name, such as a port, a time or an address. */
const VARYING = /[0-9a-f-]*\d[0-9a-f-]*/gi;
const NONE: TestCounts = { passed: 0, failed: 0, skipped: 0 };

class Tally {
  readonly tests: readonly TestCase[];
  readonly #byName = new Map<string, TestCounts>();

  constructor(report: TestReport | undefined) {
    this.tests = report?.tests ?? [];
    for (const { name, status } of this.tests) {
      const counts = this.of(name);
      this.#byName.set(name, { ...counts, [status]: counts[status] + 1 });
    }
  }

  of(name: string): TestCounts {
    return this.#byName.get(name) ?? NONE;
  }

  ran(name: string): number {
    return this.of(name).passed + this.of(name).failed;
  }

  namesWith(status: TestCase["status"]): string[] {
    return [...this.#byName].flatMap(([name, counts]) => (counts[status] > 0 ? name : []));
  }
}

export function countTests(tests: readonly TestCase[]): TestCounts {
  const counted = tests.filter((test) => !isEmptySuite(test));
  const count = (wanted: TestCase["status"]): number => counted.filter(({ status }) => status === wanted).length;
  return { passed: count("passed"), failed: count("failed"), skipped: count("skipped") };
}

/** `Findings` in checks.proto says what each list holds. */
export function compareRuns({ final, baseline, original, proof }: Reports): Findings {
  const now = new Tally(final);
  const before = new Tally(baseline);
  const withoutOwnChanges = new Tally(original);
  const failing = now.namesWith("failed");
  const passing = now.namesWith("passed");
  const failsNoMoreThanBefore = (name: string, tally: Tally): boolean =>
    tally.of(name).failed <= before.of(name).failed;
  const mostFailures = (name: string): number => Math.max(now.of(name).failed, withoutOwnChanges.of(name).failed);
  const fixed = passing.filter((name) => mostFailures(name) < before.of(name).failed);
  const compared = original ?? final;
  const after = original ? withoutOwnChanges : now;
  const isComparable = compared !== undefined && !compared.problem;
  return {
    failing: listed(failing),
    fixed: listed(fixed),
    broken: listed(failing.filter((name) => !failsNoMoreThanBefore(name, now) && before.of(name).passed > 0)),
    alreadyFailing: listed(failing.filter((name) => failsNoMoreThanBefore(name, now))),
    proving: listed(findProving(passing, now, before, proof ?? baseline)),
    disagreeing: listed(
      withoutOwnChanges
        .namesWith("failed")
        .filter((name) => !(failsNoMoreThanBefore(name, withoutOwnChanges) && now.of(name).failed > 0)),
    ),
    missing: listed(isComparable ? [...findMissing(before, after), ...findStillUnloaded(before, after)] : []),
    removed: listed(original && final && !final.problem ? findMissing(before, now) : []),
  };
}

/**
 * Returns the tests that prove the change: they pass now, and fail without it. `onOldCode` is a run on the user's
 * product code. If it failed with no test failing, its tests did not build or load, and then each that is new counts as
 * failing there.
 */
function findProving(passing: string[], now: Tally, before: Tally, onOldCode: TestReport | undefined): string[] {
  if (!onOldCode || onOldCode.problem) return [];
  const old = new Tally(onOldCode);
  const hasFailedTest = old.tests.some(({ status, isSuite }) => status === "failed" && !isSuite);
  const didNotLoad = !onOldCode.passed && !hasFailedTest && !onOldCode.isBlocked;
  const isNew = (name: string): boolean => old.of(name) === NONE && before.of(name).passed === 0;
  return passing.filter((name) => now.of(name).failed < old.of(name).failed || (didNotLoad && isNew(name)));
}

/** A test whose generated name has only changed its numbers is not missing. */
function findMissing(before: Tally, after: Tally): string[] {
  const newByShape = new Map<string, number>();
  for (const name of after.namesWith("passed")) {
    const shape = name.replace(VARYING, "#");
    newByShape.set(shape, (newByShape.get(shape) ?? 0) + Math.max(after.ran(name) - before.ran(name), 0));
  }
  const ran = new Set(
    before.tests.flatMap(({ name, status, isSuite }) => (status === "skipped" || isSuite ? [] : name)),
  );
  return [...ran].filter((name) => {
    const lacking = before.ran(name) - after.ran(name);
    if (lacking <= 0) return false;
    if (after.of(name).skipped > 0) return true;
    const shape = name.replace(VARYING, "#");
    const renamed = newByShape.get(shape) ?? 0;
    newByShape.set(shape, Math.max(renamed - lacking, 0));
    return renamed < lacking;
  });
}

/** Returns the suites that could not be loaded before, and that now neither fail nor have a test that runs. */
function findStillUnloaded(before: Tally, after: Tally): string[] {
  const added = after.tests.filter(({ name, isSuite }) => !isSuite && after.ran(name) > before.ran(name));
  return before.tests.flatMap(({ name, status, isSuite, prefixOfUnloaded: prefix }) => {
    if (isSuite && status === "failed" && after.of(name).skipped > 0) return name;
    const hasRun = prefix === undefined || after.ran(name) > 0 || added.some((test) => test.name.startsWith(prefix));
    return hasRun ? [] : name;
  });
}

function listed(names: string[]): TestNames {
  return { names: names.slice(0, MAX_LISTED_TESTS), count: names.length };
}
