import { createHash } from "node:crypto";
import { expect, test } from "vitest";
import { lines } from "../../support/home.ts";
import { call, plan, read, sh, write } from "../../support/model.ts";
import { startPricedModel } from "../../support/priced.ts";
import { run, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const PLANNING = ["--mode", "plan"];
const [FIRST, SECOND] = ["# Greet\n1. Write a.txt", "# Greet\n1. Write b.txt"];
const hash = (text: string) => createHash("sha256").update(text).digest("hex");

test("a plan parks for review, outlasts a restart, is revised, and once accepted runs with a clean context", async () => {
  const workspace = home.workspace({ "notes.txt": "RESEARCHED" });
  const research = [read("notes.txt"), call("todo", { items: [{ title: "STALE TODO" }] })];
  const first = await run(home, workspace, [research, plan(FIRST), "Planned."], PLANNING);
  const { session } = first;
  expect([first.code, first.result.reason, first.outcomes]).toEqual([3, "review", Array(3).fill("completed")]);
  expect(first.result.plan).toEqual({ revision: hash(FIRST), text: FIRST });
  expect(first.lastLine).toContain(`qi plan accept ${session} --allow write,execute`);

  await home.qi(["services", "stop"]);
  expect((await home.qi(["plan", "show", session])).stdout).toBe(`${FIRST}\n`);
  const again = await home.qi(["resume", session]);
  expect([again.code, again.stdout, (await home.log(session)).length]).toEqual([3, `${FIRST}\n`, first.events.length]);

  const second = await run(home, workspace, [plan(SECOND), "ok"], [], {
    command: ["plan", "revise", session, "use b"],
  });
  expect([second.code, second.result.plan.text]).toEqual([3, SECOND]);
  expect(JSON.stringify(second.model.requests[0].body.messages)).toMatch(/RESEARCHED.*use b/);
  const stale = await home.qi(["plan", "accept", session, "--revision", hash(FIRST).slice(0, 12)]);
  expect([stale.code, stale.stderr]).toEqual([2, expect.stringContaining("not the plan's latest revision")]);

  const accept = { command: ["plan", "accept", session] };
  const done = await run(home, workspace, [write("b.txt", "hi"), "Done."], ["--allow", "write"], accept);
  expect([done.code, workspace.read("b.txt"), done.result.openTodos]).toEqual([0, "hi", []]);
  const [reviewed, started] = [done.of("plan.reviewed")[0], done.of("run.started")[0]];
  expect([reviewed.verdict, reviewed.revision, started.seq, started.time]).toEqual([
    "accepted",
    hash(SECOND),
    reviewed.seq + 1,
    reviewed.time,
  ]);
  const [, ...conversation] = done.model.requests[0].body.messages;
  expect(conversation).toEqual([{ role: "user", content: expect.stringContaining(SECOND) }]);
  expect(conversation[0].content).not.toMatch(/RESEARCHED|a\.txt|Mode: plan/);

  expect((await home.qi(["plan", "accept", session])).code).toBe(2);
  expect(await home.json(["plan", "show", session, "--revision", hash(FIRST).slice(0, 6)])).toMatchObject({
    text: FIRST,
    revisions: [{ status: "returned" }, { status: "accepted" }],
  });
});

test("accepting a plan grants nothing", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [plan(FIRST), "ok"], PLANNING);
  const done = await run(home, workspace, [write("a.txt", ""), "no"], ["--accept"], { command: ["resume", session] });
  expect([done.result.reason, done.outcomes, done.of("plan.reviewed").length]).toEqual([
    "denied",
    ["denied NOT_GRANTED"],
    1,
  ]);
});

test("a rejected plan starts nothing, waits no more, and the model hears of it", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [plan(FIRST), "ok"], PLANNING);
  expect((await home.qi(["plan", "reject", session])).code).toBe(0);
  expect(await home.json(["sessions", "show", session])).toMatchObject({ status: "cancelled", runs: 1 });
  expect((await home.qi(["plan", "accept", session])).stderr).toContain("no plan that waits");
  const next = await run(home, workspace, ["an answer"], [...PLANNING, "--continue"]);
  expect([next.code, next.model.requests[0].body.messages.at(-1)?.content]).toEqual([
    0,
    expect.stringContaining("rejected"),
  ]);
});

test("only plan mode takes a plan, and no file holds it", async () => {
  const workspace = home.workspace();
  expect((await run(home, workspace, [plan(FIRST), "ok"])).outcomes).toEqual(["failed INVALID_ARGUMENTS"]);
  const planned = await run(
    home,
    workspace,
    [[plan(" "), plan(FIRST), sh("touch m")], "ok"],
    [...PLANNING, "--allow", "write,execute"],
  );
  expect([planned.result.reason, planned.outcomes]).toEqual([
    "review",
    ["failed INVALID_ARGUMENTS", "completed", "denied MODE_DENIED"],
  ]);
  expect(planned.result.next).toBe(`qi plan accept ${planned.session}`);
  expect((await run(home, workspace, [call("find", { glob: "*" }), "ok"])).model.results()).toEqual([
    expect.stringMatching(/^\(?no/i),
  ]);
});

test("the planner writes the plan, and the usual model carries it out", async () => {
  const cwd = home.workspace().path;
  const model = await startPricedModel(home, [plan(FIRST), "ok", "done"], '[roles]\nplanner = "p/thinker"');
  const [{ session }] = lines((await home.qi(["run", "x", "--json", ...PLANNING], { cwd })).stdout);
  expect((await home.qi(["plan", "accept", session])).code).toBe(0);
  expect(model.requests.map(({ body }) => body.model)).toEqual(["thinker", "thinker", "m"]);
});
