import { expect, test } from "vitest";
import { toolListsOf } from "../../../kernel/core/kinds/workflow.ts";
import { Scenario, write } from "./scenario.ts";

const project = () => new Scenario({ files: { a: "wrong" }, programs: { test: ({ a }) => (a === "right" ? 0 : 1) } });
const node = (id: string, edges: object) => ({ id, prompt: `Part ${id}.`, ...edges });
const choose = (edges: object) => ({ choices: Object.entries(edges).map(([name, next]) => ({ name, next })) });
const BUGFIX = {
  verify: ["test"],
  workflow: {
    nodes: [
      node("reproduce", { ...choose({ reproduced: "fix", cannot: "stop" }), tools: { names: ["read"] } }),
      node("fix", { passed: "review", failed: "fix" }),
      node("review", choose({ approve: "end", revise: "fix" })),
    ],
  },
};
const LOOP = { nodes: [node("a", choose({ done: "end" }))] };
const LINE = { nodes: [node("a", { next: "b" }), node("b", { next: "end" })] };

test("a workflow follows the model's choices and the check, and is checked again at its end", async () => {
  const turns = [
    "It says wrong.\n\n**Choice:** Reproduced.",
    write("a", "still wrong"),
    "Fixed.",
    write("a", "right"),
    "Fixed now.",
    "Choice: approve",
  ];
  expect(await project().run(turns, BUGFIX)).toMatchInlineSnapshot(`
    "
    r1 starts at reproduce
      step 1: "It says wrong.\\n\\n**Choice:** Reproduced."
    r1 ends completed
    r1 resumes at fix
      step 2
        write a still wrong: completed
      step 3: "Fixed."
    r1 ends completed
    r1 resumes with the checks of fix
        check test: failed NONZERO_EXIT
        check test baseline: failed NONZERO_EXIT
    r1 ends parked, unverified: \`test\` fails in the workspace.
    r1 resumes at fix
      note: The check \`test\` failed, so the work is not done. Fix the cause. It also failed before you…
      step 4
        write a right: completed
      step 5: "Fixed now."
    r1 ends completed
    r1 resumes with the checks of fix
        check test: completed
        check test baseline: failed NONZERO_EXIT (known)
    r1 ends completed, verified
    r1 resumes at review
      step 6: "Choice: approve"
    r1 ends completed
    r1 resumes with the checks of end
        check test: completed
        check test baseline: failed NONZERO_EXIT (known)
    r1 ends completed, verified
    "
  `);
});

test("a workflow whose last node breaks the check is not verified", async () => {
  const session = project();
  await session.run(
    ["Choice: reproduced", write("a", "right"), "Fixed.", write("a", "wrong"), "Choice: approve"],
    BUGFIX,
  );
  expect(session.ended).toMatchObject({ status: "parked", reason: "unverified", verified: false });
});

test("a stop parks the Run, and a resumption takes it up at that node", async () => {
  const session = project();
  expect(await session.run(["It works for me.\nChoice: cannot"], BUGFIX)).toMatchInlineSnapshot(`
    "
    r1 starts at reproduce
      step 1: "It works for me.\\nChoice: cannot"
    r1 ends parked, question: The workflow stopped at reproduce. It works for me.
    "
  `);
  const turns = ["Choice: reproduced", write("a", "right"), "Fixed.", "Choice: approve"];
  const transcript = await session.run(turns, { ...BUGFIX, resume: true });
  expect(transcript).toMatch(/^\nr1 resumes at reproduce\n.*\nr1 ends completed, verified\n$/s);
});

test("a node's tools apply while the model works on that node, and not after", async () => {
  const session = project();
  await session.run(["Choice: reproduced", write("a", "right"), "Fixed.", "Choice: approve"], BUGFIX);
  expect(toolListsOf(session.all("runStarted")[0])).toEqual([{ names: ["read"] }]);
  expect(toolListsOf(session.all("runResumed")[0])).toEqual([]);
});

test("a loop is bounded by its nodes", async () => {
  expect(await project().run(["I will not choose."], { workflow: { ...LOOP, maxNodes: 2 } })).toMatchInlineSnapshot(`
    "
    r1 starts at a
      step 1: "I will not choose."
    r1 ends completed
    r1 resumes at a
      step 2: "I will not choose."
    r1 ends parked, budget: The workflow has been through 2 nodes, its limit.
    "
  `);
});

test("the budget of Steps is for the whole workflow", async () => {
  const session = project();
  await session.run(["I will not choose."], { workflow: LOOP, maxSteps: 3 });
  expect(session.ended).toMatchObject({ reason: "budget", steps: 3, problem: { code: "stepsSpent" } });
});

test("the budget of money is for the whole workflow", async () => {
  expect(
    await project().run([{ text: "Done.", costUsd: 1 }], { workflow: LINE, maxCostUsd: 1 }),
  ).toMatchInlineSnapshot(`
    "
    r1 starts at a
      step 1: "Done."
    r1 ends completed
    r1 resumes at b
    r1 ends parked, budget: The budget of $1 is spent.
    "
  `);
});

test("a cost that is unknown in one node is not taken for nothing in the next", async () => {
  const turns = [{ text: "Done.", costUsd: undefined }];
  expect(await project().run(turns, { workflow: LINE, maxCostUsd: 1 })).toMatchInlineSnapshot(`
    "
    r1 starts at a
      step 1: "Done."
    r1 ends completed
    r1 resumes at b
    r1 ends parked, budget: The provider did not count a Step's tokens, so the budget of money cannot be kept.
    "
  `);
});
