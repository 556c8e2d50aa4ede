import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../../support/home.ts";
import { sh, write } from "../../support/model.ts";
import { fileHome, needing, run, sandboxed, startRun } from "../../support/qi.ts";

const home = fileHome();

needing("grpcurl", spawnSync("grpcurl", ["-version"]).status === 0)(
  "grpcurl lists, describes and health-checks each service",
  async () => {
    const services = (await home.json(["services", "start"])).slice(1);
    const names = ["Kernel", "Broker", "Executor", "Journal", "ModelGateway"];
    for (const [index, name] of names.entries()) {
      const grpcurl = (...args) =>
        execFileSync("grpcurl", ["-plaintext", services[index].address, ...args], { encoding: "utf8" });
      expect(grpcurl("list").split("\n")).toEqual(expect.arrayContaining([`qi.v1.${name}`, "grpc.health.v1.Health"]));
      expect(grpcurl("describe", `qi.v1.${name}`)).toContain("rpc ");
      expect(JSON.parse(grpcurl("grpc.health.v1.Health/Check"))).toEqual({ status: "SERVING" });
    }
  },
);

sandboxed("status, and the journal, show the work in hand", async () => {
  const workspace = home.workspace();
  const live = await startRun(
    home,
    workspace,
    [sh("touch begun; until test -e go; do sleep 0.02; done")],
    ["--allow", "write,execute"],
  );
  const { session } = await live.seen("action.started");
  await until(() => workspace.read("begun") === "");
  const status = await home.json(["services", "status"]);
  expect(status.map(({ work }) => work)).toEqual([
    [],
    [`${session} r1, Step 1`],
    [],
    [`${session} a1`],
    [`${session} a1`],
    ["a Run on custom"],
  ]);
  for (const row of status)
    expect(row).toMatchObject({
      restarts: 0,
      build: expect.any(String),
      uptimeMs: expect.any(Number),
      memoryBytes: expect.toSatisfy((bytes) => bytes > 1e7),
    });
  expect((await home.qi(["journal", session])).stdout).toMatch(/a1 +begun/);
  workspace.write("go", "");
  await live.finished();
  expect(await home.json(["journal", session])).toMatchObject([
    { action: "a1", state: "settled", outcome: "completed" },
  ]);
});

test("qi policy gives the broker's verdict on each grant, and why", async () => {
  const { stdout } = await home.qi(["policy", "--allow", "write", "--verify", "npm test"]);
  expect(stdout).toMatch(
    /write .* allowed +lease allow-write.*execute .* denied .*background .* denied .*npm test +allowed/s,
  );
  const { verdicts, ...rest } = await home.json(["policy", "--allow", "write", "--mode", "ask"]);
  expect(verdicts.filter(({ allowed }) => allowed).map(({ capability }) => capability)).toEqual(["read"]);
  expect(rest).toMatchObject({ mode: "ask", safe: false, rules: { "commands.deny": [], "network.allow": null } });
});

test("logs are structured, rotated, and hold no key and no prompt", async () => {
  await run(home, home.workspace(), ["ok"], [], {
    env: { QI_API_KEY: "canary-key-1" },
    command: ["run", "canary-prompt"],
  });
  const log = join(home.path, "state/logs/broker.log");
  appendFileSync(log, Buffer.alloc(6 << 20, "\n"));
  await home.qi(["services", "restart", "broker"]);
  const { stdout } = await home.qi(["services", "logs", "--json"]);
  for (const line of stdout.trim().split("\n"))
    expect(JSON.parse(line)).toMatchObject({ time: expect.any(String), level: expect.any(String) });
  expect(stdout).not.toContain("canary");
  expect([statSync(log).size < 1000, statSync(`${log}.1`).size > 6 << 20]).toEqual([true, true]);
});

test("with a collector configured, one trace follows an Action through four processes", async () => {
  const spans = [];
  const collector = createServer(async (request, response) => {
    for (const { resource, scopeSpans } of (await json(request)).resourceSpans) {
      for (const span of scopeSpans[0].spans)
        spans.push({ ...span, service: resource.attributes[0].value.stringValue });
    }
    response.end("{}");
  });
  await once(collector.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void collector.close());
  const config = home
    .workspace({ "c.toml": `[telemetry]\notlp_endpoint = "http://127.0.0.1:${collector.address().port}"\n` })
    .at("c.toml");
  await run(home, home.workspace(), [write("untraced", ""), "done"], ["--allow", "write"]);
  await run(home, home.workspace(), [write("canary-path", "canary"), "done"], ["--allow", "write", "--config", config]);
  await until(() => spans.length >= 6);
  const root = spans.find(({ parentSpanId }) => !parentSpanId);
  expect(spans.map(({ service, name }) => `${service} ${name}`).sort()).toEqual([
    "qi-broker decide",
    "qi-executor execute",
    "qi-executor prepare",
    "qi-journal begin",
    "qi-journal settle",
    "qi-kernel execute_tool write",
  ]);
  for (const span of spans)
    expect([span.traceId, span.parentSpanId ?? span.spanId]).toEqual([root.traceId, root.spanId]);
  expect(JSON.stringify(spans)).not.toContain("canary");
});
