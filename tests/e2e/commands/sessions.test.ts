import { existsSync, mkdirSync, readdirSync, renameSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { lines } from "../../support/home.ts";
import { edit, sh, write } from "../../support/model.ts";
import { fileHome, gate, ownHome, run, sandboxed, scripted, startRun } from "../../support/qi.ts";

const home = fileHome();
const WRITE = ["--allow", "write"];
const ids = async (own, ...flags) => (await own.json(["sessions", "list", "--all", ...flags])).map(({ id }) => id);

test("a fork has the conversation up to its Run, goes its own way, and stands without its parent", async () => {
  const workspace = home.workspace({ f: "0" });
  const { session } = await run(home, workspace, [edit("f", "0", "1"), "first answer"], WRITE);
  await run(home, workspace, ["second answer"], [...WRITE, "--continue"]);
  const fork = (await home.qi(["sessions", "fork", session, "--run", "r1"])).stdout.trim();
  expect((await home.qi(["sessions", "fork", session, "--run", "r9"])).code).toBe(2);
  await home.qi(["sessions", "delete", session]);
  const { model } = await run(home, workspace, [write("g", ""), "done"], [...WRITE, "--session", fork]);
  expect(JSON.stringify(model.requests[0].body)).toMatch(/^(?!.*second answer).*first answer/);
  expect(await home.json(["audit", fork])).toMatchObject({ ok: true, effects: 2 });
  await home.qi(["undo", fork, "--run", "r1"]);
  expect(workspace.read("f")).toBe("0");
});

test("an export is the log as JSON lines, or Markdown in which all that was said is fenced", async () => {
  const { session, events } = await run(home, home.workspace(), [write("a", "1"), "```\n<script>\n# heading"], WRITE);
  expect(lines((await home.qi(["sessions", "export", session, "--format", "jsonl"])).stdout)).toEqual(events);
  const { stdout } = await home.qi(["sessions", "export", session]);
  expect(stdout).toMatch(/## Run r1.*do the task.*\*\*a1\*\* completed.*\*\*Run completed\*\*, not verified/s);
  expect(stdout).toContain("````\n```\n<script>\n# heading\n````");
});

test("archive and restore move a whole Session, and a crash in between loses nothing", async () => {
  const own = ownHome();
  const workspace = own.workspace();
  const { session, events } = await run(own, workspace, [write("a", ""), "done"], WRITE);
  const place = own.sessionPath(session);
  await own.qi(["sessions", "archive", session]);
  expect([await ids(own), await ids(own, "--archived"), existsSync(place)]).toEqual([[], [session], false]);
  expect(await own.log(session)).toEqual(events);
  expect(await own.qi(["run", "x", "--session", session, ...(await scripted([])).flags])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("qi sessions restore"),
  });
  await own.qi(["sessions", "restore", session]);
  expect([(await own.qi(["undo", session])).code, workspace.read("a")]).toEqual([0, undefined]);

  // The rename is the one step; the catalog hears of it afterwards, or at the next start.
  await own.qi(["services", "stop"]);
  const shelf = join(dirname(place), "../archives");
  mkdirSync(shelf, { recursive: true });
  renameSync(place, join(shelf, session));
  expect([await ids(own), await ids(own, "--archived")]).toEqual([[], [session]]);
  await own.qi(["sessions", "restore", session]);
  expect((await own.json(["audit", session])).ok).toBe(true);
});

test("a Session with a live Run is neither archived nor deleted", async () => {
  const held = gate("done");
  const live = await startRun(home, home.workspace(), [held.turn]);
  const { session } = await live.seen("step.started");
  for (const verb of ["archive", "delete"])
    expect(await home.qi(["sessions", verb, session])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("in use"),
    });
  held.open();
  expect((await live.finished()).code).toBe(0);
});

sandboxed("usage shows where the space is, and prune and delete free it", async () => {
  const own = ownHome();
  const fill = sh('head -c 3000000 /dev/urandom | tee /tmp/x > "$XDG_CACHE_HOME/x"');
  const { session } = await run(own, own.workspace(), [fill, "done"], ["--allow", "write,execute"]);
  expect(await own.json(["sessions", "usage"])).toMatchObject({
    reclaimableBytes: expect.toSatisfy((bytes) => bytes > 6e6),
    sessions: [{ id: session }],
  });
  expect((await own.json(["sessions", "prune"])).freedBytes).toBeGreaterThan(6e6);
  await own.qi(["sessions", "delete", session]);
  expect([await ids(own), own.sessionPath(session), readdirSync(join(own.path, "state/trash"))]).toEqual([
    [],
    "/absent",
    [],
  ]);
});
