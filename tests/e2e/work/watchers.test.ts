import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { type Home, until } from "../../support/home.ts";
import { applyChild, delegate, read, routed, sh, write } from "../../support/model.ts";
import { KEY, startPricedModel } from "../../support/priced.ts";
import { markedSleep } from "../../support/processes.ts";
import { fileHome, gate, ownHome, sandboxed, scripted } from "../../support/qi.ts";

const home = fileHome();
const add = async (at: Home, cwd: string, ...flags: string[]) => {
  const { stdout, stderr } = await at.qi(["watch", "add", "look around", ...flags], { cwd });
  expect(stdout, stderr).toMatch(/^[0-9a-f]{12}\n$/);
  return stdout.trim();
};
const stateOf = async (at: Home, id: string) =>
  (await at.json(["watch", "list", "--all"])).find((each) => each.id === id);
const reaches = (at: Home, id: string, wanted: object) =>
  until(async () => {
    const state = await stateOf(at, id);
    return Object.entries(wanted).every(([key, value]) => state[key] === value) && state;
  });

test("a watcher runs on schedule with its sealed key, reports to the inbox, and expires leaving no key", async () => {
  const own = ownHome();
  const cwd = own.workspace().path;
  const model = await startPricedModel(own, ["FIRST NEWS", write("m", ""), "I may not."]);
  const id = await add(own, cwd, "--every", "1s", "--max-runs", "2");
  expect(own.filesHolding(KEY)).toBe("");
  expect(await reaches(own, id, { status: "expired" })).toMatchObject({ runs: 2, costUsd: 3 });
  expect(model.requests[1].headers.authorization).toBe(`Bearer ${KEY}`);
  expect(model.requests[1].body.messages.slice(1)).toEqual([
    { role: "user", content: expect.stringMatching(/look around.*FIRST NEWS/s) },
  ]);
  const inbox = await own.json(["watch", "inbox"]);
  expect(inbox).toMatchObject([
    { watcher: id, status: "completed", text: "FIRST NEWS", costUsd: 1, waits: false },
    { status: "parked", reason: "denied", costUsd: 2, waits: true },
  ]);
  expect((await own.qi(["watch", "inbox"])).stdout).toMatch(
    new RegExp(`^[^\n]*parked.*waits for you: qi --session ${inbox[1].session}\n$`, "s"),
  );
  expect((await own.qi(["resume", inbox[1].session])).code).toBe(0);
  expect([await own.json(["watch", "inbox"]), await own.json(["watch", "list"])]).toEqual([[], []]);
  await until(() => own.heldKeys().length === 0);
  expect((await own.qi(["run", "x", "--continue"], { cwd })).stderr).toContain("no Session in");
});

test("occurrences never overlap, those missed collapse into one, and grants stay as they were", async () => {
  const own = ownHome();
  const workspace = own.workspace();
  const held = gate("first");
  const model = await startPricedModel(own, [held.turn, write("m", ""), "no"]);
  const id = await add(own, workspace.path, "--on-event", "Deploy");
  writeFileSync(join(own.path, "config.toml"), "[capabilities]\nwrite = true\n", { flag: "a" });
  await own.qi(["watch", "fire", "deploy", "v1"]);
  await until(() => model.requests.length === 1);
  for (const args of [["DEPLOY", "v2"], [id], ["deploy", "v3"]])
    expect((await own.qi(["watch", "fire", ...args])).code).toBe(0);
  expect(model.requests).toHaveLength(1);
  held.open();
  expect(await reaches(own, id, { runs: 2, running: false })).toMatchObject({ occurrences: 2 });
  expect(model.requests[1].body.messages[1].content).toMatch(/v2.*by hand.*v3/);
  expect([workspace.read("m"), model.results()]).toEqual([undefined, [expect.stringContaining("NOT_GRANTED")]]);
});

test("a live watcher keeps the services up, and after they were down makes up for lost times once", async () => {
  const own = ownHome();
  own.variables.QI_IDLE_MS = "300";
  const cwd = own.workspace().path;
  const model = await startPricedModel(own, ["ok"]);
  const id = await add(own, cwd, "--cron", "*/2 * * * * *", "--for", "1h");
  await until(() => model.requests.length >= 2);
  expect((await own.qi(["services", "stop"])).stderr).toContain("Watchers sleep");
  await sleep(4100);
  const startedAtMs = Date.now();
  await own.qi(["services", "start"]);
  const since = async () =>
    (await own.json(["watch", "inbox", "--all"])).map(({ time }) => Date.parse(time)).filter((ms) => ms >= startedAtMs);
  await until(async () => (await since()).length >= 3);
  await own.qi(["watch", "stop", id]);
  const periods = (await since()).map((ms) => Math.floor(ms / 2000));
  expect(new Set(periods).size).toBe(periods.length);
  await until(async () => !(await own.pids()).supervisor);
});

test("a change to a watched file wakes it, and its own change or another file's does not", async () => {
  const workspace = home.workspace({ "src/a.txt": "1", ".gitignore": "*.log" });
  const model = await scripted(routed({ "": [() => write(`src/${model.requests.length}.out`, "")] }));
  const id = await add(
    home,
    workspace.path,
    "--on-change",
    "src",
    "--on-change",
    "*.log",
    "--allow",
    "write",
    ...model.flags,
  );
  workspace.write("src/a.txt", "22");
  await reaches(home, id, { runs: 1 });
  workspace.write("other.txt", "");
  await sleep(2500);
  expect(await stateOf(home, id)).toMatchObject({ occurrences: 1 });
  workspace.write("build.log", "");
  await reaches(home, id, { runs: 2 });
  await home.qi(["watch", "stop", id]);
});

sandboxed("a condition decides in a sandbox whether the model is needed, and leaves no Session", async () => {
  const workspace = home.workspace();
  const model = await scripted(["ok"]);
  const flags = ["--on-event", "check", "--allow", "write", ...model.flags];
  const id = await add(home, workspace.path, "--if", "touch m || exit 1; env | grep -c QI_HOME; cat alarm", ...flags);
  const broken = await add(home, workspace.path, "--if", "no-such-program", ...flags);
  await home.qi(["watch", "fire", "check"]);
  await reaches(home, id, { occurrences: 1, running: false });
  expect((await reaches(home, broken, { occurrences: 1, running: false })).problem).toContain("not found");
  expect(model.requests).toEqual([]);
  workspace.write("alarm", "DISK FULL");
  await home.qi(["watch", "fire", "check"]);
  await reaches(home, id, { runs: 1 });
  await reaches(home, broken, { occurrences: 2, running: false });
  expect([workspace.read("m"), model.requests[0].body.messages[1].content]).toEqual([
    undefined,
    expect.stringContaining("0\nDISK FULL"),
  ]);
  expect((await home.json(["watch", "inbox"])).filter(({ watcher }) => watcher === broken)).toMatchObject([
    { session: null, status: "failed" },
  ]);
  for (const each of [id, broken]) await home.qi(["watch", "stop", each]);
  expect(await home.json(["sessions", "list"], { cwd: workspace.path })).toMatchObject([{ watcher: id }]);
});

test("a notification gets the answer as text, up to its cap, and not in quiet hours", async () => {
  const workspace = home.workspace();
  const answer = "$(touch pwned) `touch pwned`; it's done";
  const model = await scripted([answer]);
  const told = (name: string) => join(home.root, "user", name);
  const flags = (name: string) => [
    "--every",
    "1s",
    "--max-runs",
    "3",
    "--notify",
    `echo "$QI_STATUS $QI_MESSAGE" >> ${name}`,
    ...model.flags,
  ];
  const hour = new Date().getHours();
  const ids = [
    await add(home, workspace.path, ...flags("capped"), "--max-interruptions", "2"),
    await add(home, workspace.path, ...flags("quiet"), "--quiet-hours", `${(hour + 23) % 24}-${(hour + 2) % 24}:30`),
  ];
  for (const id of ids) await reaches(home, id, { status: "expired", runs: 3, problem: null });
  expect(readFileSync(told("capped"), "utf8")).toBe(`completed ${answer}\n`.repeat(2));
  expect([told("quiet"), told("pwned"), workspace.at("pwned")].filter(existsSync)).toEqual([]);
});

sandboxed("an indeterminate effect holds the next occurrence back, and stopping cancels the live Run", async () => {
  const own = ownHome();
  const [first, second] = [markedSleep(), markedSleep()];
  const model = await scripted([sh(first.command), sh(second.command)]);
  const id = await add(own, own.workspace().path, "--every", "1s", "--allow", "execute", ...model.flags);
  await until(first.running);
  process.kill((await own.pids()).executor, "SIGKILL");
  const { blockedBy } = await reaches(own, id, { runs: 1 });
  expect((await own.qi(["watch", "list"])).stdout).toContain(`qi reconcile ${blockedBy}`);
  expect(await stateOf(own, id)).toMatchObject({ occurrences: 1 });
  await own.qi(["reconcile", blockedBy, "a1", "--as", "failed"]);
  await until(second.running);
  expect(await own.json(["watch", "stop", id])).toMatchObject({ status: "stopped", runs: 2 });
  expect([second.running(), (await own.qi(["watch", "fire", id])).code]).toEqual([false, 2]);
});

for (const sandbox of ["local", "host"])
  sandboxed(
    `a Run's own changes under --sandbox ${sandbox} do not wake it, and one that changes nothing leaves no worktree`,
    async () => {
      const workspace = home.workspace({ "src/a": "", "src/b": "b", "src/c": "c", "src/d/e": "e", "src/f": "f" });
      const changes = "touch src/a; chmod +x src/f; echo >> src/f; sed -i s/b/B/ src/b; rm src/c; mv src/d src/g";
      const model = await scripted(
        routed({ "": [sh(changes), sh("echo >> src/b; : >> src/f"), write("src/new", "")] }),
      );
      const idle = await scripted(routed({ "": [sh("touch src/a")] }));
      const flags = ["--allow", "write,execute", "--sandbox", sandbox];
      const changing = await add(home, workspace.path, "--on-change", "src", ...flags, ...model.flags);
      const apart = await add(home, workspace.path, "--on-event", "apart", "--worktree", ...flags, ...idle.flags);
      for (const id of [changing, apart]) await home.qi(["watch", "fire", id]);
      for (const id of [changing, apart]) await reaches(home, id, { runs: 1 });
      await sleep(2500);
      for (const id of [changing, apart])
        expect(await home.json(["watch", "stop", id])).toMatchObject({ occurrences: 1 });
      expect([workspace.read("src/b"), home.worktrees()]).toEqual(["B\n", ""]);
    },
  );

test.each([
  ["edits another file", (workspace) => workspace.write("src/a", "mine")],
  ["deletes another file", (workspace) => rmSync(workspace.at("src/a"))],
  ["edits the Run's own file", (workspace) => workspace.write("src/new", "mine")],
])("a user who %s during a Run wakes the watcher again", async (_, change) => {
  const workspace = home.workspace({ "src/a": "" });
  const changeAndEnd = () => {
    change(workspace);
    return "Done.";
  };
  const model = await scripted([write("src/new", ""), changeAndEnd, "Seen."]);
  const id = await add(home, workspace.path, "--on-change", "src", "--allow", "write", ...model.flags);
  await home.qi(["watch", "fire", id]);
  await reaches(home, id, { runs: 2 });
  expect(JSON.stringify(model.requests[2].body)).toContain("a change to src");
  await home.qi(["watch", "stop", id]);
});

sandboxed("a child's changes, and a file whose name is not UTF-8, do not wake the watcher of their Run", async () => {
  const workspace = home.workspace({ "src/a": "" });
  writeFileSync(Buffer.concat([Buffer.from(workspace.at("src/x")), Buffer.of(255)]), "1");
  const turns = [delegate("the part"), applyChild(0), sh("for f in src/x?; do echo >> $f; done")];
  const model = await scripted(routed({ "the part": [sh("echo child >> src/a")], "": turns }));
  const id = await add(home, workspace.path, "--on-change", "src", "--allow", "write,execute,delegate", ...model.flags);
  await home.qi(["watch", "fire", id]);
  await reaches(home, id, { runs: 1 });
  await sleep(2500);
  expect([await home.json(["watch", "stop", id]), workspace.read("src/a")]).toMatchObject([
    { occurrences: 1 },
    "child\n",
  ]);
});

test("a program that answers each Run with a change wakes the watcher only three times more", async () => {
  const workspace = home.workspace({ "src/log": "" });
  const log = () => {
    workspace.write("src/log", `${model.requests.length}`);
    return write(`out${model.requests.length}`, "");
  };
  const model = await scripted(routed({ "": [log] }));
  const id = await add(home, workspace.path, "--on-change", "src", "--allow", "write", ...model.flags);
  await home.qi(["watch", "fire", id]);
  await reaches(home, id, { runs: 4 });
  await sleep(2500);
  expect(await home.json(["watch", "stop", id])).toMatchObject({ occurrences: 4 });
});

sandboxed("a condition that stopping the services cuts off is run again, with no network in Ask mode", async () => {
  const own = ownHome();
  const [workspace, model, wait] = [own.workspace(), await scripted(["ok"]), markedSleep()];
  const condition = `test -e go || ${wait.command}; ! (exec 3<>/dev/tcp/127.0.0.1/${new URL(model.url).port})`;
  const id = await add(
    own,
    workspace.path,
    "--on-event",
    "e",
    "--if",
    condition,
    "--mode",
    "ask",
    "--allow",
    "network",
    ...model.flags,
  );
  await own.qi(["watch", "fire", id]);
  await until(wait.running);
  await own.qi(["services", "stop"]);
  workspace.write("go", "");
  expect(await reaches(own, id, { running: false })).toMatchObject({ runs: 1, occurrences: 1 });
});

test("a watcher expires at its time", async () => {
  const id = await add(
    home,
    home.workspace().path,
    "--on-event",
    "never",
    "--for",
    "1s",
    ...(await scripted([])).flags,
  );
  expect(await reaches(home, id, { status: "expired" })).toMatchObject({ occurrences: 0 });
});

test.each([
  [[], "Say when the watcher should wake"],
  [["--every", "10ms"], "at least 1s"],
  [["--every", "8d"], "longer --for"],
  [["--every", "1h", "--for", "91d"], "at most 90d"],
  [["--cron", "9am"], "five fields"],
  [["--cron", "0 0 30 2 *"], "no time"],
  [["--on-change", "../x"], "outside the workspace"],
  [["--every", "1h", "--quiet-hours", "22-7"], "--notify"],
  [["--every", "1h", "--notify", "true", "--quiet-hours", "25-7"], "times of day"],
  [["--every", "1h", "--add-dir", "/absent"], "/absent"],
])("qi watch add %j is refused, and keeps no key", async (flags, why) => {
  const args = ["watch", "add", "x", "--base-url", "http://127.0.0.1:1/v1", "--model", "m", ...flags];
  expect(await home.qi(args, { cwd: home.workspace().path })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(why),
  });
  expect(home.heldKeys()).toEqual([]);
});

test("a ban that is added later holds for a watcher, whether by a command or by hand", async () => {
  const own = ownHome();
  const cwd = own.workspace({ "customers/a": "private", b: "private", c: "open" }).path;
  const model = await scripted([[read("customers/a"), read("b"), read("c")], "done"]);
  const id = await add(own, cwd, "--on-event", "go", ...model.flags);
  await own.qi(["policy", "add", "paths.deny_read", join(cwd, "customers")], { cwd });
  writeFileSync(join(own.path, "config.toml"), '[Paths]\nsensitive = ["b"]\n', { flag: "a" });
  await own.qi(["watch", "fire", id]);
  await reaches(own, id, { runs: 1 });
  expect(model.results().map((text) => /private|open/.exec(text)?.[0])).toEqual([undefined, undefined, "open"]);
});

test("a watcher's worktree is kept if the model wrote its result among the build output", async () => {
  const own = ownHome();
  const workspace = own.workspace({ ".gitignore": "out\n" }).commit();
  const model = await scripted([write("out/report.md", "news"), "done"]);
  const id = await add(own, workspace.path, "--on-event", "go", "--worktree", "--allow", "write", ...model.flags);
  await own.qi(["watch", "fire", id]);
  await reaches(own, id, { runs: 1 });
  const [{ session }] = await own.json(["watch", "inbox"]);
  await own.qi(["worktree", "apply", session]);
  expect(workspace.read("out/report.md")).toBe("news");
});
