import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, test } from "vitest";
import { delta, httpError, read, sse, stream, write } from "../../support/model.ts";
import { run, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const SOON = { "retry-after-ms": "1" };
const fragment = (fields) => delta({ tool_calls: [fields] });

test("a stream is read whole however it is framed and cut", async () => {
  const text =
    `: keep-alive\n\n${sse({ choices: [] }, delta({ content: "中文😀" }), delta({ content: [{ type: "text", text: "!" }] }))}` +
    sse(
      fragment({ index: 0, id: "x", function: { name: "read", arguments: '{"path"' } }),
      fragment({ index: 0, id: "", function: { name: "", arguments: ':"a"}' } }),
      fragment({ id: "y", function: { name: "read", arguments: '{"path":"b"}' } }),
      delta({}, "stop"),
      { choices: [], usage: { prompt_tokens: 7, completion_tokens: 1, total_tokens: 12, prompt_cache_hit_tokens: 3 } },
      "[DONE]",
    );
  const raw = async (response) => {
    for (const byte of Buffer.from(text.replaceAll("\n", "\r\n"))) await nextTurn(response.write(Buffer.of(byte)));
  };
  const { of, model } = await run(home, home.workspace({ a: "1", b: "2" }), [{ raw }, "done"]);
  expect(of("step.completed")[0]).toMatchObject({ text: "中文😀!", usage: { input: 7, output: 5, cached: 3 } });
  expect(model.results()).toEqual(["1", "2"]);
});

test("a cut stream is retried in plain sight and none of its calls run; [DONE] alone is an end", async () => {
  const workspace = home.workspace();
  const cut = stream(
    sse(
      delta({ content: "I will" }),
      fragment({ index: 0, id: "x", function: { name: "write", arguments: '{"path":"a","content":""}' } }),
    ),
  );
  const { result, of, stderr } = await run(
    home,
    workspace,
    [cut, stream(sse(delta({ content: "Whole." }), "[DONE]"))],
    ["--allow", "write"],
  );
  expect([result.text, of("step.retried").length, workspace.read("a")]).toEqual(["Whole.", 1, undefined]);
  expect(stderr).toContain("Retry 1");
});

test("a wait that is only in an error's words is honoured", async () => {
  const limited = stream(sse({ error: { code: "rate_limit_exceeded", message: "Please try again in 0.012s." } }));
  const { code, of } = await run(home, home.workspace(), [limited, "done"]);
  expect([code, of("step.retried")[0].waitMs]).toEqual([0, 12]);
});

test("retries honour the server's wait, and are bounded", async () => {
  const busy = httpError(503, { message: "overloaded" }, SOON);
  const { code, result, of, model } = await run(home, home.workspace(), [
    httpError(429, {}, { "retry-after": "1" }),
    ...Array(9).fill(busy),
  ]);
  expect(of("step.retried").map(({ waitMs }) => waitMs)).toEqual([1000, 1, 1, 1, 1]);
  expect([code, result.status, model.requests.length]).toEqual([1, "failed", 6]);
  expect(result.message).toContain("overloaded");
});

test.each([
  [
    "a refused key",
    httpError(401, { message: "Incorrect key: canary-key-1" }),
    3,
    "credentials",
    "Incorrect key: [key]. Check the key in QI_API_KEY",
  ],
  ["an empty quota", httpError(429, { code: "insufficient_quota", message: "No credit" }), 1, null, "No credit"],
  ["an unknown model", httpError(404, { message: "No such model" }), 1, null, "Check the model's name"],
  [
    "an overflow",
    httpError(400, { message: "This model's maximum context length is 8" }),
    3,
    "budget",
    "no longer fits",
  ],
  [
    "an overflow in a body with no error key",
    { raw: (response) => response.writeHead(400).end('{"detail":"Input is too long for this model"}') },
    3,
    "budget",
    "no longer fits",
  ],
  ["a refused prompt", stream(sse({ error: { code: "invalid_prompt", message: "Flagged" } })), 1, null, "Flagged"],
  [
    "an error inside a stream",
    stream(sse(delta({ content: "a" }, "length"), { error: { code: 400, message: "Token limit" } }, "[DONE]")),
    1,
    null,
    "Token limit",
  ],
  [
    "a web page",
    { raw: (response) => response.writeHead(200, { "content-type": "text/html" }).end("<p>") },
    1,
    null,
    "not a stream",
  ],
])("%s is not retried, and the message says what to do", async (_, reply, exit, reason, message) => {
  const { code, result, model, stdout } = await run(home, home.workspace(), [reply], [], {
    env: { QI_API_KEY: "canary-key-1" },
  });
  expect([code, result.reason, model.requests.length]).toEqual([exit, reason, 1]);
  expect(result.message).toContain(message);
  expect(stdout).not.toContain("canary");
});

test("a silent stream is given up, before or after its headers", async () => {
  const config = home.workspace({ "c.toml": "[providers.local]\nidle_timeout_ms = 300\n" }).at("c.toml");
  const turns = [{ raw: () => {} }, { raw: (response) => response.flushHeaders() }, "heard"];
  const { result, of } = await run(home, home.workspace(), turns, ["--config", config]);
  expect(result.text).toBe("heard");
  expect(
    of("step.retried")
      .slice(0, 2)
      .map(({ message }) => message),
  ).toEqual(Array(2).fill(expect.stringContaining("silent for 300 ms")));
});

test("thinking goes back unchanged to the model that it came from, and to no other", async () => {
  const workspace = home.workspace();
  const thoughts = ({ model }) =>
    model.requests
      .at(-1)
      .body.messages.filter(({ role }) => role === "assistant")
      .map((message) => message.reasoning_content);
  await run(home, workspace, [
    { reasoning: "t", calls: [read(".")] },
    { reasoning: "", text: "one" },
  ]);
  expect(thoughts(await run(home, workspace, ["two"], ["--continue"]))).toEqual(["t", ""]);
  expect(thoughts(await run(home, workspace, ["three"], ["--continue", "--model", "other"]))).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});

test("an answer cut by the output limit is continued, and an empty one does not break the history", async () => {
  const workspace = home.workspace();
  expect((await run(home, workspace, [{ text: "one ha", finish: "length" }, "lf"])).result.text).toBe("one half");
  expect(
    (await run(home, workspace, Array(5).fill({ text: "x", finish: "length" }), ["--continue"])).result,
  ).toMatchObject({ status: "failed", steps: 3 });
  await run(home, workspace, [{}], ["--continue"]);
  expect((await run(home, workspace, [write("a", ""), "ok"], ["--continue", "--allow", "write"])).code).toBe(0);
});

test("a reply with no text and no call is asked for again, twice at most, and then the Run fails", async () => {
  const recovered = await run(home, home.workspace(), [{}, { reasoning: "hmm" }, "the answer"]);
  expect([recovered.code, recovered.result.text]).toEqual([0, "the answer"]);
  expect(recovered.model.requests[1].body.messages.at(-1)?.content).toContain("Your reply was empty");

  const silent = await run(home, home.workspace(), [{}, { text: " \n" }, { reasoning: "hmm" }, "too late"]);
  expect([silent.code, silent.result.status, silent.model.requests.length]).toEqual([1, "failed", 3]);
  expect(silent.result.message).toContain("3 empty replies");
});

test("a request names Qi, carries the effort, and has no key unless one was given", async () => {
  const { model } = await run(home, home.workspace(), ["ok"], ["--effort", "high"], {
    env: { OPENAI_ORG_ID: "ambient" },
  });
  const [{ headers, body }] = model.requests;
  expect(headers["user-agent"]).toMatch(/^qi\//);
  expect([headers.authorization, headers["openai-organization"], body.reasoning_effort]).toEqual([
    undefined,
    undefined,
    "high",
  ]);
});
