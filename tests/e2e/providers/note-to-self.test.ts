// Claude loses its thinking at a compaction, so it first answers its latest results with a note to itself.
import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { call, read, write } from "../../support/model.ts";
import { sharedHome } from "../../support/qi.ts";
import { runWith, startWire, USAGE, type WireTurn } from "../../support/wires.ts";

const home = sharedHome();
const NOTE = "The fault is in b. I will mend it next.";
const FIRST_TURNS = [
  { thought: "t1", calls: [read("a")] },
  { thought: "t2", calls: [read("b"), call("compact")] },
  { text: "Decisions: none." },
];

async function runOnClaude(turns: WireTurn[], model = "claude-opus-5-5") {
  const workspace = home.workspace({ a: "text of a", b: "text of b" });
  const server = await startWire("anthropic", turns);
  const config = `[providers.anthropic]\nbase_url = "${server.url}"\n`;
  const runOn = (...flags: string[]) => runWith(home, workspace.path, config, [...flags, "--model", model]);
  return { ...(await runOn("--allow", "write")), workspace, requests: server.requests, config };
}

/** Lists each message as its role and the types of its blocks. */
function outline({ body }) {
  return body.messages.map(({ role, content }) => `${role}: ${content.map(({ type }) => type).join(" ")}`);
}

test("the results go back with their thinking, and the compacted conversation goes on from the note", async () => {
  const { result, requests, of } = await runOnClaude([...FIRST_TURNS, { text: NOTE }, { text: "Done." }]);
  expect([result.text, requests.length]).toEqual(["Done.", 5]);

  const [, before, summary, asked, after] = requests;
  // What tools printed reaches the summarising Claude only as a tool's result.
  expect(outline(summary)).toEqual(["user: text", "assistant: tool_use", "user: tool_result"]);
  expect(summary.body.messages.map((message) => JSON.stringify(message).includes("text of a"))).toEqual([
    false,
    false,
    true,
  ]);
  expect(summary.body.tool_choice).toEqual({ type: "none" });
  expect(outline(asked).slice(-3)).toEqual([
    "assistant: thinking tool_use tool_use",
    "user: tool_result tool_result",
    "system: text",
  ]);
  // Other tools or another choice of tools would empty the provider's cache.
  expect({ ...asked.body, messages: [] }).toEqual({ ...before.body, messages: [] });

  expect(outline(after)).toEqual([
    "user: text",
    "assistant: tool_use tool_use",
    "user: tool_result tool_result",
    "assistant: text",
    "user: text",
  ]);
  expect(after.body.messages[3].content[0].text).toBe(NOTE);
  expect(after.text).toContain("text of b");
  expect(after.text).not.toContain("about to be compacted");
  expect(of("context.compacted")[0].usage.input).toBe(2 * USAGE.input);
  expect(result.usage.input).toBe(5 * USAGE.input);
});

test("a call beside the note is not run", async () => {
  const noteWithCall = { text: NOTE, calls: [write("early", "x")] };
  const { result, requests, workspace } = await runOnClaude([...FIRST_TURNS, noteWithCall, { text: "Done." }]);
  expect([result.text, existsSync(workspace.at("early"))]).toEqual(["Done.", false]);
  expect(outline(requests[4]).at(-2)).toBe("assistant: text");
});

test("if the request for the note fails, the Run goes on without it", async () => {
  const refuse = (response) => response.writeHead(403).end("not today");
  const { result, requests } = await runOnClaude([...FIRST_TURNS, refuse, { text: "Done." }]);
  expect(result.text).toBe("Done.");
  expect(outline(requests[4]).at(-1)).toBe("user: tool_result tool_result");
});

test("a model that keeps its thinking is asked for no note", async () => {
  const { result, requests } = await runOnClaude([...FIRST_TURNS, { text: "Done." }], "claude-haiku-4-5");
  expect([result.text, requests.length]).toEqual(["Done.", 4]);
  expect(outline(requests[3])).toContain("assistant: thinking tool_use tool_use");
});

test("a compaction after the model's answer needs no note", async () => {
  const turns = [{ thought: "t1", calls: [read("a")] }, { thought: "t2", text: "Done." }, { text: "Decisions: none." }];
  const { result, requests, workspace, config } = await runOnClaude(turns);
  const file = home.workspace({ "c.toml": config }).at("c.toml");
  const compacted = await home.qi(["compact", result.session, "--config", file], { cwd: workspace.path });
  expect([compacted.code, requests.length], compacted.stderr).toEqual([0, 3]);
});
