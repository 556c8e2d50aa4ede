// What one run of a check has shown of its tests.
import type { TestCase } from "../../base/test-case.ts";

export interface TestReport {
  /** The command exited with 0, and no test failed. */
  passed: boolean;
  /** It is absent for an unknown runner, and for a report that could not be read. */
  tests?: TestCase[];
  /** The runner said that there are no tests. */
  foundNoTests: boolean;
  /** The runner said that it gave up at a failure. */
  stoppedEarly?: boolean;
  /** Why a report could not be read. */
  problem: string;
  /** The check lacked a grant or a program, so its failure says nothing of the code. */
  isBlocked?: boolean;
}

/** Reads the tests from a command's output. Returns undefined if that runner did not run, or did not name its tests. */
export type OutputReader = (lines: readonly string[]) => TestCase[] | undefined;

/** A report is too large, or is not valid. */
export class UnreadableReport extends Error {}
