// A pass stands only for the files that it ran on, whoever changes them.
import { existsSync } from "node:fs";
import { expect } from "vitest";
import { until } from "../../support/home.ts";
import { background, edit, write } from "../../support/model.ts";
import { FIX, TESTED } from "../../support/projects.ts";
import { fileHome, run, sandboxed, startRun } from "../../support/qi.ts";
import { CHECK, JOB, verdict } from "./support.ts";

const home = fileHome();
const project = (more = {}) => home.workspace({ ...TESTED, ".gitignore": "*.tmp\n", ...more }).commit();
/** Once its tests have passed, this check waits for the file go.tmp. */
const WAITING = `${CHECK} && touch passed.tmp && until test -e go.tmp; do sleep 0.02; done`;

sandboxed("the user saves the old file while the check runs", async () => {
  const workspace = project();
  const { finished } = await startRun(home, workspace, [FIX, "Done."], ["--allow", "write", "--verify", WAITING]);
  await until(() => existsSync(workspace.at("passed.tmp")));
  workspace.write("sum.js", TESTED["sum.js"]);
  workspace.write("go.tmp", "");
  const ran = await finished();
  expect([ran.of("evidence.recorded").map(({ passed }) => passed), verdict(ran)]).toEqual([
    [true, false],
    "unverified",
  ]);
});

sandboxed("a task puts the old file back while the check runs", async () => {
  const task = background("until test -e passed.tmp; do sleep 0.02; done; sed -i s/+/-/ sum.js; touch go.tmp");
  const flags = ["--allow", "write,execute,background", "--verify", WAITING];
  const ran = await run(home, project(), [FIX, task, "Done."], flags);
  expect([ran.of("evidence.recorded").map(({ passed }) => passed), verdict(ran)]).toEqual([
    [true, false],
    "unverified",
  ]);
});

sandboxed(
  "a fix in a worktree through a new ignored file needs a review, and once accepted arrives whole",
  async () => {
    const workspace = project({ ".gitignore": "local.js\n" });
    const calls = [
      write("local.js", "export const add = (a, b) => a + b;\n"),
      edit("sum.js", "export const sum = (a, b) => a - b;", 'export { add as sum } from "./local.js";'),
    ];
    const ran = await run(home, workspace, [...calls, "Done."], [...JOB, "--worktree"]);
    expect([verdict(ran), ran.result.checks[0].altered]).toEqual(["review", ["local.js"]]);
    await home.qi(["resume", ran.session, "--accept"]);
    const applied = await home.json(["worktree", "apply", ran.session], { cwd: workspace.path });
    expect([applied.verified, workspace.read("local.js")]).toEqual([true, expect.stringContaining("a + b")]);
  },
);

sandboxed("work that arrives beside the user's later change is not verified until it is checked there", async () => {
  const workspace = project();
  const { session } = await run(home, workspace, [FIX, "Done."], [...JOB, "--worktree"]);
  workspace.write("test/late.test.js", "process.exit(1);\n");
  const { stderr } = await home.qi(["worktree", "apply", session], { cwd: workspace.path });
  expect(stderr).toContain(`Not verified. The workspace now differs from the files that were verified`);
  const resumed = await run(home, workspace, ["Done."], [], { command: ["resume", session] });
  expect([verdict(resumed), resumed.stderr]).toEqual(["unverified", expect.not.stringContaining("nothing runs")]);
});
