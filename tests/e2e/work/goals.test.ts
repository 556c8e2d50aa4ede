import { expect, test } from "vitest";
import { lines, until } from "../../support/home.ts";
import { edit, read, sh, type Turn, write } from "../../support/model.ts";
import { KEY, startPricedModel } from "../../support/priced.ts";
import { markedSleep } from "../../support/processes.ts";
import { BREAK, FAILING, FIX } from "../../support/projects.ts";
import { gate, run, sandboxed, sharedHome, startRun } from "../../support/qi.ts";

const home = sharedHome();
const START = { command: ["goal", "start", "make the sum right"] };
const CHECKED = ["--allow", "write", "--verify", "node sum.test.js"];
const CLAIMS: Turn[] = Array(3).fill("The goal is complete, and all tests pass.");
const about = (verb: string, id: string) => ({ command: ["goal", verb, id] });
const listed = async (cwd: string) => (await home.json(["goal", "list"], { cwd }))[0];

sandboxed("a model that claims success early, three times over, goes on until the check passes", async () => {
  const workspace = home.workspace(FAILING);
  const turns = [write("early.txt", ""), ...CLAIMS, ...CLAIMS, ...CLAIMS, FIX, "Now it is."];
  const done = await run(home, workspace, turns, [...CHECKED, "--verify", "true"], START);
  expect([done.code, done.result.verified, done.result.steps, done.result.usage.output]).toEqual([0, true, 12, 120]);
  expect(done.of("run.ended").map(({ verified, continues }) => [verified, continues])).toEqual([
    ...Array(3).fill([false, true]),
    [true, false],
  ]);
  const evidence = done.of("evidence.recorded");
  expect(evidence.map(({ passed }) => passed)).toEqual([...Array(3).fill(false), true, true]);
  const assertions = [{ text: "node sum.test.js", met: true }, { met: true }];
  const { snapshot } = done.of("workspace.diffed").at(-1);
  expect(await listed(workspace.path)).toMatchObject({
    session: done.session,
    status: "completed",
    runs: 4,
    assertions,
    snapshot,
  });
  expect(evidence.at(-1).snapshot).toBe(snapshot);
  expect(done.stderr).toContain("2 files changed: early.txt (added), sum.js");
  expect(done.model.requests[4].body.messages.at(-1)?.content).toMatch(/sum is wrong.*make the sum right/s);
  expect((await home.qi(["goal", "resume", done.session])).stderr).toContain("is completed");
});

sandboxed(
  "a goal pauses when it stagnates or is out of Runs, and accepting does not stand in for its check",
  async () => {
    const workspace = home.workspace(FAILING);
    const stuck = await run(home, workspace, ["Done."], CHECKED, START);
    const { session } = stuck;
    expect([stuck.code, stuck.result.reason, stuck.result.goal.runs]).toEqual([3, "stagnation", 4]);
    expect(stuck.lastLine).toContain(`qi goal resume ${session}`);
    const accepted = await run(home, workspace, [], [], about("accept", session));
    expect([accepted.code, accepted.result.reason, accepted.model.requests]).toEqual([3, "unverified", []]);
    const short = await run(home, workspace, ["Done."], ["--max-runs", "1"], about("resume", session));
    expect([short.result.reason, short.result.goal.status, short.result.goal.runs]).toEqual(["budget", "paused", 5]);

    expect(
      (await home.qi(["goal", "start", "another", "-c", ...short.model.flags], { cwd: workspace.path })).stderr,
    ).toContain("still has a goal");
    await run(home, workspace, ["An aside."], ["--continue"]);
    const done = await run(home, workspace, [FIX, "ok"], [], about("resume", session));
    expect([done.code, done.result.verified, done.result.goal.status]).toEqual([0, true, "completed"]);
  },
);

test("with no check only a person completes a goal, and can first say what is missing", async () => {
  const workspace = home.workspace();
  const first = await run(home, workspace, [read("."), read("."), "Done, truly."], ["--max-steps", "2"], START);
  const { session } = first;
  expect([first.code, first.result.reason, first.result.goal.runs]).toEqual([3, "review", 2]);
  expect(first.result.next).toBe(`qi goal accept ${session}`);
  const second = await run(home, workspace, ["Now done."], ["--answer", "add docs"], { command: ["resume", session] });
  expect([second.result.reason, second.model.requests[0].body.messages.at(-1)?.content]).toEqual([
    "review",
    expect.stringContaining("add docs"),
  ]);
  const done = await run(home, workspace, [], [], about("accept", session));
  expect([done.code, done.result.verified, done.result.goal.status, done.model.requests]).toEqual([
    0,
    false,
    "completed",
    [],
  ]);
});

sandboxed(
  "an assertion waits for a person, whose acceptance runs the checks on the files as they are then",
  async () => {
    const workspace = home.workspace(FAILING);
    const first = await run(home, workspace, [FIX, "ok"], [...CHECKED, "--assert", "it reads well"], START);
    expect([first.code, first.result.reason]).toEqual([3, "review"]);
    expect(first.result.goal.assertions.map(({ met }) => met)).toEqual([true, false]);
    workspace.write("sum.js", FAILING["sum.js"]);
    const broken = await run(home, workspace, [], [], about("accept", first.session));
    expect([broken.code, broken.result.goal.assertions.map(({ met }) => met)]).toEqual([3, [false, false]]);
    workspace.write("sum.js", "export const sum = (a, b) => b + a;\n");
    expect((await run(home, workspace, [], [], about("accept", first.session))).result).toMatchObject({
      status: "completed",
      verified: true,
    });
  },
);

sandboxed("accepting an assertion accepts no test that was weakened after the pause", async () => {
  const workspace = home.workspace(FAILING);
  const { session } = await run(home, workspace, [FIX, "ok"], [...CHECKED, "--assert", "it reads well"], START);
  await run(home, workspace, [[BREAK, edit("sum.test.js", "!== 3", "=== 99")]], ["--continue", "--allow", "write"]);
  const shown = await run(home, workspace, [], [], about("accept", session));
  expect([shown.code, shown.result.message]).toEqual([
    3,
    expect.stringContaining("changes to its own files: sum.test.js"),
  ]);
  expect((await run(home, workspace, [], [], about("accept", session))).code).toBe(0);
});

sandboxed("the budget of time ends a command that a pause would wait for", async () => {
  const sleep = markedSleep();
  const live = await startRun(
    home,
    home.workspace(),
    [sh(sleep.command)],
    ["--allow", "execute", "--max-time", "4s"],
    START,
  );
  await home.qi(["goal", "pause", (await live.seen("action.started")).session]);
  expect([(await live.finished()).result.reason, sleep.running()]).toEqual(["budget", false]);
});

sandboxed("a test that an earlier Run of the goal weakened does not complete it", async () => {
  const turns = [edit("sum.test.js", "!== 3", "=== 99"), "Out of Steps.", "Done."];
  const done = await run(home, home.workspace(FAILING), turns, [...CHECKED, "--max-steps", "2"], START);
  expect([done.result.reason, done.result.goal.runs, done.result.goal.assertions[0].met]).toEqual(["review", 2, false]);
});

sandboxed("budgets of money, tokens and time count across Runs", async () => {
  const cwd = home.workspace(FAILING).path;
  const never = gate("late");
  await startPricedModel(home, [...Array(11).fill("Done."), never.turn]);
  const spent = async (...flags: string[]) => {
    const result = lines((await home.qi([...START.command, "--json", ...CHECKED, ...flags], { cwd })).stdout).at(-1);
    return [result.reason, result.goal.runs, result.costUsd];
  };
  expect(await spent("--max-cost", "4")).toEqual(["budget", 2, 4]);
  expect(await spent("--max-tokens", "400")).toEqual(["budget", 2, 4]);
  expect((await spent("--max-time", "2s"))[0]).toBe("budget");
});

sandboxed("a detached goal keeps its key across Runs; a pause lets the command finish; a cancel is final", async () => {
  const workspace = home.workspace(FAILING);
  const cwd = workspace.path;
  const sleep = markedSleep();
  const waits = sh("touch begun; until test -e go; do sleep 0.02; done; touch finished");
  const model = await startPricedModel(home, [...CLAIMS, waits, sh(sleep.command)]);
  const id = (await home.qi([...START.command, "--detach", ...CHECKED, "--allow", "execute"], { cwd })).stdout.trim();
  await until(() => workspace.read("begun") !== undefined);
  expect(await listed(cwd)).toMatchObject({ status: "active", runs: 1 });
  const [attached, pausing] = [home.qi(["attach", id]), home.qi(["goal", "pause", id])];
  await until(async () => (await home.log(id)).some(({ type }) => type === "run.stopping"));
  workspace.write("go", "");
  expect([(await pausing).stdout, workspace.read("finished")]).toEqual([expect.stringContaining("is paused"), ""]);
  expect((await attached).code).toBe(3);

  await home.qi(["goal", "resume", id, "--detach"]);
  await until(sleep.running);
  expect(await home.json(["goal", "cancel", id])).toMatchObject({ status: "cancelled", runs: 3 });
  expect([sleep.running(), (await home.qi(["goal", "resume", id])).code]).toEqual([false, 2]);
  expect(model.requests.map(({ headers }) => headers.authorization)).toEqual(Array(5).fill(`Bearer ${KEY}`));
  await until(() => home.heldKeys().length === 0);
});

sandboxed("a goal blocks on an indeterminate effect until a person reconciles it", async () => {
  const workspace = home.workspace(FAILING);
  const sleep = markedSleep();
  const live = await startRun(home, workspace, [sh(sleep.command)], [...CHECKED, "--allow", "execute"], START);
  await until(sleep.running);
  process.kill((await home.pids()).executor, "SIGKILL");
  const { session, result } = await live.finished();
  expect([result.reason, result.goal.status]).toEqual(["indeterminate", "blocked"]);
  const early = await run(home, workspace, [FIX], [], about("resume", session));
  expect([early.code, early.model.requests]).toEqual([3, []]);
  await home.qi(["reconcile", session, "a2", "--as", "failed"]);
  expect((await run(home, workspace, [FIX, "ok"], [], about("resume", session))).result.verified).toBe(true);
});

test.each([
  [["goal", "start", "x", "--mode", "plan"], "needs agent mode"],
  [["goal", "start", " "], "prompt is empty"],
  [["goal", "start", "x", "--max-runs", "0"], "whole number"],
])("qi %j is refused", async (args, why) => {
  const flags = ["--base-url", "http://127.0.0.1:1/v1", "--model", "m"];
  const cwd = home.workspace().path;
  expect(await home.qi([...args, ...flags], { cwd })).toMatchObject({ code: 2, stderr: expect.stringContaining(why) });
  expect(await home.json(["sessions", "list"], { cwd })).toEqual([]);
});
