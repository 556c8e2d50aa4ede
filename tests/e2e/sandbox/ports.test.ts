// A port that a task listens on appears on the machine's loopback.
import { afterEach, expect, onTestFinished } from "vitest";
import { chat } from "../../support/client.ts";
import { until } from "../../support/home.ts";
import { background, sh, type Turn, task } from "../../support/model.ts";
import { freePort } from "../../support/processes.ts";
import { fileHome, run, sandboxed, scripted } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";

const home = fileHome("/var/tmp");
const TASKS = ["--allow", "execute,background"];
afterEach(() => home.forgetSettings());

const serving = (...ports: number[]) =>
  `node -e 'for (const port of [${ports}]) http.createServer((q, r) => q.pipe(r)).listen(port, "localhost", () => console.log("up", port))'`;
const serve = (...ports: number[]): Turn[] => [
  background(serving(...ports)),
  task("t1", { wait_for: `up ${ports.at(-1)}` }),
];
const echo = (port: number, body = "hello") =>
  fetch(`http://127.0.0.1:${port}/`, { method: "POST", body, headers: { connection: "close" } }).then(
    (response) => response.text(),
    () => "unreachable",
  );

async function runTasks(turns: Turn[]) {
  const ran = await run(home, home.workspace(), [...turns, "ok"], TASKS);
  onTestFinished(() => home.qi(["tasks", ran.session, "--stop", "all"]));
  return ran;
}

sandboxed("a task's server answers on the same port, the user is told, and the port closes with the task", async () => {
  const port = await freePort();
  const { session, stderr, model } = await runTasks(serve(port));
  const large = "x".repeat(3_000_000);
  expect([await echo(port), (await echo(port, large)) === large]).toEqual(["hello", true]);
  expect(stderr).toContain(`A task is listening at http://localhost:${port}`);
  expect(model.results().join()).toContain(`the user can reach it at localhost:${port}`);
  expect((await home.qi(["tasks", session])).stdout).toContain(`http://localhost:${port}`);
  await home.qi(["tasks", session, "--stop", "all"]);
  expect(await echo(port)).toBe("unreachable");
});

sandboxed("a port that is taken, or is a provider's, is not forwarded, and both are told so", async () => {
  const taken = await startServer();
  const provider = await freePort();
  const free = await freePort();
  home.configure(`provider = "custom"\n[providers.down]\nbase_url = "http://127.0.0.1:${provider}/v1"`);
  const { stderr, model } = await runTasks(serve(taken.port, provider, free));
  expect([await echo(taken.port), await echo(provider), await echo(free)]).toEqual(["served", "unreachable", "hello"]);
  expect(stderr).toContain(`port ${taken.port}, which you cannot reach: another program has that port`);
  expect(stderr).toContain(`port ${provider}, which you cannot reach: that port is kept for Qi or a model provider`);
  expect(
    model
      .results()
      .join()
      .match(/use another port/g),
  ).toHaveLength(2);
});

sandboxed("an ordinary command's port is not forwarded", async () => {
  const port = await freePort();
  const { settled } = await runTasks([background("sleep 600"), sh(`timeout 2 ${serving(port)}`)]);
  expect([settled[1].output, settled[1].ports]).toEqual([`up ${port}\n[exit code 124]`, []]);
});

sandboxed("nothing is forwarded with the setting off, or for a watcher", async () => {
  const port = await freePort();
  const probe: Turn = async () => echo(port);
  const model = await scripted([...serve(port), probe]);
  const workspace = home.workspace();
  await home.qi(["watch", "add", "go", "--on-event", "go", "--max-runs", "1", ...TASKS, ...model.flags], {
    cwd: workspace.path,
  });
  await home.qi(["watch", "fire", "go"], { cwd: workspace.path });
  await until(() => model.requests[2]?.answeredAt);
  expect([model.results().join(), await echo(port)]).toEqual([expect.stringContaining(`up ${port}`), "unreachable"]);

  home.configure("[sandbox]\nforward_ports = false");
  const { stderr } = await runTasks(serve(port));
  expect([await echo(port), stderr]).toEqual(["unreachable", expect.not.stringContaining("is listening")]);
});

sandboxed("the terminal client tells of a port that opens after the Run has ended, and why it closed", async () => {
  const port = await freePort();
  const workspace = home.workspace().commit();
  const late = background(`echo waiting; until [ -e go ]; do sleep 0.01; done; ${serving(port)}`);
  const { terminal } = await chat(home, workspace, [late, "started"], [...TASKS, "--allow", "write"]);
  await terminal.send("go");
  await terminal.see("• started");
  workspace.write("go", "");
  await terminal.see(`A task is listening at http://localhost:${port}`);
  expect(await echo(port)).toBe("hello");
  workspace.git("config", "branch.main.remote", "origin");
  await terminal.see("t1 was stopped, as .git/config was made or replaced");
});
