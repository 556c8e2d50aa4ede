import { expect, test } from "vitest";
import { compareRuns } from "../../../executor/checks/findings.ts";

const STATUSES = { "+": "passed", "-": "failed", "?": "skipped", "!": "failed" };

/** A word is a test that passed (+), failed (-) or was skipped (?), or a file that did not load (!). */
function report(words: string) {
  const tests = (words.match(/\S+/g) ?? []).map((word) => ({
    name: word.slice(1),
    status: STATUSES[word[0]],
    isSuite: word[0] === "!",
    prefixOfUnloaded: word[0] === "!" ? word.slice(1) : undefined,
  }));
  return { tests, passed: tests.every(({ status }) => status !== "failed"), foundNoTests: false, problem: "" };
}

test.each([
  ["a fix", { baseline: "-a +b", final: "+a +b" }, { fixed: "a", proving: "a" }],
  ["a break", { baseline: "-a +b", final: "-a -b -c" }, { failing: "a b c", broken: "b", alreadyFailing: "a" }],
  ["a skip and a deletion", { baseline: "-a +b +c ?d", final: "?a +c" }, { missing: "a b" }],
  ["one of two tests of one name", { baseline: "+a -a", final: "+a" }, { fixed: "a", proving: "a", missing: "a" }],
  ["a name with a port in it", { baseline: "+port:3001", final: "+port:4123" }, {}],
  ["a skipped case beside a new one", { baseline: "+case1", final: "?case1 +case2" }, { missing: "case1" }],
  ["a skip beside a renumbered case", { baseline: "+case1 +case2", final: "?case1 +case3" }, { missing: "case1" }],
  ["a renamed test", { baseline: "+old", final: "+new", original: "+old", proof: "+new" }, { removed: "old" }],
  [
    "a changed expectation",
    { baseline: "+a", final: "+a", original: "-a", proof: "-a" },
    { disagreeing: "a", proving: "a" },
  ],
  ["new tests that do not build on the old code", { baseline: "+a", final: "+a +b", proof: "!file" }, { proving: "b" }],
  ["a file that did not load before", { baseline: "!file", final: "+file.a" }, { proving: "file.a" }],
  ["a file that did not load, and is skipped", { baseline: "!file +b", final: "?file +b" }, { missing: "file" }],
])("%s", (_, runs, expected) => {
  const findings = compareRuns(
    Object.fromEntries(Object.entries(runs).map(([files, words]) => [files, report(words)])),
  );
  const named = Object.entries(findings).flatMap(([list, { names }]) =>
    names.length ? [[list, names.join(" ")]] : [],
  );
  expect(Object.fromEntries(named)).toEqual(expected);
});
