import { expect, test } from "vitest";
import { parked } from "../../../kernel/core/stops.ts";
import { Scenario, write } from "./scenario.ts";

const project = () =>
  new Scenario({
    files: { sum: "wrong", "sum.test": "right" },
    programs: { test: (files) => (files.sum === files["sum.test"] ? 0 : 1) },
  });
const FIX = write("sum", "right");
const GOAL = { goal: {}, verify: ["test"] };
const withoutSteps = (transcript: string) => transcript.replace(/^ .*\n/gm, "");

test("a goal goes on, Run after Run, until its check passes", async () => {
  expect(await project().run(["Done.", "Done.", "Done.", FIX, "Now it is."], GOAL)).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1: "Done."
        check test: failed NONZERO_EXIT
      note: The check \`test\` failed, so the work is not done. Fix the cause. It also failed before you…
      step 2: "Done."
      note: The check \`test\` still fails, since nothing has changed. The work is not done.
      step 3: "Done."
    r1 ends parked, unverified: \`test\` still fails after 3 tries.
    r2 starts
        check test baseline: failed NONZERO_EXIT (known)
      note: The check \`test\` failed, so the work is not done. Fix the cause. It also failed before you…
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum right: completed
      step 2: "Now it is."
        check test: completed
    the goal is completed after Run 2
    r2 ends completed, verified
    "
  `);
});

test("a goal pauses when its Runs keep ending on the same files", async () => {
  expect(withoutSteps(await project().run(["Done."], GOAL))).toMatchInlineSnapshot(`
    "
    r1 starts
    r1 ends parked, unverified: \`test\` still fails after 3 tries.
    r2 starts
    r2 ends parked, unverified: \`test\` still fails after 3 tries.
    r3 starts
    r3 ends parked, unverified: \`test\` still fails after 3 tries.
    r4 starts
    the goal is paused after Run 4
    r4 ends parked, stagnation: 3 Runs in a row left the files as an earlier one had.
    "
  `);
});

test("a goal pauses when it is out of Runs, and gets new ones when it is resumed", async () => {
  const session = project();
  expect(withoutSteps(await session.run(["Done."], { ...GOAL, maxRuns: 2 }))).toMatchInlineSnapshot(`
    "
    r1 starts
    r1 ends parked, unverified: \`test\` still fails after 3 tries.
    r2 starts
    the goal is paused after Run 2
    r2 ends parked, budget: The budget of 2 Runs is spent. \`test\` still fails after 3 tries.
    "
  `);
  const turns = ["Done.", "Done.", "Done.", FIX, "Done."];
  expect(withoutSteps(await session.run(turns, { ...GOAL, maxRuns: 2, resume: true }))).toMatchInlineSnapshot(`
    "
    r3 starts
    r3 ends parked, unverified: \`test\` still fails after 3 tries.
    r4 starts
    the goal is completed after Run 4
    r4 ends completed, verified
    "
  `);
});

test("accepting a goal does not stand in for its check", async () => {
  const session = project();
  await session.run(["Done."], { ...GOAL, maxRuns: 1 });
  expect(await session.run([], { ...GOAL, resume: true, accept: true })).toMatchInlineSnapshot(`
    "
    r2 starts
        check test: failed NONZERO_EXIT
    the goal is paused after Run 1
    r2 ends parked, unverified: \`test\` fails in the workspace.
    "
  `);
});

test("an assertion waits for the user, whose acceptance runs the checks again", async () => {
  const session = project();
  const settings = { ...GOAL, goal: { assertions: ["it reads well"] } };
  expect(await session.run([FIX, "Done."], settings)).toMatchInlineSnapshot(`
    "
    r1 starts
        check test baseline: failed NONZERO_EXIT
      note: Before any change of yours, \`test\` already failed:
      step 1
        write sum right: completed
      step 2: "Done."
        check test: completed
    the goal is paused after Run 1
    r1 ends parked, review, verified: Only you can say that this holds: it reads well
    "
  `);
  expect(await session.run([], { ...settings, resume: true, accept: true })).toMatchInlineSnapshot(`
    "
    r2 starts
        check test: completed
    the goal is completed after Run 1
    r2 ends completed, verified
    "
  `);
});

test("a test that an earlier Run of the goal weakened does not complete it", async () => {
  const session = project();
  const turns = [write("sum.test", "wrong"), "Out of Steps.", "Done."];
  expect(withoutSteps(await session.run(turns, { ...GOAL, maxSteps: 2 }))).toMatchInlineSnapshot(`
    "
    r1 starts
    r1 ends parked, budget: The step budget is spent.
    r2 starts
    the goal is paused after Run 2
    r2 ends parked, review: \`test\` passes only with changes to its own files: sum.test
    "
  `);
  expect(session.state.goal).toMatchObject({ runs: 2, reason: "review", assertions: [{ met: false }] });
});

test.each([
  [{ maxCostUsd: 4 }, "moneySpent"],
  [{ maxTokens: 400 }, "tokensSpent"],
])("the budget %j counts across a goal's Runs", async (budget, code) => {
  const session = project();
  await session.run([{ text: "Done.", costUsd: 1, usage: { input: 100, output: 10 } }], { ...GOAL, ...budget });
  expect(session.ended).toMatchObject({ reason: "budget", problem: { code } });
  expect(session.state.goal).toMatchObject({ status: "paused", runs: 2, steps: 4, costUsd: 4 });
});

test("a Run that was told to stop is not followed by another", async () => {
  const session = project();
  const runOutOfTime = () => {
    session.submit({ kind: "stop", how: parked("budget", "timeSpent") });
    return "Late.";
  };
  expect(withoutSteps(await session.run([runOutOfTime], { ...GOAL, maxSteps: 1 }))).toMatchInlineSnapshot(`
    "
    r1 starts
    the goal is paused after Run 1
    r1 ends parked, budget: The budget of time is spent.
    "
  `);
});
