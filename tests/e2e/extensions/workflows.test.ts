import { expect, test } from "vitest";
import { qiRunnerIn } from "../../support/extensions.ts";
import { until } from "../../support/home.ts";
import { call, delegate, edit, read, routed, sh, write } from "../../support/model.ts";
import { killEverything } from "../../support/processes.ts";
import { gate, run, sandboxed, scripted, sharedHome, startRun } from "../../support/qi.ts";

const home = sharedHome();
const by = (name: string) => ({ command: ["workflow", "run", name, "do the task"] });
const node = (id: string, more: string) => `[[nodes]]\nid = "${id}"\nprompt = "Part ${id}."\n${more}\n`;
const visited = (events) => events.flatMap(({ workflow }) => (workflow && !workflow.checking ? workflow.node : []));
const FIXING = ["--allow", "write,execute", "--verify", "sh check"];

sandboxed("bugfix follows the check and the model's choices, ends verified, and is one undo", async () => {
  const workspace = home.workspace({ a: "wrong\n", check: "grep -q right a" });
  const turns = [
    ...[sh("cat a"), "It says wrong.\n\n**Choice:** Reproduced."],
    ...[read("a"), edit("a", "wrong", "still"), "Fixed."],
    ...[edit("a", "still", "right?"), "Fixed now."],
    ...[edit("a", "?", ""), "A stray sign.\nChoice: revise"],
    ...[edit("a", "?", ""), "Removed."],
    "All is well.\nChoice: approve",
  ];
  const { events, result, model, session, outcomes, stderr } = await run(home, workspace, turns, FIXING, by("bugfix"));
  expect(stderr).toContain("1 file changed: a\n");
  expect(visited(events), result.message).toEqual(["reproduce", "fix", "fix", "review", "fix", "review"]);
  expect(outcomes).toContain("denied TOOL_NOT_ALLOWED");
  expect(JSON.stringify(model.requests[5]?.body.messages.slice(-3))).toMatch(/sh check/);
  expect(new Set(model.requests.map(({ body }) => JSON.stringify([body.messages[0], body.tools]))).size).toBe(1);
  expect(result).toMatchObject({
    status: "completed",
    verified: true,
    steps: turns.length,
    text: expect.stringContaining("All is well"),
  });
  expect(workspace.read("a")).toBe("right\n");
  expect((await home.qi(["audit", session])).code).toBe(0);
  await qiRunnerIn(home, workspace)("undo", session);
  expect(workspace.read("a")).toBe("wrong\n");
});

sandboxed("a stop parks the Run, and an answer takes it up at that node", async () => {
  const workspace = home.workspace({ a: "right", check: "true" });
  const model = await scripted(["It works for me.\nChoice: cannot"]);
  const first = await home.qi([...by("bugfix").command, ...FIXING, ...model.flags], { cwd: workspace.path });
  expect([first.code, first.stderr]).toEqual([
    3,
    expect.stringMatching(/◆ bugfix: reproduce\n.*stopped at reproduce.*--answer TEXT/s),
  ]);
  const session = /qi resume (\S+)/.exec(first.lastLine)?.[1] ?? "";
  const again = await run(
    home,
    workspace,
    ["Choice: reproduced", "ok", "Choice: approve"],
    ["--answer", "Try it on Monday."],
    { command: ["resume", session] },
  );
  expect([visited(again.events), again.result.verified]).toEqual([["reproduce", "fix", "review"], true]);
  expect(JSON.stringify(again.model.requests[0])).toContain("Try it on Monday.");
});

test("a loop is bounded by its nodes, and by the Run's steps", async () => {
  const workspace = home.workspace({
    ".qi/workflows/Loop.toml": `\ufeffmax_nodes = 4\r\n${node("A", 'choices = { Done = "end" }')}`,
  });
  const nodes = await run(home, workspace, ["I will not choose."], [], by("loop"));
  expect([nodes.model.requests.length, nodes.result.reason, nodes.result.message]).toEqual([
    4,
    "budget",
    expect.stringContaining("4 nodes"),
  ]);
  const steps = await run(home, workspace, ["I will not choose."], ["--max-steps", "2"], by("loop"));
  expect([steps.model.requests.length, steps.result.reason]).toEqual([2, "budget"]);
});

sandboxed("a node's tools only narrow, also for its commands, programs and children", async () => {
  const workspace = home.workspace({
    ".qi/workflows/greedy.toml": node("a", 'tools = ["write", "shell", "fetch"]\nnext = "end"'),
    ".qi/workflows/narrow.toml": node("a", 'tools = ["shell", "codeact", "delegate"]\nnext = "end"'),
  });
  const greedy = await run(home, workspace, [[write("m", ""), sh("touch m")], "no"], [], by("greedy"));
  expect(greedy.outcomes.map((each) => each.split(" ")[0])).toEqual(["denied", "denied"]);
  const turns = routed({
    "do the task": [
      [sh("touch m"), call("codeact", { code: 'await tools.write({ path: "m", content: "" })' })],
      delegate("help"),
      "no",
    ],
    help: [write("m", ""), "no"],
  });
  const { outcomes, of } = await run(
    home,
    workspace,
    turns,
    ["--allow", "write,execute,delegate", "--codeact"],
    by("narrow"),
  );
  expect(outcomes.slice(0, 3)).toEqual(["failed NONZERO_EXIT", "failed PROGRAM_FAILED", "denied TOOL_NOT_ALLOWED"]);
  expect((await home.log(of("child.started")[0].child)).find(({ type }) => type === "action.settled").outcome).toBe(
    "denied",
  );
  expect(workspace.read("m")).toBeUndefined();
});

sandboxed("after a power cut it goes on at the same node, as it was declared, and repeats no effect", async () => {
  const file = ".qi/workflows/three.toml";
  const workspace = home.workspace({
    [file]: node("a", 'next = "b"') + node("b", 'next = "c"') + node("c", 'next = "end"'),
  });
  const live = await startRun(
    home,
    workspace,
    [sh("echo a >>log"), "ok", sh("echo b >>log"), gate("never").turn],
    ["--allow", "write,execute"],
    by("three"),
  );
  const { session } = await live.seen("run.started");
  await until(() => live.model.requests.length === 4);
  await killEverything(home, live.child);
  workspace.write(file, "broken");
  const { events, result } = await run(home, workspace, ["ok", sh("echo c >>log"), "ok"], [], {
    command: ["resume", session],
  });
  expect([visited(events), result.status, workspace.read("log")]).toEqual([["b", "c"], "completed", "a\nb\nc\n"]);
});

test("a mistake in a workflow is named, and nothing runs", async () => {
  const model = await scripted([]);
  for (const [text, message] of [
    [node("a", 'next = "b"'), /node a leads to b, which is no node. Use one of: a, end, stop/],
    [node("a", 'passed = "end"'), /needs exactly one of these/],
    [node("a", 'next = "a"').repeat(2), /id that is taken/],
    [node("a", 'next = "end"\nallow = ["write"]'), /unknown key nodes\.0\.allow/],
    [`version = 2\n${node("a", 'next = "end"')}`, /newer Qi/],
    [node("a", 'passed = "end"\nfailed = "a"'), /Give one with --verify/],
    ["", /\[\[nodes\]\]/],
  ] as const) {
    const { code, stderr } = await home.qi([...by("w").command, ...model.flags], {
      cwd: home.workspace({ ".qi/workflows/w.toml": text }).path,
    });
    expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
  }
  expect((await home.qi([...by("w").command, ...model.flags], { cwd: home.workspace().path })).stderr).toContain(
    "Use one of: bugfix",
  );
  expect(model.requests).toEqual([]);
});
