// The readers of runners' reports. tests/projects/runners tries them against the runners themselves.
import { expect, test } from "vitest";
import { readCtest } from "../../../executor/checks/reports/ctest.ts";
import { readGo } from "../../../executor/checks/reports/go.ts";
import { readJsonReport } from "../../../executor/checks/reports/json.ts";
import { readLibtest } from "../../../executor/checks/reports/libtest.ts";
import { readSpec, readTap } from "../../../executor/checks/reports/tap.ts";
import { parseJunit } from "../../../executor/syntax/junit.ts";

const summarize = (tests) => tests?.map(({ name, status, isSuite }) => `${status} ${name}${isSuite ? " (suite)" : ""}`);
const READERS = [readTap, readSpec, readGo, readLibtest, readCtest];

const TAP = String.raw`TAP version 13
    ok 1 - first \# one
    not ok 2 - second
      ---
      error: 'ok 9 - only a message'
      ...
    ok 3 - third # SKIP later
    1..3
not ok 1 - group
not ok 2 - broken.test.js
1..2`;
const SPEC = `▶ group
  ✔ first (1.5ms)
  ✖ second (2ms)
  ﹣ third (0.1ms) # later
✖ group (4ms)
ℹ tests 3
✖ failing tests:
✖ second (2ms)
  1 !== 2`;
const GO = `=== RUN   TestA
=== RUN   TestA/one
    a_test.go:9: got 1
--- FAIL: TestA (0.00s)
    --- FAIL: TestA/one (0.00s)
=== RUN   TestB
--- SKIP: TestB (0.00s)
FAIL
FAIL\texample/a\t0.1s
FAIL\texample/b [build failed]
?   \texample/c\t[no test files]`;
const LIBTEST = `running 3 tests
test a::one ... ok
test a::two ... FAILED
test a::three ... ignored, slow
failures:
---- a::two stdout ----
left: 1
failures:
    a::two
test result: FAILED. 1 passed; 1 failed; 1 ignored
running 1 test
test src/lib.rs - sum (line 3) ... ok
test result: ok. 1 passed`;
const CTEST = `1/3 Test #1: one ......   Passed    0.00 sec
2/3 Test #2: two ......***Failed    0.00 sec
wanted 3
    Start 3: three
3/3 Test #3: three ....***Not Run (Disabled)   0.00 sec`;

test.each([
  [
    "TAP",
    TAP,
    ["passed group > first # one", "failed group > second", "skipped group > third", "failed broken.test.js (suite)"],
    "only a message",
  ],
  ["spec", SPEC, ["passed group > first", "failed group > second", "skipped group > third"], "1 !== 2"],
  [
    "go test",
    GO,
    ["failed TestA", "failed TestA/one", "skipped TestB", "failed example/b (suite)", "passed example/c (suite)"],
    "got 1",
  ],
  ["libtest", LIBTEST, ["passed a::one", "failed a::two", "skipped a::three", "passed src/lib.rs - sum"], "left: 1"],
  ["CTest", CTEST, ["passed one", "failed two", "skipped three"], "wanted 3"],
])("exactly one reader takes the output of %s, and finds the failing assertion", (_, output, expected, assertion) => {
  const found = READERS.map((read) => read(output.split("\n"))).filter(Boolean);
  expect(found.map(summarize)).toEqual([expected]);
  expect(found[0].findLast(({ status, isSuite }) => status === "failed" && !isSuite).message).toContain(assertion);
});

test("ordinary output is no runner's", () => {
  const lines = ["ok", "not ok at all", "running 2 jobs", "PASS", "✔ built (3ms)", "ok  \texample/a\t0.1s"];
  expect(READERS.map((read) => read(lines))).toEqual(READERS.map(() => undefined));
});

test("a JUnit report gives each case, at any depth, or says what is wrong with it", () => {
  const cases = `<testcase classname="A" name="x"/><testcase name="y"><error message="no &amp; no"/></testcase>
    <testsuite><testcase name="z"><skipped/></testcase></testsuite>`;
  const tests = parseJunit(`<?xml version="1.0"?>\r\n<testsuites><testsuite>${cases}</testsuite></testsuites>`);
  expect([summarize(tests), tests[1].message]).toEqual([["passed A.x", "failed y", "skipped z"], "no & no"]);
  for (const text of ["", "<html/>", "<testsuite><testcase>", "<testsuite>".repeat(100_000)])
    expect(parseJunit(text)).toBeTypeOf("string");
});

test("in Jest's JSON, a file that fails with no test is a suite, and other JSON is refused", () => {
  const assertionResults = [{ ancestorTitles: ["A"], title: "x", status: "pending" }];
  const testResults = [{ assertionResults }, { name: "b.test.js", status: "failed" }];
  const tests = readJsonReport(JSON.stringify({ testResults }));
  expect(summarize(tests)).toEqual(["skipped A > x", "failed b.test.js (suite)"]);
  expect(() => readJsonReport("[]")).toThrow("not valid");
});

test("nextest's tests of one name in two crates count as two, and a failure that is printed twice as one", () => {
  const lines = ["PASS [ 0.01s] a tests::works", "FAIL [ 0.01s] b tests::works", "FAIL [ 0.01s] b tests::works"];
  expect(readLibtest(lines.map((line) => `    ${line}`))).toEqual([
    { name: "tests::works", status: "passed" },
    { name: "tests::works", status: "failed" },
  ]);
});
