// The catalog of models, local servers' real windows, and the commands that report on providers.
import { expect, test } from "vitest";
import { call, delta, read, sse } from "../../support/model.ts";
import { ownHome, run, sharedHome } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";
import { startTlsProxy } from "../../support/tls-proxy.ts";
import { runWith, startWire, WIRES } from "../../support/wires.ts";

const home = sharedHome();
const cwd = home.workspace().path;

test("after a refresh, a new provider and its model work by name, with their window and price", async () => {
  const own = ownHome();
  const { env, secure, ports } = await startTlsProxy(own, ["models.dev", "acme.test"]);
  const model = { id: "new", tool_call: true, limit: { context: 64_000 }, cost: { input: 1, output: 10 } };
  const retired = { ...model, id: "old", status: "deprecated" };
  const acme = { id: "acme", env: ["ACME_KEY"], npm: "@ai-sdk/openai-compatible", api: "https://acme.test/v1" };
  const answers = ["<html>", "{}", JSON.stringify({ acme: { ...acme, models: { model, retired } } })];
  const source = await startServer((_, response) => response.end(answers.shift()), secure());
  const server = await startWire("chat", [], secure());
  Object.assign(ports, { "models.dev": source.port, "acme.test": server.port });
  const options = { cwd: own.workspace().path, env: { ...env, ACME_KEY: "acme-key" } };

  for (const _ of ["a page", "no models"]) {
    expect(await own.qi(["models", "--refresh"], options)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("The catalog is as it was"),
    });
  }
  expect(await own.json(["models", "--refresh"], options)).toEqual({ providers: 1, models: 2 });
  expect(await own.json(["models", "--provider", "acme"], options)).toMatchObject([
    { model: "new", contextWindow: 64_000 },
  ]);
  expect((await own.qi(["models", "--providers"], options)).stdout).toMatch(
    /^acme +chat +ACME_KEY +https:\/\/acme.test\/v1$/m,
  );
  const ran = await runWith(
    own,
    options.cwd,
    "",
    ["--provider", "acme", "--model", "old", "--max-cost", "1"],
    options.env,
  );
  expect([ran.result.costUsd, server.requests[0].headers.authorization]).toEqual([0.0002, "Bearer acme-key"]);
  expect(ran.stderr).toContain("The catalog lists old as retired.");
});

test("a plan that forbids unattended use is warned of before a Run and a watcher", async () => {
  const own = ownHome();
  const host = "token-plan.cn-beijing.maas.aliyuncs.com";
  const { env, secure, ports } = await startTlsProxy(own, [host]);
  ports[host] = (await startWire("responses", [], secure())).port;
  const options = { cwd: own.workspace().path, env: { ...env, QIANWENAI_API_KEY: "key" } };
  for (const command of [
    ["run", "go"],
    ["watch", "add", "go", "--on-event", "never"],
  ]) {
    expect(await own.qi(command, options)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("could cost you the plan"),
    });
  }
});

/** A local server that silently cuts each prompt to its window, and reads a large file at each of its first Steps. */
async function startLocalServer(window: number, pages: (isLoaded: boolean) => object, reads = 6) {
  const sizes: number[] = [];
  const server = await startServer(async (request, response) => {
    if (request.method === "GET") {
      const page = pages(sizes.length > 0)[request.url];
      return response.writeHead(page ? 200 : 404).end(JSON.stringify(page ?? {}));
    }
    const text = String(Buffer.concat(await request.toArray()));
    sizes.push(Math.round(text.length / 4));
    const args = JSON.stringify({ path: `f${sizes.length}` });
    const isReading = JSON.parse(text).tools && sizes.length <= reads;
    const fields = isReading
      ? { tool_calls: [{ id: `c${sizes.length}`, function: { name: "read", arguments: args } }] }
      : { content: "Done." };
    response.end(
      sse({ ...delta(fields, "stop"), usage: { prompt_tokens: Math.min(sizes.at(-1), window), completion_tokens: 5 } }),
    );
  });
  const files = Array.from({ length: reads }, (_, index) => [`f${index + 1}`, `file ${index} word\n`.repeat(500)]);
  const workspace = home.workspace(Object.fromEntries(files));
  const runOn = (...flags: string[]) =>
    runWith(home, workspace.path, "", ["--base-url", `${server.url}/v1`, "--model", "m", ...flags]);
  return { sizes, runOn, workspace };
}

const listing = (model: object) => ({ "/v1/models": { data: [{ id: "m", ...model }] } });
const ollama = (isLoaded: boolean) => ({
  ...listing({ owned_by: "library" }),
  "/api/ps": { models: isLoaded ? [{ name: "m:latest", context_length: 6000 }] : [] },
});

test.each([
  ["vLLM", () => listing({ max_model_len: 6000 })],
  [
    "llama.cpp",
    () => ({ ...listing({ owned_by: "llamacpp" }), "/props": { default_generation_settings: { n_ctx: 6000 } } }),
  ],
  [
    "LM Studio",
    () => ({
      ...listing({ owned_by: "organization_owner" }),
      "/api/v0/models": { data: [{ id: "m", loaded_context_length: 6000 }] },
    }),
  ],
  ["Ollama", ollama],
])("%s is asked for its window, and no prompt outgrows that", async (_, pages) => {
  const { sizes, runOn } = await startLocalServer(6000, pages);
  const { code, of, stderr } = await runOn();
  expect(code, stderr).toBe(0);
  expect([Math.max(...sizes) <= 6000, of("context.compacted").length > 0], String(sizes)).toEqual([true, true]);
});

test("a reply to a first prompt that Ollama cut is not acted on", async () => {
  const { runOn, workspace } = await startLocalServer(6000, ollama);
  const { of, stderr } = await runOn(...[1, 2, 3, 4].flatMap((n) => ["--attach", workspace.at(`f${n}`)]));
  expect(stderr).toContain("The server cut the prompt to about 6000 tokens");
  expect(of("context.overflowed")[0].seq).toBeLessThan(of("action.proposed")[0]?.seq ?? Number.POSITIVE_INFINITY);
});

test("a server that names no window is believed when its count stays level", async () => {
  const { sizes, runOn } = await startLocalServer(4096, () => ({}), 8);
  const { code, of, stderr } = await runOn();
  expect(code, stderr).toBe(0);
  expect(of("context.overflowed")).toMatchObject([{ windowTokens: 4096 }]);
  expect(stderr).toContain("OLLAMA_CONTEXT_LENGTH");
  expect(sizes.at(-1)).toBeLessThan(4096);
});

test("a large window is compacted at compact_at_tokens, and a large new result is not cut for that", async () => {
  const { runOn, workspace, sizes } = await startLocalServer(1e6, () => listing({ max_model_len: 1e6 }));
  const config = home.workspace({ "c.toml": "compact_at_tokens = 6000" }).at("c.toml");
  expect((await runOn()).of("context.compacted")).toEqual([]);
  const turns = [1, 2, 3, 4, 5, 6].map((n) => read(`f${n}`));
  const { of, model } = await run(home, workspace, [...turns, turns, "Done."], ["--config", config]);
  expect([sizes.length, of("context.compacted")[0].beforeTokens < 8000]).toEqual([7, true]);
  expect(
    model
      .results()
      .slice(-6)
      .map((text) => text.split(" word\n").length - 1),
  ).toEqual(Array(6).fill(500));
});

test.each(Object.keys(WIRES))("qi doctor --provider tries four requests on the %s wire", async (wire) => {
  const turns = [
    { thought: "hm", calls: [call("look", { thing: "card" })] },
    { text: "4721" },
    { text: "4721, maple" },
    { text: "Red." },
  ];
  const server = await startWire(wire, turns);
  const config = home.workspace({ "c.toml": `model = "m"\n${server.entry}` }).at("c.toml");
  expect((await home.qi(["doctor", "--config", config], { cwd })).stdout).toContain("(not called)");
  expect(server.requests).toEqual([]);
  const findings = await home.json(["doctor", "--config", config, "--provider"], { cwd });
  expect(findings.slice(-4)).toMatchObject(
    ["tool call", "result", "note", "image"].map((name) => ({ name, ok: true })),
  );
  expect(server.requests[3].text).toContain("iVBORw0KGgo");
});

test("the report of a provider's trial says what failed, and holds no key", async () => {
  const key = "sk-0123456789abcdefghij";
  const refuse = (response) => response.writeHead(400).end(`{"message":"No notes for ${key}"}`);
  const server = await startWire("chat", [{ calls: [call("look")] }, { text: "No idea." }, refuse, { text: "red" }]);
  const flags = ["--provider", "custom", "--base-url", `${server.url}/v1`, "--model", "m"];
  const { code, stdout } = await home.qi(["doctor", ...flags], { cwd, env: { QI_API_KEY: key } });
  expect(code).toBe(1);
  expect(stdout).toMatch(/✗ result +the request was taken, but the reply "No idea." lacks "4721"/);
  expect(stdout).toMatch(/✗ note .*HTTP 400 No notes for \[key\]/);
  expect(stdout).not.toContain(key);
});

test("qi errors counts failed and denied calls across Sessions", async () => {
  const own = ownHome();
  expect((await own.qi(["errors"])).stdout).toContain("No call failed");
  await run(own, own.workspace(), [[read("a"), read("b"), read(".")], "Done."]);
  const { session } = await run(own, own.workspace(), [
    [read("c"), call("write", { path: "a", content: "" })],
    "Done.",
  ]);
  expect(await own.json(["errors"])).toEqual([
    { count: 3, tool: "read", outcome: "failed", code: "NOT_FOUND", model: "custom/m", session },
    { count: 1, tool: "write", outcome: "denied", code: expect.any(String), model: "custom/m", session },
  ]);
  expect((await own.qi(["errors", "--limit", "1"])).stdout).toMatch(/^1 +read +failed +NOT_FOUND +custom\/m/m);
});

test("a local server that was still starting is asked for its window again", async () => {
  const { runOn } = await startLocalServer(6000, (isLoaded) => (isLoaded ? listing({ max_model_len: 6000 }) : {}), 1);
  expect((await runOn()).of("step.completed")[0].windowTokens).toBe(6000);
});
