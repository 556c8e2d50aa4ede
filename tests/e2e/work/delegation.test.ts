import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { lines, until } from "../../support/home.ts";
import { applyChild, call, delegate, edit, type Request, read, routed, sh, write } from "../../support/model.ts";
import { KEY, startPricedModel } from "../../support/priced.ts";
import { markedSleep } from "../../support/processes.ts";
import { fileHome, gate, ownHome, run, sandboxed, sharedHome, startRun } from "../../support/qi.ts";

const home = fileHome();
const ALL = ["--allow", "write,execute,delegate"];
const PARENT = "do the task";
const TEXT = "one\ntwo\nthree\nfour\nfive\nsix\n";
const firstOf = (requests: Request[], words: string) =>
  requests.find(({ body }) => body.messages[1].content?.includes(words))?.body;
const outcomesOf = async (session: string, at = home) =>
  (await at.log(session)).flatMap(({ type, outcome, code }) =>
    type === "action.settled" ? `${outcome} ${code ?? ""}`.trim() : [],
  );

sandboxed(
  "children work at once from the uncommitted files, and their diffs come back to be applied, merged and undone",
  async () => {
    const workspace = home.workspace({ "a.txt": "old\n" }).commit();
    workspace.write("a.txt", TEXT);
    const arrived = new Set();
    const together = (name: string, answer) => () => until(() => arrived.add(name).size === 3).then(() => answer);
    const unchanged = (request: Request) => (workspace.read("a.txt") === TEXT ? applyChild(0)(request) : "too early");
    const artifact = ({ body }: Request) => read(/artifact:\/\/\w+/.exec(JSON.stringify(body))?.[0] ?? "");
    const turns = routed({
      [PARENT]: [delegate("TOP", "END", "CLASH"), unchanged, applyChild(1), applyChild(2), artifact, "Merged."],
      TOP: [together("top", [edit("a.txt", "one", "ONE"), sh("cat a.txt")]), "Changed the top."],
      END: [
        together("end", sh("sed -i s/six/SIX/ a.txt; echo new > b.txt; git checkout -qb side")),
        "Changed the end.",
      ],
      CLASH: [together("clash", [edit("a.txt", "one", "1"), write("c.txt", ""), sh("ls")]), "Clashed."],
    });
    const done = await run(home, workspace, turns, ALL);
    expect([done.code, done.outcomes]).toEqual([
      0,
      ["completed", "completed", "completed", "failed CONFLICT", "completed"],
    ]);
    expect([workspace.read("a.txt"), workspace.read("b.txt"), workspace.read("c.txt")]).toEqual([
      TEXT.replace("one", "ONE").replace("six", "SIX"),
      "new\n",
      undefined,
    ]);
    expect(done.settled[0].output).toMatch(/Changed the top.*\+ONE.*Changed the end/s);
    expect(done.settled[4].output).toMatch(/Changed the top.*\+ONE/s);
    expect(done.result.usage.output).toBe(130);
    const brief = firstOf(done.model.requests, "TOP");
    expect(JSON.stringify(brief?.messages.slice(1))).not.toContain(PARENT);
    expect(
      brief?.tools.map((each) => each.function.name).filter((name) => /delegate|apply|ask|plan|remember/.test(name)),
    ).toEqual([]);
    expect([home.worktrees(), workspace.git("branch", "--format=%(refname:short)")]).toEqual(["", "main\n"]);

    const [{ child }] = done.of("child.ended").filter(({ changed, child }) => changed === 1 && child);
    expect((await home.qi(["diff", child])).stdout).toContain("+ONE");
    for (const id of [done.session, child]) expect(await home.json(["audit", id])).toMatchObject({ ok: true });
    expect((await home.qi(["resume", child])).stderr).toContain(`is a child of ${done.session}`);
    expect((await run(home, workspace, ["ok"], ["--continue"])).session).toBe(done.session);
    await home.qi(["undo", done.session]);
    expect([workspace.read("a.txt"), workspace.read("b.txt")]).toEqual([TEXT, undefined]);
    await home.qi(["sessions", "delete", done.session]);
    expect(await home.json(["sessions", "list"], { cwd: workspace.path })).toEqual([]);
  },
);

sandboxed("in Plan mode neither a child nor the shell writes", async () => {
  const workspace = home.workspace({ a: "" });
  const turns = routed({
    [PARENT]: [delegate("CHILD"), sh("echo x > m"), "ok"],
    CHILD: [[write("m", "x"), sh("echo x > m"), read("a")], "refused"],
  });
  const done = await run(home, workspace, turns, [...ALL, "--mode", "plan"]);
  expect(done.outcomes).toEqual(["completed", "denied MODE_DENIED"]);
  expect(await outcomesOf(done.of("child.started")[0].child)).toEqual([
    "denied MODE_DENIED",
    "denied MODE_DENIED",
    "completed",
  ]);
  expect([readdirSync(workspace.path), done.of("child.started")[0].writes]).toEqual([["a"], false]);
});

test("delegating needs its grant, goes one level deep, takes four tasks, and passes on the parent's bans", async () => {
  const workspace = home.workspace({ ".env": "A=1", ".qi/policy.toml": '[paths]\ndeny_write = ["db"]' });
  expect((await run(home, workspace, [delegate("x"), "no"])).outcomes).toEqual(["denied NOT_GRANTED"]);
  const turns = routed({
    [PARENT]: [
      delegate("1", "2", "3", "4", "5"),
      call("apply", { id: "0".repeat(12) }),
      delegate("CHILD"),
      call("delegate", { tasks: ["READER"], read_only: true }),
    ],
    CHILD: [[delegate("GRANDCHILD"), read(".env"), write("db/x", ""), sh("true"), write(workspace.at("own"), "")]],
    READER: [write("m", "")],
  });
  const done = await run(home, workspace, turns, ["--allow", "write,delegate"]);
  expect(done.outcomes).toEqual(["failed INVALID_ARGUMENTS", "failed NOT_FOUND", "completed", "completed"]);
  const [writer, reader] = done.of("child.started").map(({ child }) => child);
  expect(await outcomesOf(writer)).toEqual([
    "denied NOT_GRANTED",
    "denied SENSITIVE_PATH",
    "denied PROTECTED_PATH",
    "denied NOT_GRANTED",
    "completed",
  ]);
  expect([await outcomesOf(reader), readdirSync(workspace.path)]).toEqual([["denied NOT_GRANTED"], [".env", ".qi"]]);
});

sandboxed("a child of a Run in a worktree starts from that worktree, and its diff goes there", async () => {
  const workspace = home.workspace({ a: "user\n" });
  const turns = routed({
    [PARENT]: [
      edit("a", "user", "parent"),
      call("delegate", { tasks: ["READER"], read_only: true }),
      delegate("WRITER"),
      applyChild(0),
    ],
    READER: [sh("cat a; touch b"), ({ body }) => body.messages.at(-1)?.content ?? ""],
    WRITER: [sh("sed -i s/parent/child/ a")],
  });
  const done = await run(home, workspace, turns, [...ALL, "--worktree"]);
  expect([done.code, workspace.read("a")]).toEqual([0, "user\n"]);
  expect(done.settled[1].output).toMatch(/parent.*Read-only/s);
  await home.qi(["worktree", "apply", done.session]);
  expect([readdirSync(workspace.path), workspace.read("a"), home.worktrees()]).toEqual([["a"], "child\n", ""]);
});

test("[delegate] bounds a child's Steps, context and time, roles.delegate names its model, and the parent pays", async () => {
  const own = sharedHome();
  const cwd = own.workspace().path;
  const turns = routed({
    [PARENT]: [delegate("LOOPS"), delegate("LOOPS"), delegate("LOOPS")],
    HANGS: [gate("late").turn],
    LOOPS: ["a", "b", "c", "d"].map((name) => read(name)),
    waits: [delegate("HANGS")],
  });
  const settings = 'context_window_tokens = 40000\n[roles]\ndelegate = "p/small"\n[delegate]\nmax_steps_percent = 30\n';
  const model = await startPricedModel(own, turns, settings);
  const flags = ["--json", "--allow", "delegate", "--max-steps", "10"];
  const events = lines((await own.qi(["run", PARENT, ...flags, "--max-cost", "7"], { cwd })).stdout);
  const ended = events.filter(({ type }) => type === "child.ended");
  expect(ended).toMatchObject([
    { reason: "budget", steps: 3, costUsd: 3 },
    { reason: "budget", steps: 2, costUsd: 2 },
  ]);
  expect(events.at(-1)).toMatchObject({ reason: "budget", costUsd: 7 });
  expect((await own.log(ended[0].child)).find(({ options }) => options).options).toMatchObject({
    windowTokens: 20_000,
    maxTimeMs: 300_000,
  });
  expect(model.requests[1]).toMatchObject({ body: { model: "small" }, headers: { authorization: `Bearer ${KEY}` } });

  await startPricedModel(own, turns, "[delegate]\nwall_time_ms = 300");
  const timed = lines((await own.qi(["run", "waits", ...flags], { cwd })).stdout);
  expect(timed.find(({ type }) => type === "action.settled").output).toContain("budget of time is spent");
  expect(timed.at(-1).status).toBe("completed");
});

sandboxed("cancelling the parent cancels its children, and leaves no process or worktree", async () => {
  const sleep = markedSleep();
  const turns = routed({
    [PARENT]: [delegate("SLEEPS", "THINKS")],
    SLEEPS: [sh(sleep.command)],
    THINKS: [gate("").turn],
  });
  const live = await startRun(home, home.workspace(), turns, ALL);
  await until(() => sleep.running() && live.model.requests.length === 3);
  live.child.kill("SIGINT");
  const done = await live.finished();
  expect([done.code, done.outcomes, done.of("child.ended").map(({ status }) => status)]).toEqual([
    130,
    ["cancelled RUN_STOPPED"],
    ["cancelled", "cancelled"],
  ]);
  expect([sleep.running(), home.worktrees()]).toEqual([false, ""]);
});

sandboxed("a child's indeterminate effect is its parent's", async () => {
  const own = ownHome();
  const sleep = markedSleep();
  const live = await startRun(
    own,
    own.workspace(),
    routed({ [PARENT]: [delegate("SLEEPS")], SLEEPS: [sh(sleep.command)] }),
    ALL,
  );
  await until(sleep.running);
  process.kill((await own.pids()).executor, "SIGKILL");
  const done = await live.finished();
  expect([done.result.reason, done.outcomes, own.worktrees()]).toEqual([
    "indeterminate",
    ["indeterminate CHILD_INDETERMINATE"],
    "",
  ]);
  expect((await own.qi(["reconcile", done.session])).stdout).toContain(done.of("child.ended")[0].child);
});

sandboxed("a sensitive file that the best attempt made is not applied, and the user is told where it is", async () => {
  const turns = routed({ "": [[write("a", "1"), write("test.key", "made")], "Done."] });
  const workspace = home.workspace();
  const { stderr } = await run(home, workspace, turns, [...ALL, "--best-of", "2"]);
  const [, copy] = /stay in (\S+): test.key/.exec(stderr) ?? [];
  expect([workspace.read("a"), workspace.read("test.key")], stderr).toEqual(["1", undefined]);
  expect(readdirSync(copy), stderr).toContain("test.key");
});
