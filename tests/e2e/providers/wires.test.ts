// A Run on each wire, and what the kernel makes of replies and faults. tests/unit/gateway checks every wire in detail.
import { setTimeout as sleep } from "node:timers/promises";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { call, read, write } from "../../support/model.ts";
import { sharedHome } from "../../support/qi.ts";
import { frames, runWith, startWire, USAGE, WIRES } from "../../support/wires.ts";

const home = sharedHome();
const MODEL = 'model = "m"\n';
const refuse =
  (status: number, error: object, headers = {}) =>
  (response) =>
    response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify({ error }));

describe.each(Object.keys(WIRES))("%s", (name) => {
  const wire = WIRES[name];

  test("calls, results, text and tokens arrive, with this provider's key and nothing ambient", async () => {
    const server = await startWire(name, [
      { text: "先看看", calls: [read("a"), read("b")] },
      { text: "one ha", cut: true },
      { text: "lf 😀" },
    ]);
    const ambient = {
      OPENAI_ORG_ID: "ambient",
      ANTHROPIC_AUTH_TOKEN: "ambient",
      GOOGLE_API_KEY: "ambient",
      OPENAI_API_KEY: "ambient",
    };
    const config = `${MODEL}max_output_tokens = 4321\n${server.entry}api_key_env = "MINE"`;
    const ran = await runWith(home, home.workspace({ a: "1", b: "2" }).path, config, ["--effort", "low"], {
      ...ambient,
      MINE: "the-key",
    });
    expect([ran.result.text, server.results()]).toEqual(["one half 😀", ["1", "2"]]);
    expect(ran.of("step.completed")[0]).toMatchObject({ text: "先看看", usage: USAGE, costUsd: null });
    const [{ url, headers, text }] = server.requests;
    expect([url, headers[wire.keyHeader], headers["user-agent"]]).toEqual([
      wire.path,
      expect.stringMatching(/the-key$/),
      expect.stringMatching(/^qi\//),
    ]);
    expect(JSON.stringify(headers)).not.toContain("ambient");
    expect(text).toMatch(/^(?=.*:4321\b)(?=.*"low")/is);
    if (name === "anthropic") expect(server.requests[2].text.match(/cache_control/g)).toHaveLength(3);
  });
});

describe("with the kernel", () => {
  const name = "anthropic";
  const wire = WIRES[name];

  test("thinking goes back whole, also after a restart, and only to where it came from", async () => {
    const server = await startWire(name, [
      { thought: "t1", calls: [read(".")] },
      { thought: "t2", text: "one" },
    ]);
    const cwd = home.workspace().path;
    const first = await runWith(home, cwd, MODEL + server.entry);
    expect(first.of("step.completed").map(({ reasoning }) => reasoning.text)).toEqual(["t1", "t2"]);
    await home.qi(["services", "restart", "model-gateway"]);
    for (const model of ["m", "other"])
      expect((await runWith(home, cwd, server.entry, ["--continue", "--model", model])).code).toBe(0);
    expect(server.requests.map(({ text }) => text.match(/signed:t\d/g)?.join())).toEqual([
      undefined,
      "signed:t1",
      "signed:t1,signed:t2",
      undefined,
    ]);
    expect(server.requests[0].headers[wire.keyHeader]).toBeUndefined();
  });

  test("after a compaction only Claude loses the thinking of the rounds that stay, and a summary is asked for with no tools", async () => {
    const server = await startWire(name, [
      { thought: "t1", calls: [read(".")] },
      { thought: "t2", calls: [call("compact")] },
      { text: "Decisions: none." },
      ...(name === "anthropic" ? [{ text: "A note to myself." }] : []),
      { thought: "t3", calls: [read(".")] },
      { text: "done" },
    ]);
    expect((await runWith(home, home.workspace().path, MODEL + server.entry)).code).toBe(0);
    const signed = server.requests.map(({ text }) => text.match(/signed:t\d/g)?.join());
    const afterwards =
      name === "anthropic" ? ["signed:t1,signed:t2", undefined, "signed:t3"] : ["signed:t2", "signed:t2,signed:t3"];
    expect(signed).toEqual([undefined, "signed:t1", undefined, ...afterwards]);
    expect(server.requests[2].text).not.toContain('"tools"');
  });

  test("a cut or failed stream is retried in plain sight and runs nothing; a slow one completes", async () => {
    const whole = wire.events({ text: "I will", calls: [{ ...write("a", ""), id: "x" }] });
    const slow = async (response) => {
      const events = wire.events({ text: "Whole." });
      for (const event of events) await sleep(2000 / events.length, response.write(`:\n${frames([event])}`));
      response.end();
    };
    const turns = [
      whole.slice(0, -1),
      [...whole.slice(0, -1), wire.failure({ type: "overloaded_error", message: "Overloaded" })],
      refuse(429, { message: "Slow down", details: [{ retryDelay: "0.007s" }] }),
      refuse(529, {}, { "retry-after-ms": "9" }),
      slow,
    ];
    const [server, workspace] = [await startWire(name, turns), home.workspace()];
    const { result, of } = await runWith(home, workspace.path, `${MODEL}${server.entry}idle_timeout_ms = 1500`, [
      "--allow",
      "write",
    ]);
    expect([result.text, workspace.read("a")]).toEqual(["Whole.", undefined]);
    expect(of("step.retried").map(({ waitMs, message }) => `${waitMs} ${message}`)).toEqual(
      [/^[56]\d\d .*ended before/, /^1[0-2]\d\d .*Overloaded/, /^7 .*Slow down/, /^9 /].map((pattern) =>
        expect.stringMatching(pattern),
      ),
    );
  });

  test("a bad key, an empty quota and an overflow are asked once, and the message says what to do", async () => {
    for (const [turn, reason, advice] of [
      [refuse(401, { message: "Bad key" }), "credentials", /Bad key.*qi login x/],
      [
        refuse(429, { message: "Limit", details: { error_code: "enforced_spend_limit_reached" } }),
        null,
        /Limit.*Add credit/,
      ],
      [refuse(400, { message: "The input token count (9) exceeds the maximum" }), "budget", /no longer fits/],
    ]) {
      const server = await startWire(name, [turn]);
      const { result } = await runWith(home, home.workspace().path, MODEL + server.entry);
      expect([result.reason, result.message, server.requests.length]).toEqual([
        reason,
        expect.stringMatching(advice),
        1,
      ]);
    }
  });
});

test("a Session goes through all four wires, whatever ids and malformed calls the earlier ones left", async () => {
  const cwd = home.workspace({ a: "1" }).path;
  const odd = { calls: [{ ...read("a"), id: "functions.read:0" }] };
  const broken = [
    {
      choices: [{ delta: { tool_calls: [{ function: { name: "read", arguments: '{"a' } }] }, finish_reason: "length" }],
    },
  ];
  let results = 0;
  for (const name of ["chat", "anthropic", "gemini", "responses", "chat"]) {
    const turns = results ? [{ thought: "t", calls: [read("a")] }, {}] : [odd, odd, broken];
    const server = await startWire(name, turns);
    const { code, stderr } = await runWith(home, cwd, MODEL + server.entry, results ? ["--continue"] : []);
    results += results ? 1 : 3;
    expect([code, server.results().length], stderr).toEqual([0, results]);
  }
});

test("an image that a tool read reaches Gemini 3 inside its result, and a note follows the results", async () => {
  const picture = sharp({ create: { width: 8, height: 8, channels: 3, background: "red" } });
  const cwd = home.workspace({ "a.png": await picture.png().toBuffer(), b: "2" }).path;
  const server = await startWire("gemini", [{ calls: [read("a.png"), read("b")] }]);
  // The second Step is the last, so a note about the budget follows the results.
  await runWith(home, cwd, server.entry, ["--model", "gemini-3.8-flash", "--max-steps", "2"]);
  const image = { inlineData: { mimeType: "image/png", data: expect.any(String) } };
  expect(server.requests[1].body.contents.slice(2)).toEqual([
    {
      role: "user",
      parts: [
        { functionResponse: { id: "c1", name: "read", response: { output: expect.any(String) }, parts: [image] } },
        { functionResponse: { id: "c2", name: "read", response: { output: "2" } } },
      ],
    },
    { role: "user", parts: [{ text: expect.stringContaining("The step budget is spent") }] },
  ]);
});

test("Anthropic's thinking is dropped once the tools that it was bound to change", async () => {
  const server = await startWire("anthropic", [{ thought: "t1", text: "one" }]);
  const cwd = home.workspace().path;
  for (const flags of [[], ["--continue", "--allow", "write"]]) await runWith(home, cwd, MODEL + server.entry, flags);
  expect(server.requests[1].text).toMatch(/^(?!.*signed).*"one"/s);
});

test("arguments that were cut are never completed, and the model is told to split its call", async () => {
  const call = { function: { name: "write", arguments: '{"path":"a","content":"line1\\nli' } };
  for (const finish_reason of ["stop", "length"]) {
    const server = await startWire("chat", [[{ choices: [{ delta: { tool_calls: [call] }, finish_reason }] }]]);
    const workspace = home.workspace();
    await runWith(home, workspace.path, MODEL + server.entry, ["--allow", "write"]);
    expect([workspace.read("a"), server.results()]).toEqual([undefined, [expect.stringMatching(/cut off, split/)]]);
  }
});
