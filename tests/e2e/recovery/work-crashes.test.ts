// Runs each kind of work on a kernel that kills itself just before, and just after, every commit that
// starts or ends something.

import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { withFailpoints } from "../../support/failpoints.ts";
import { type Home, until, type Workspace } from "../../support/home.ts";
import { applyChild, delegate, plan, routed, sh, write } from "../../support/model.ts";
import { killEverything, markedSleep } from "../../support/processes.ts";
import { FAILING, FIX } from "../../support/projects.ts";
import { fileHome, ownHome, run, sandboxed, scripted, startRun } from "../../support/qi.ts";

const CHECKED = ["--allow", "write,execute", "--verify", "node sum.test.js"];

const base = fileHome();
/** A kernel dies only where it can leave a new mark here. */
const marks = join(base.root, "deaths");
const deaths = (about: string) => readdirSync(marks).filter((name) => name.includes(about)).length;
let built: Promise<Home> | undefined;

async function dying() {
  built ??= build();
  const home = await built;
  // Its earlier deaths are no part of this test's count.
  rmSync(marks, { recursive: true, force: true });
  mkdirSync(marks);
  return home;
}

/** Kills the kernel the first time that it comes to each commit of interest, and leaves a mark that it did. */
function dieOnce(when: string) {
  const die = ({ session, events, progress }, marks: string, when: string) => {
    const isOfInterest = ({ body }) => /^(run(Started|Ended)|child|attempt|actionStarted)/.test(body.$case);
    const { $case, value } = (session && events.find(isOfInterest)?.body) ?? {};
    const words = progress
      ? progress.occurrences && ["watcher", progress.current?.needed, progress.runs, !progress.unnotified]
      : $case && [session, $case, value.tool ?? value.child ?? value.run];
    const fs = require("node:fs");
    const mark = words && `${marks}/${when} ${words.join(" ")}`;
    if (!mark || !fs.existsSync(marks) || fs.existsSync(mark)) return;
    fs.writeFileSync(mark, "");
    process.kill(process.pid, "SIGKILL");
  };
  return new Function("details", "marks", `(${die})(details, marks, "${when}")`);
}

async function build() {
  const handlers = {
    "before events are committed": dieOnce("before"),
    "after events are committed": dieOnce("after"),
    "before a watcher is saved": dieOnce("before"),
    "after a watcher is saved": dieOnce("after"),
    "short lives of a service": () => Infinity,
    "failed starts of a service": () => Infinity,
    "longest outage of a service": () => Infinity,
  };
  const home = await withFailpoints(base, handlers, marks);
  // So many starts are worth a code cache.
  const training = join(base.root, "variant/dist/training");
  writeFileSync(training, "");
  await run(home, home.workspace(FAILING).commit(), routed({ "": [FIX] }), [...CHECKED, "--best-of", "2"]);
  await home.qi(["services", "stop"]);
  rmSync(training);
  return home;
}

async function expectTidy(home: Home, workspace: Workspace, runs: number[]) {
  const sessions = await home.json(["sessions", "list"], { cwd: workspace.path });
  expect(sessions.map((each) => each.runs).sort()).toEqual(runs);
  for (const { id } of sessions) expect(await home.json(["audit", id])).toMatchObject({ ok: true });
  expect([home.worktrees(), workspace.git("branch", "--format=%(refname:short)")]).toEqual(["", "main\n"]);
  await until(async () => (await home.json(["services", "status"])).every(({ work }) => work.length === 0));
}

sandboxed("a plan's acceptance starts one Run", async () => {
  const home = await dying();
  const workspace = home.workspace().commit();
  const { session } = await run(home, workspace, routed({ "": [plan("Append to n.")] }), ["--mode", "plan"]);
  const accept = { command: ["plan", "accept", session] };
  const done = await run(home, workspace, routed({ "": [sh("echo x >> n")] }), ["--allow", "write,execute"], accept);
  expect([done.code, workspace.read("n"), done.of("plan.reviewed").length, deaths("runStarted r2")]).toEqual([
    0,
    "x\n",
    1,
    2,
  ]);
  await expectTidy(home, workspace, [2]);
});

sandboxed("a detached goal has each of its Runs once", async () => {
  const home = await dying();
  const workspace = home.workspace(FAILING).commit();
  const model = await scripted(routed({ "": [sh("echo x >> n"), "Done.", "Done.", "Done.", FIX] }));
  const id = (
    await home.qi(["goal", "start", "fix", "--detach", ...CHECKED, ...model.flags], { cwd: workspace.path })
  ).stdout.trim();
  expect((await home.qi(["attach", id])).code).toBe(0);
  expect([workspace.read("n"), deaths("runEnded")]).toEqual(["x\n", 4]);
  await expectTidy(home, workspace, [2]);
  await until(() => home.heldKeys().length === 0);
});

sandboxed("a watcher's firing starts one Run, and notifies once", async () => {
  const home = await dying();
  const workspace = home.workspace().commit();
  const model = await scripted(routed({ "": [sh("echo x >> n")] }));
  const flags = [
    "--on-event",
    "go",
    "--max-runs",
    "1",
    "--if",
    "true",
    "--notify",
    "echo x >> told",
    "--allow",
    "write,execute",
  ];
  const added = await home.qi(["watch", "add", "append", ...flags, ...model.flags], { cwd: workspace.path });
  expect(added.code, added.stderr).toBe(0);
  expect(await home.qi(["watch", "fire", "go"])).toMatchObject({ code: 0, stderr: "" });
  await until(async () => (await home.json(["watch", "list"])).length === 0);
  expect([workspace.read("n"), readFileSync(join(home.root, "user/told"), "utf8"), deaths("watcher")]).toEqual([
    "x\n",
    "x\n",
    8,
  ]);
  expect(await home.json(["watch", "inbox"])).toMatchObject([{ status: "completed" }]);
  await expectTidy(home, workspace, [1]);
});

sandboxed("a delegation starts each child once, and pays for it once", async () => {
  const home = await dying();
  const workspace = home.workspace().commit();
  const turns = routed({
    "do the task": [delegate("APPEND", "ANSWER"), applyChild(0)],
    APPEND: [sh("echo x >> n; git checkout -qb side")],
    ANSWER: ["42"],
  });
  const done = await run(home, workspace, turns, ["--allow", "write,execute,delegate"]);
  expect([done.code, workspace.read("n"), deaths("child")]).toEqual([0, "x\n", 8]);
  const steps = done.of("child.ended").map((each) => each.steps);
  expect([steps.length, done.result.usage.output]).toEqual([2, 10 * (done.result.steps + steps[0] + steps[1])]);
  await expectTidy(home, workspace, [1, 1, 1]);
});

sandboxed("a best-of-N makes each attempt once, and applies the winner once", async () => {
  const home = await dying();
  const workspace = home.workspace(FAILING).commit();
  const done = await run(home, workspace, routed({ "": [FIX, write("n", "x")] }), [...CHECKED, "--best-of", "2"]);
  expect([done.code, done.result.verified, workspace.read("n"), deaths("attemptChosen")]).toEqual([0, true, "x", 2]);
  expect(done.outcomes).toEqual([
    "completed",
    "cancelled NOT_STARTED",
    "completed",
    "cancelled NOT_STARTED",
    "completed",
    // The check's baseline.
    "failed NONZERO_EXIT",
  ]);
  await expectTidy(home, workspace, [1, 1, 1]);
});

sandboxed(
  "when everything dies under a best-of-N and no client comes back, its attempts are cleared away",
  async () => {
    const home = ownHome();
    const workspace = home.workspace(FAILING).commit();
    const sleep = markedSleep();
    const live = await startRun(home, workspace, routed({ "": [sh(sleep.command)] }), [...CHECKED, "--best-of", "2"]);
    const { session } = await live.seen("child.started");
    await until(() => sleep.running() && live.model.requests.length === 2);
    await killEverything(home, live.child);
    expect((await home.qi(["attach", session])).code).toBe(3);
    await expectTidy(home, workspace, [1, 1, 1]);
    expect([sleep.running(), workspace.git("status", "--short")]).toEqual([false, ""]);
  },
);
