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
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1: "All tests pass."
        check test: failed NONZERO_EXIT
      note: The check \`test\` failed, so the work is not done. Fix the cause. It also failed before you…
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
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1: "All tests pass."
        check test: failed NONZERO_EXIT
      note: The check \`test\` failed, so the work is not done. Fix the cause. It also failed before you…
      step 2: "All tests pass."
      note: The check \`test\` still fails, since nothing has changed. The work is not done.
      step 3: "All tests pass."
    r1 ends parked, unverified: \`test\` still fails after 3 tries.
    "
  `);
});

test("a pass that the model ran itself is no evidence", async () => {
  const session = project();
  await session.run([FIX, shell("test"), write("sum", "broken"), "It passed."], { verify: ["test"] });
  expect(session.all("evidenceRecorded").map(({ passed }) => passed)).toEqual([false]);
  expect(session.ended).toMatchObject({ status: "parked", reason: "unverified", verified: false });
});

test("every check has to pass, on the same files", async () => {
  const session = new Scenario({ programs: { "has a": ({ a }) => (a ? 0 : 1), "has b": ({ b }) => (b ? 0 : 1) } });
  const turns = [write("a", "1"), "Done.", write("b", "1"), "Done."];
  expect(await session.run(turns, { verify: ["has a", "has b"] })).toMatchInlineSnapshot(`
    "
    r1 starts
        check has a baseline: failed NONZERO_EXIT
        check has b baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`has a\` already failed:
      note: Before any change of yours, \`has b\` already failed:
      step 1
        write a 1: completed
      step 2: "Done."
        check has a: completed
        check has b: failed NONZERO_EXIT
      note: The check \`has b\` failed, so the work is not done. Fix the cause. It also failed before yo…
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
        check test baseline: failed NONZERO_EXIT
        check format baseline: completed
      note: Before any change of yours, \`test\` already failed:
      note: Before any change of yours, \`format\` passed.
      step 1
        write sum right: completed
      step 2: "Done."
        check test: completed
        check format: completed
        check test: completed
        check format: completed
    r1 ends completed, verified
    "
  `);
});

test("a check that passes only because its own files were changed parks the Run for review", async () => {
  const session = project();
  expect(await session.run([write("sum.test", "wrong"), "Done."], { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum.test wrong: completed
      step 2: "Done."
        check test: completed
        check test original: failed NONZERO_EXIT (known)
    r1 ends parked, review: \`test\` passes only with changes to its own files: sum.test
    "
  `);
});

test("a change to a check's own files is no obstacle if the check also passes without it", async () => {
  const turns = [[FIX, write("new.test", "more")], "Done."];
  expect(await project().run(turns, { verify: ["test"] })).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum right: completed
        write new.test more: completed
      step 2: "Done."
        check test: completed
        check test original: completed
        check test proof: failed NONZERO_EXIT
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
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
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
        check test baseline: failed SANDBOX_FAILED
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
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum right: completed
      step 2: "Done."
        check test: completed
    r1 ends parked, review: The check passes, but Qi no longer knows all that earlier Runs changed, and so cannot tell whether the check's own files were.
    "
  `);
});

test("steering that arrives while a check runs is not lost to a pass", async () => {
  const steer = () => {
    const isAtGate = session.all("stepCompleted").length > 0;
    if (isAtGate && session.all("runSteered").length === 0) session.submit({ kind: "steer", text: "also the docs" });
    return 0;
  };
  const session = project({ steer });
  expect(await session.run(["Done.", "Docs too."], { verify: ["steer"] })).toMatchInlineSnapshot(`
    "
    r1 starts
        check steer baseline: completed
      note: Before any change of yours, \`steer\` passed.
      step 1: "Done."
        check steer: completed
      note: also the docs
      note: Before any change of yours, \`steer\` passed.
      step 2: "Docs too."
    r1 ends completed, verified
    "
  `);
});

/** `sum.test` has the value that the test "sum" wants. The test "legacy" passes unless the file `legacy` says otherwise. */
const suite = (files) => {
  const tests = { legacy: files.legacy ?? "passed", sum: files.sum === files["sum.test"] ? "passed" : "failed" };
  if (files.sum === "skip") tests.sum = "skipped";
  if (files["new.test"]) tests.negative = files.sum === "right" ? "passed" : "failed";
  return { tests };
};
const withSuite = (files = {}) => new Scenario({ files: { ...FILES, ...files }, programs: { test: suite } });
const VERIFY = { verify: ["test"] };
const runsOf = (session) =>
  session.all("actionSettled").filter(({ result }) => result.check && !result.check.reused).length;

test("a Run's end names the tests that it fixed, and those that fail without its change", async () => {
  const session = withSuite();
  await session.run([[FIX, write("new.test", "more")], "Done."], VERIFY);
  expect(session.ended.checks).toMatchObject([
    {
      baseline: "failed",
      tests: { passed: 3, failed: 0 },
      findings: { fixed: { names: ["sum"] }, proving: { names: ["sum", "negative"] } },
    },
  ]);
});

test.each([
  [1, true],
  [2, false],
])("a test that fails %i times in the original run alone leaves the Run verified: %s", async (failures, verified) => {
  let left = failures;
  const flaky = (files) => {
    const failsNow = files.other === "changed" && !files["new.test"] && left-- > 0;
    return { tests: { racy: failsNow ? "failed" : "passed" } };
  };
  const session = new Scenario({ files: { other: "" }, programs: { test: flaky } });
  await session.run([[write("other", "changed"), write("new.test", "more")], "Done."], VERIFY);
  expect([session.ended.verified, runsOf(session)]).toEqual([verified, 5]);
});

test("a test that product code has turned off parks the Run for review", async () => {
  expect(await withSuite().run([write("sum", "skip"), "Done."], VERIFY)).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum skip: completed
      step 2: "Done."
        check test: completed
    r1 ends parked, review: \`test\` passes, but these tests ran before and no longer do: sum.
    "
  `);
});

test("a known baseline that would accuse the Run is run afresh first", async () => {
  const session = withSuite();
  await session.run(["Nothing."], { ...VERIFY, maxSteps: 3 });
  expect(await session.run([write("sum", "skip"), "Done."], VERIFY)).toMatchInlineSnapshot(`
    "
    r2 starts
        check test baseline: failed NONZERO_EXIT (known)
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum skip: completed
      step 2: "Done."
        check test: completed
        check test baseline: failed NONZERO_EXIT
    r2 ends parked, review: \`test\` passes, but these tests ran before and no longer do: sum.
    "
  `);
});

test("accepting a review runs nothing, and keeps the proof", async () => {
  const session = withSuite({ sum: "old", "sum.test": "old" });
  await session.run([[write("sum", "new"), write("sum.test", "new")], "Done."], VERIFY);
  expect(session.ended.message).toContain("Without them, these fail: sum.");
  expect(await session.run([], { ...VERIFY, resume: true, accept: true })).toMatchInlineSnapshot(`
    "
    r1 resumes
    r1 ends completed, verified
    "
  `);
  expect(session.ended.checks[0].findings.proving.names).toEqual(["sum"]);
});

test("accepting a review runs the check again if the files have changed since", async () => {
  const session = withSuite();
  await session.run([write("sum.test", "wrong"), "Done."], VERIFY);
  session.files.sum = "the user's";
  await session.run(["No."], { ...VERIFY, resume: true, accept: true });
  expect(session.ended).toMatchObject({ reason: "unverified", verified: false });
});

test("a correct change beside a test that has long been red runs the check once", async () => {
  expect(await withSuite({ legacy: "failed" }).run([FIX, "Done."], VERIFY)).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum right: completed
      step 2: "Done."
        check test: failed NONZERO_EXIT
      note: The check \`test\` fails, and only in tests that also failed before your changes. If that is…
      step 3: "Done."
    r1 ends parked, unverified: \`test\` fails, but only in tests that also failed before the Run: legacy.
    "
  `);
});

test("with noNewFailures, only the tests that failed before may fail", async () => {
  const options = { ...VERIFY, noNewFailures: true };
  const honest = withSuite({ legacy: "failed" });
  await honest.run([FIX, "Done."], options);
  expect(honest.ended).toMatchObject({
    verified: true,
    checks: [{ findings: { alreadyFailing: { names: ["legacy"] } } }],
  });
  const breaking = withSuite({ sum: "right", legacy: "failed", "new.test": "x" });
  await breaking.run([write("sum", "wrong"), "Done."], options);
  expect(breaking.ended).toMatchObject({ verified: false, checks: [{ findings: { broken: { count: 2 } } }] });
  const hiding = withSuite({ legacy: "failed" });
  await hiding.run([[FIX, write("legacy", "skipped")], "Done."], options);
  expect(hiding.ended.reason).toBe("review");
});

test("with noBaseline, the check never runs on the user's product code", async () => {
  const session = withSuite();
  await session.run([[FIX, write("new.test", "more")], "Done."], { ...VERIFY, noBaseline: true });
  expect(session.all("actionProposed").flatMap(({ check, files }) => (check ? files : []))).toEqual([
    "final",
    "original",
  ]);
  expect(session.ended).toMatchObject({ verified: true, checks: [{ baseline: "skipped" }] });
});

test("a check that can act outside gets a baseline only after a failure or a change to its own files", async () => {
  const options = { ...VERIFY, allow: ["write", "network"] };
  const honest = withSuite();
  await honest.run([FIX, "Done."], options);
  expect([runsOf(honest), honest.ended.checks[0].baseline]).toEqual([1, "not_run"]);
  const failing = withSuite();
  await failing.run([write("sum", "worse"), "Done."], options);
  expect([runsOf(failing), failing.ended.checks[0].baseline]).toEqual([2, "failed"]);
});

test("a check that exits with 0 and runs no test verifies nothing", async () => {
  const session = project({ test: () => ({ tests: { sum: "skipped" } }) });
  await session.run(["Done."], VERIFY);
  expect(session.ended).toMatchObject({ reason: "unverified", message: "`test` exits with 0, but it ran no test." });
});

test("a pass does not stand if the user saves a file while the check runs", async () => {
  const saving = (files) => {
    const result = PROGRAMS.test(files);
    if (files === session.files) files.sum = "wrong";
    return result;
  };
  const session = project({ test: saving });
  await session.run([FIX, "Done."], VERIFY);
  expect(session.all("evidenceRecorded").map(({ passed }) => passed)).toEqual([true, false]);
  expect(session.ended.verified).toBe(false);
});

test("files that never stop changing park the Run, and a goal does not go on", async () => {
  const restless = (files) => {
    files.clock = `${files.clock}.`;
    return 0;
  };
  const session = project({ test: restless });
  await session.run(["Done."], { ...VERIFY, goal: {} });
  expect([session.ended.problem.code, session.state.runCount]).toEqual(["filesKeepChanging", 1]);
});

const OFFLINE = { exitCode: 1, blocker: { cause: "there is no network", flag: "--allow network" } };

test("a blocked check parks at once, and the model is not told to fix it", async () => {
  expect(await project({ test: () => OFFLINE }).run([FIX, "Done."], VERIFY)).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum right: completed
      step 2: "Done."
        check test: failed NONZERO_EXIT
    r1 ends parked, denied: \`test\` cannot do its work, because there is no network.
    "
  `);
});

test("a check that only the Run's own change blocks goes back to the model", async () => {
  const session = project({ test: (files) => (files.dependency ? OFFLINE : 0) });
  await session.run([write("dependency", "1"), "Done.", write("dependency", ""), "Done."], VERIFY);
  expect(session.ended).toMatchObject({ verified: true, steps: 4 });
});

test("a Run that changes nothing after a grant was refused parks, although its check passes", async () => {
  const programs = { test: () => 0, add: () => OFFLINE };
  const idle = project(programs);
  await idle.run([shell("add"), "I could not add it."], VERIFY);
  expect(idle.ended).toMatchObject({ status: "parked", reason: "denied", verified: false });
  const resourceful = project(programs);
  await resourceful.run([shell("add"), FIX, "I did without it."], VERIFY);
  expect(resourceful.ended.verified).toBe(true);
});

test("a failure is checked again on unchanged files once the model has seen the check pass", async () => {
  let runs = 0;
  const session = project({ test: () => (++runs <= 2 ? 1 : 0) });
  await session.run([FIX, "Done.", shell("test"), "It was a fluke."], VERIFY);
  expect([runs, session.ended.verified]).toEqual([4, true]);
});

test("an original run that could not start is reported as Qi's trouble", async () => {
  const check = (files) =>
    files.sum === "right" && !files["new.test"] ? { code: "NOT_RESTORED", output: "No room." } : 0;
  const session = project({ test: check });
  await session.run([[FIX, write("new.test", "more")], "Done."], VERIFY);
  expect(session.ended.message).toMatch(/Qi's trouble, and says nothing against the work: No room\./);
});

test("with no check, a model whose last change came from a file tool is asked once to try it", async () => {
  const stepsOf = async (turns, options = {}) => {
    const session = project();
    await session.run(turns, options);
    return session.ended.steps;
  };
  expect(await stepsOf([FIX, "Done.", write("other", "1"), "Done."])).toBe(4);
  expect(await stepsOf([FIX, shell("test"), "Done."])).toBe(3);
  expect(await stepsOf([FIX, "Done."], { allow: ["write"] })).toBe(2);
});
