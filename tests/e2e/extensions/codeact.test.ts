import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { sharedEngine, withDocker } from "../../support/docker.ts";
import { which } from "../../support/engine.ts";
import { qiRunnerIn, TEST_SERVER, toolsOf } from "../../support/extensions.ts";
import { until } from "../../support/home.ts";
import { call, sh } from "../../support/model.ts";
import { markedSleep } from "../../support/processes.ts";
import { run, sandboxed, sharedHome, startRun } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";

const home = sharedHome();
const engine = sharedEngine();
const program = (code: string) => call("codeact", { code });
const allowing = (grants: string) => ["--codeact", "--allow", grants];

sandboxed("each call of a program is an Action, and the model sees only what it logs and returns", async () => {
  const workspace = home.workspace({ a: "unseen one", b: "unseen two" });
  const code = `const texts = await Promise.all(["a", "b"].map((path) => tools.read({ path })));
    await tools.write({ path: "n", content: String(texts.length) });
    await tools.read({ path: "absent" }).catch((error) => console.log(error.code));
    return { two: texts[1].includes("two") };`;
  const { of, outcomes, model, session } = await run(home, workspace, [program(code), "ok"], allowing("execute,write"));
  expect(of("action.proposed").map(({ tool, by }) => `${by} ${tool}`)).toEqual([
    "model codeact",
    "program read",
    "program read",
    "program write",
    "program read",
  ]);
  expect(outcomes).toEqual([...Array(4).fill("completed"), "failed NOT_FOUND"]);
  expect(model.results()).toEqual([expect.stringMatching(/^NOT_FOUND\n\{\s*"?two"?: ?true\s*\}$/)]);
  expect((await home.json(["journal", session])).map(({ action }) => action)).toEqual(["a4"]);
  expect([workspace.read("n"), (await home.qi(["audit", session])).code]).toEqual(["2", 0]);
});

sandboxed("a program can write a file and then edit it", async () => {
  const workspace = home.workspace();
  const code = `await tools.write({ path: "n", content: "a" });
    await tools.edit({ path: "n", old_text: "a", new_text: "b" });`;
  await run(home, workspace, [program(code), "ok"], allowing("execute,write"));
  expect(workspace.read("n")).toBe("b");
});

sandboxed("a program gets no more than the Run, and has no workspace or network even if the Run has", async () => {
  const [workspace, web] = [home.workspace({ a: "private" }), await startServer()];
  const refused = await run(
    home,
    workspace,
    [program('await tools.write({ path: "m", content: "" })'), "no"],
    allowing("execute"),
  );
  expect(refused.outcomes).toEqual(["failed PROGRAM_FAILED", expect.stringMatching(/^denied/)]);
  const reach = [
    `const fs = await import("node:fs"); return fs.readFileSync(${JSON.stringify(workspace.at("a"))}, "utf8")`,
    `const fs = await import("node:fs"); fs.writeFileSync(${JSON.stringify(workspace.at("m"))}, "")`,
    `await fetch("${web.url}")`,
    'await tools.codeact({ code: "1" })',
  ];
  const { outcomes, model } = await run(home, workspace, [reach.map(program), "no"], allowing("execute,write,network"));
  expect(outcomes).toEqual(reach.map(() => "failed PROGRAM_FAILED"));
  expect([workspace.read("m"), web.paths, model.results().join().includes("private")]).toEqual([undefined, [], false]);
});

sandboxed("it is offered only when it is switched on and execute is granted", async () => {
  for (const flags of [["--allow", "execute"], ["--codeact"]]) {
    const { outcomes, model } = await run(home, home.workspace(), [program("return 1"), "no"], flags);
    expect([outcomes[0], toolsOf(model).includes("codeact")]).toEqual([
      expect.stringMatching(/^(denied|failed)/),
      false,
    ]);
  }
});

sandboxed(
  "a program that fails says why and what it had done, and one that never stops calling is stopped",
  async () => {
    const programs = [
      "return (",
      'await tools.write({ path: "a", content: "" }); null.x',
      "for (let i = 0; ; i++) await tools.find({ glob: 'x' + i })",
    ];
    const { model } = await run(home, home.workspace(), [...programs.map(program), "no"], allowing("execute,write"));
    expect(model.results()).toEqual(
      [/SyntaxError/, /TypeError.*write a: completed/s, /at most 200 calls/].map((each) => expect.stringMatching(each)),
    );
  },
);

sandboxed("a program is not run again after the kernel is killed, and cancelling ends it", async () => {
  const sleep = markedSleep();
  const workspace = home.workspace();
  const code =
    'await tools.shell({ command: "echo x >>count; until test -f go; do sleep 0.05; done" }); await tools.write({ path: "late", content: "" })';
  const waiting = `await tools.shell({ command: "${sleep.command}" }).catch(() => {}); for (;;);`;
  const live = await startRun(
    home,
    workspace,
    [program(code), sh("true"), program(waiting)],
    allowing("execute,write"),
  );
  await until(() => workspace.read("count"));
  process.kill((await home.pids()).kernel, "SIGKILL");
  workspace.write("go", "");
  await until(sleep.running);
  live.child.kill("SIGINT");
  const { result, model, settled } = await live.finished();
  expect(settled.findLast(({ tool }) => tool === "codeact").output).toMatch(/^Cut short.*shell .*sleep/s);
  expect(model.results()[0]).toMatch(/interrupted.*echo x >>count/s);
  expect([result.status, workspace.read("count"), workspace.read("late")]).toEqual(["cancelled", "x\n", undefined]);
});

withDocker("a program, a hook and a server run in containers too", async () => {
  engine.importImage("with-node", { busybox: which("busybox"), node: process.execPath });
  home.variables = { DOCKER_HOST: engine.address };
  home.configure(
    `[sandbox]\nkind = "docker"\nimage = "with-node"\n[[hooks]]\nwhen = "after"\ntools = ["mcp"]\ncommand = "ls /.dockerenv"`,
  );
  const workspace = home.workspace({ "server.mjs": readFileSync(TEST_SERVER[1] ?? "") });
  const qi = qiRunnerIn(home, workspace);
  await qi("mcp", "add", "t", "--scope", "project", "--", "node", "server.mjs");
  await qi("mcp", "bind", "t");
  const code = `const fs = await import("node:fs");
    return [fs.existsSync("/.dockerenv"), fs.existsSync("${workspace.at("server.mjs")}"), await tools.mcp({ name: "run", arguments: { command: "ls /.dockerenv" } })].join()`;
  const { settled } = await run(home, workspace, [program(code), "ok"], allowing("execute"));
  expect(settled.map(({ output }) => output)).toEqual(
    [/^true,false,call 1: \/.dockerenv/, /dockerenv/, /^\/.dockerenv/].map((each) => expect.stringMatching(each)),
  );
});
