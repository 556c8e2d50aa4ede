// What a person is shown of a run of tests.
import { expect, test } from "vitest";
import { ShellTestReader } from "../../../executor/checks/shell-tests.ts";
import { summariseTests } from "../../../executor/checks/test-summary.ts";

const assertionOf = (...lines: string[]) =>
  summariseTests([{ name: "t", status: "failed", message: lines.join("\n") }], "/w")?.failures[0].assertion.split("\n");

test.each([
  [
    "TAP's block",
    [
      "  location: '/w/a.js:2:1'",
      "  error: |-",
      "    Expected equal:",
      "    ",
      "    4 !== 12",
      "  expected: 12",
      "  stack: |-",
      "    f (/w/a.js:2:9)",
    ],
    ["Expected equal:", "4 !== 12"],
  ],
  [
    "TAP's line",
    ["  error: 'the total is wrong'", "  expected: 12", "  actual: 4", "  stack: |-", "    f (/w/a.js:2:9)"],
    ["the total is wrong", "expected: 12", "actual: 4"],
  ],
  [
    "Node's spec",
    [
      "  AssertionError: 5 == 8",
      "      at f (/w/a.js:2:42)",
      "      at Test.run (node:test:5:7) {",
      "    actual: 5,",
      "  }",
    ],
    ["AssertionError: 5 == 8"],
  ],
  [
    "Jest",
    ["Error: expect(received).toBe(expected)", "", "Expected: 12", "Received: 4", "    at Object.toBe (/w/a.js:3:1)"],
    ["Error: expect(received).toBe(expected)", "Expected: 12", "Received: 4"],
  ],
  [
    "pytest",
    [
      "def test_total():",
      ">       assert total() == 12",
      "E       assert 4 == 12",
      "E        +  where 4 = total()",
      "",
      "a.py:3: AssertionError",
    ],
    ["assert 4 == 12", " +  where 4 = total()"],
  ],
  [
    "unittest",
    [
      "Traceback (most recent call last):",
      '  File "/w/a.py", line 5, in test',
      "    self.assertEqual(4, 12)",
      "AssertionError: 4 != 12",
    ],
    ["AssertionError: 4 != 12"],
  ],
  ["Go", ["    /w/a_test.go:9: got 4, want 12"], ["a_test.go:9: got 4, want 12"]],
  ["a long one", [..."123456789"], [..."12345678…"]],
  ["a runner that gives none", [], [""]],
])("the assertion is taken from the message of %s", (_, message, assertion) => {
  expect(assertionOf(...message)).toEqual(assertion);
});

test("all tests are counted, and the first three that failed are named", () => {
  const failed = [..."abcd"].map((name) => ({ name, status: "failed" }));
  const digest = summariseTests([{ name: "p", status: "passed" }, ...failed], "/w");
  expect(digest?.counts).toEqual({ passed: 1, failed: 4, skipped: 0 });
  expect(digest?.failures.map(({ name }) => name)).toEqual(["a", "b", "c"]);
});

test.each([
  ["npm test", "ok 1 - a\n1..1\n", 1],
  ["npm test 2>&1 | tee log || true", "ok 1 - a\n1..1\n", 1],
  ["npm test | tail -2", "ok 9 - a\n1..9\n", undefined],
  ["echo ok", "ok\n", undefined],
  ["npm test", `${"noise\n".repeat(200_000)}ok 1 - a\n1..1\n`, undefined],
])("a command's tests are counted only if its output is whole: %s", async (command, output, passed) => {
  const reader = new ShellTestReader(command);
  reader.addOutput(Buffer.from(output));
  const digest = await reader.finish({ scope: { origin: "/w" }, secrets: { maskData: async (data) => data } });
  expect(digest?.counts?.passed).toBe(passed);
});
