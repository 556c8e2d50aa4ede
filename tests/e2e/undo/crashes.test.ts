// Undo after a crash, and a crash during an undo.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { withFailpoints } from "../../support/failpoints.ts";
import { until } from "../../support/home.ts";
import { sh } from "../../support/model.ts";
import { killEverything } from "../../support/processes.ts";
import { fileHome, ownHome, sandboxed, startRun } from "../../support/qi.ts";
import { makeRepository, runGit } from "./git-cases.ts";
import { asUser, COMMANDS, pause, picture, reverse, reverseCleanly, stateOf } from "./support.ts";

const home = fileHome();

sandboxed("undo works after a crash, with the effect unreconciled, and keeps what the user did since", async () => {
  const workspace = home.workspace({ a: "1", removed: "2" });
  const waiting = pause(workspace);
  const live = await startRun(home, workspace, [sh(`echo 2 > a; rm removed; ${waiting.command}`)], COMMANDS);
  const { session } = await live.seen("run.started");
  await waiting.reached();
  await killEverything(home, live.child);
  workspace.write("mine", "later");
  await reverseCleanly(home, "undo", session);
  expect(Object.keys(picture(workspace))).toEqual([".", "./a", "./mine", "./removed"]);
  expect(["a", "removed", "mine"].map((name) => workspace.read(name))).toEqual(["1", "2", "later"]);
  expect(await home.json(["sessions", "show", session])).toMatchObject({
    reason: "indeterminate",
    unreconciled: ["a1"],
  });
});

test("without the barrier, a command whose executor was killed under it is undone", async () => {
  const workspace = home.workspace({ a: "1", "dir/removed": "2", ".gitignore": "dir\n" }).commit();
  const before = stateOf(workspace);
  const waiting = pause(workspace);
  const command = sh(`echo 2 > a; git commit -qam run; rm -r dir; ${waiting.command}`);
  const live = await startRun(home, workspace, [command], [...COMMANDS, "--sandbox", "host"]);
  await waiting.reached();
  process.kill((await home.pids()).executor, "SIGKILL");
  await reverseCleanly(home, "undo", (await live.finished()).session);
  expect(stateOf(workspace)).toEqual(before);
});

test("without the barrier, what a command writes after its executor has died is undone too", async () => {
  const workspace = home.workspace({ a: "1\n" });
  const before = picture(workspace);
  const waiting = pause(workspace);
  const command = sh(`${waiting.command}; sleep 2; echo 2 >> a; touch appended; sleep 60`);
  const live = await startRun(home, workspace, [command], [...COMMANDS, "--sandbox", "host"]);
  await waiting.reached();
  const { executor } = await home.pids();
  // On a busy machine, the process that ends a dead executor's commands may get its turn late.
  const watchdog = Number(execFileSync("pgrep", ["-n", "-P", `${executor}`, "-f", "read _; kill"]));
  process.kill(watchdog, "SIGSTOP");
  process.kill(executor, "SIGKILL");
  waiting.release();
  await until(() => existsSync(workspace.at("appended")));
  process.kill(watchdog, "SIGCONT");
  await reverseCleanly(home, "undo", (await live.finished()).session);
  expect(workspace.read("a")).toBe("1\n");
  expect(Object.keys(picture(workspace))).toEqual(Object.keys(before));
});

/** Kills the executor just before it renames something onto the path that the file `plan` holds. */
function dieAtRename(path: string, plan: string) {
  const fs = require("node:fs");
  if (!fs.existsSync(plan) || !path.endsWith(fs.readFileSync(plan, "utf8"))) return;
  fs.rmSync(plan);
  process.kill(process.pid, "SIGKILL");
  for (;;);
}

sandboxed("an undo that is killed half-way is finished by the next, and a redo reverses both", async () => {
  const ordinary = ownHome();
  const plan = ordinary.workspace();
  const mortal = await withFailpoints(ordinary, { "before undo renames a file": dieAtRename }, plan.at("path"));
  const workspace = makeRepository(ordinary, { setUp: "mkdir -p gone/deep; touch gone/deep/a was-file; git add ." });
  const before = stateOf(workspace);
  const command = "echo run > a.txt; rm -r gone was-file; mkdir was-file; touch was-file/a; git add .; git commit -m x";
  const session = await runGit(mortal, workspace, command);
  const after = stateOf(workspace);
  for (const path of [".git/refs/heads/main", "gone/deep/a", "was-file"]) {
    plan.write("path", path);
    expect((await reverse(mortal, "undo", session)).code, `the undo that dies at ${path}`).toBe(1);
    expect(plan.read("path")).toBeUndefined();
  }
  await reverseCleanly(mortal, "undo", session);
  expect(stateOf(workspace)).toEqual(before);
  expect(asUser(workspace, "find .git -name '*.lock' -o -name '.qi-*'")).toBe("");
  await reverseCleanly(mortal, "redo", session);
  expect(stateOf(workspace)).toEqual(after);
});
