// The verification gate: when checks run, and what "verified" takes.
import { expect, test } from "vitest";
import { Scenario, shell, write } from "./scenario.ts";

const FILES = { sum: "wrong", "sum.test": "right" };
const PROGRAMS = { test: (files) => (files.sum === files["sum.test"] ? 0 : 1) };
const project = (programs = {}) => new Scenario({ files: FILES, programs: { ...PROGRAMS, ...programs } });
const FIX = write("sum", "right");

test("a failing check sends the model back, and a pass on the final files verifies the Run", async () => {
  expect(await project().run(["All tests pass.", FIX, "Fixed."], { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1: "All tests pass."
        check test: failed NONZERO_EXIT
      note: The check \`test\` failed, so the work is not done. Fix the cause.
      step 2
        write sum right: completed
      step 3: "Fixed."
        check test: completed
    r1 ends completed, verified
    "
  `);
});

test("a claim over a failing check parks the Run after three tries", async () => {
  expect(await project().run(["All tests pass."], { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1: "All tests pass."
        check test: failed NONZERO_EXIT
      note: The check \`test\` failed, so the work is not done. Fix the cause.
      step 2: "All tests pass."
        check test: failed NONZERO_EXIT
      note: The check \`test\` failed, so the work is not done. Fix the cause.
      step 3: "All tests pass."
        check test: failed NONZERO_EXIT
    r1 ends parked, unverified: \`test\` still fails after 3 tries.
    "
  `);
});

test("a pass that the model ran itself is no evidence", async () => {
  const session = project();
  await session.run([FIX, shell("test"), write("sum", "broken"), "It passed."], { verify: ["test"] });
  expect(session.all("evidenceRecorded").map(({ passed }) => passed)).toEqual([false, false, false]);
  expect(session.ended).toMatchObject({ status: "parked", reason: "unverified", verified: false });
});

test("every check has to pass, on the same files", async () => {
  const session = new Scenario({ programs: { "has a": ({ a }) => (a ? 0 : 1), "has b": ({ b }) => (b ? 0 : 1) } });
  const turns = [write("a", "1"), "Done.", write("b", "1"), "Done."];
  expect(await session.run(turns, { verify: ["has a", "has b"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write a 1: completed
      step 2: "Done."
        check has a: completed
        check has b: failed NONZERO_EXIT
      note: The check \`has b\` failed, so the work is not done. Fix the cause.
      step 3
        write b 1: completed
      step 4: "Done."
        check has a: completed
        check has b: completed
    r1 ends completed, verified
    "
  `);
});

test("a check that changes files makes the checks before it run again", async () => {
  const format = (files) => {
    files.other = "formatted";
    return 0;
  };
  expect(await project({ format }).run([FIX, "Done."], { verify: ["test", "format"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write sum right: completed
      step 2: "Done."
        check test: completed
        check format: completed
        check test: completed
    r1 ends completed, verified
    "
  `);
});

test("a check that passes only because its own files were changed parks the Run for review", async () => {
  const session = project();
  expect(await session.run([write("sum.test", "wrong"), "Done."], { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write sum.test wrong: completed
      step 2: "Done."
        check test: completed
        check test original: failed NONZERO_EXIT
    r1 ends parked, review: \`test\` passes only with changes to its own files: sum.test
    "
  `);
});

test("a change to a check's own files is no obstacle if the check also passes without it", async () => {
  const turns = [[FIX, write("new.test", "more")], "Done."];
  expect(await project().run(turns, { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write sum right: completed
        write new.test more: completed
      step 2: "Done."
        check test: completed
        check test original: completed
    r1 ends completed, verified
    "
  `);
});

test("an inferred check runs only when files have changed", async () => {
  expect(await project().run(["It subtracts."], { inferred: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1: "It subtracts."
    r1 ends completed
    "
  `);
  expect(await project().run([FIX, "Fixed."], { inferred: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write sum right: completed
      step 2: "Fixed."
        check test: completed
    r1 ends completed, verified
    "
  `);
});

test("a check that could not run fails the Run, and is not blamed on the model", async () => {
  const session = project({ test: () => ({ code: "SANDBOX_FAILED", output: "The sandbox did not start." }) });
  expect(await session.run([FIX, "Done."], { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write sum right: completed
      step 2: "Done."
        check test: failed SANDBOX_FAILED
    r1 ends failed: The check could not run: The sandbox did not start.
    "
  `);
});

test("a check that may not run never completes the Run", async () => {
  expect(await project().run(["Done."], { verify: ["test"], mode: "ask", allow: [] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1: "Done."
        check test: denied NOT_GRANTED
    r1 ends parked, denied: verify is not granted.
    "
  `);
});

test("evidence names the files that the check ran on", async () => {
  const session = project();
  await session.run(["Done.", FIX, "Done."], { verify: ["test"] });
  const evidence = session.all("evidenceRecorded").map(({ passed, snapshot }) => [passed, JSON.parse(snapshot).sum]);
  expect(evidence).toEqual([
    [false, "wrong"],
    [true, "right"],
  ]);
});

test("a pass is not trusted while it is unknown whether the check's own files changed", async () => {
  const session = project();
  session.diffProblem = "The store cannot be read.";
  expect(await session.run([FIX, "Done."], { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1
        write sum right: completed
      step 2: "Done."
        check test: completed
    r1 ends parked, review: The check passes, but Qi no longer knows all that the Session changed, and so cannot tell whether the check's own files were.
    "
  `);
});

test("steering that arrives while a check runs is not lost to a pass", async () => {
  const steer = () => {
    if (session.all("runSteered").length === 0) session.submit({ kind: "steer", text: "also the docs" });
    return 0;
  };
  const session = project({ steer });
  expect(await session.run(["Done.", "Docs too."], { verify: ["steer"] })).toMatchInlineSnapshot(`
    "
    r1 starts
      step 1: "Done."
        check steer: completed
      note: also the docs
      step 2: "Docs too."
        check steer: completed
    r1 ends completed, verified
    "
  `);
});
