// The executor as the kernel sees it, given grants that it must not honour.

import { renameSync, symlinkSync } from "node:fs";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { createSigner } from "../../../broker/grant.ts";
import { BrokerDefinition } from "../../../proto/gen/qi/v1/broker.ts";
import { ExecutorDefinition } from "../../../proto/gen/qi/v1/executor.ts";
import { JournalDefinition } from "../../../proto/gen/qi/v1/journal.ts";
import { connect } from "../../../proto/rpc/connect.ts";
import { poolStreams } from "../../../proto/rpc/streams.ts";
import { fileHome } from "../../support/qi.ts";

const home = fileHome();
beforeAll(() => home.qi(["services", "start"]));
let sessions = 0;

async function setUp(tool: string, args: object) {
  const [broker, executor] = [
    connect(home.path, "broker", BrokerDefinition),
    connect(home.path, "executor", ExecutorDefinition),
  ];
  const journal = connect(home.path, "journal", JournalDefinition);
  const workspace = home.workspace({ "d/keep": "" });
  const session = { project: "p", id: `s${++sessions}` };
  const scope = {
    session,
    segment: "r1",
    workspace: workspace.path,
    origin: workspace.path,
    environment: { PATH: process.env.PATH },
  };
  const call = { tool, arguments: JSON.stringify(args) };
  const authority = await broker.issue({
    workspace: workspace.path,
    allow: ["write", "execute"],
    mode: "agent",
    sandbox: "host",
  });
  const prepared = (await poolStreams(executor.prepare)({ scope, call })).answer.value;
  const { grant } = await poolStreams(broker.decide)({ session: session.id, action: "a1", prepared, authority });
  const execute = (change = {}) =>
    poolStreams(executor.execute)(
      { scope, action: "a1", call, grant, ...change },
      undefined,
      ({ update }) => update.$case === "output",
    );
  return { workspace, prepared, grant, execute, resolve: () => journal.resolve({ session, action: "a1" }) };
}

test("a grant is good only if the broker signed it, for this Action, this call and this sandbox", async () => {
  const { workspace, prepared, grant, execute } = await setUp("write", { path: "f", content: "1" });
  const forged = createSigner().sign(grant.claims.session, "a1", prepared, grant.claims.sandbox, Date.now());
  for (const change of [
    { grant: undefined },
    { grant: forged },
    { grant: { ...grant, claims: { ...grant.claims, sandbox: { ...grant.claims.sandbox, network: true } } } },
    { action: "a2" },
    { call: { tool: "write", arguments: '{"path":"f","content":"2"}' } },
  ]) {
    await expect(execute(change)).rejects.toThrow("PERMISSION_DENIED");
  }
  expect(workspace.read("f")).toBeUndefined();
  await execute();
  expect(workspace.read("f")).toBe("1");
});

test("a path that leads elsewhere since it was judged is not followed", async () => {
  const { workspace, execute } = await setUp("write", { path: "d/f", content: "1" });
  const outside = home.workspace();
  renameSync(workspace.at("d"), workspace.at("old"));
  symlinkSync(outside.path, workspace.at("d"));
  await expect(execute()).rejects.toThrow("PERMISSION_DENIED");
  expect(outside.read("f")).toBeUndefined();
});

test("an effect is begun before it acts and settled after, and a doubled request acts once", async () => {
  const { workspace, execute, resolve } = await setUp("shell", {
    command: "echo x >> n; until test -e go; do sleep 0.02; done",
  });
  const both = Promise.all([execute(), execute()]);
  onTestFinished(() => workspace.write("go", ""));
  await vi.waitUntil(() => workspace.read("n"), 30_000);
  expect((await resolve()).state).toBe("begun");
  workspace.write("go", "");
  const answers = [...(await both), await execute()];
  expect(answers.map(({ update }) => update.value.outcome)).toEqual(Array(3).fill("completed"));
  expect(await resolve()).toMatchObject({ state: "settled", result: { outcome: "completed" } });
  expect(workspace.read("n")).toBe("x\n");
});

test("a request that comes after its tombstone does not run", async () => {
  const { workspace, execute, resolve } = await setUp("write", { path: "f", content: "1" });
  expect((await resolve()).state).toBe("tombstone");
  await expect(execute()).rejects.toThrow("not run");
  expect(workspace.read("f")).toBeUndefined();
});
