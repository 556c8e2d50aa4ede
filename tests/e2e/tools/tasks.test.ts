import { renameSync } from "node:fs";
import { expect } from "vitest";
import { which } from "../../support/engine.ts";
import { until, type Workspace } from "../../support/home.ts";
import { background, sh, type Turn, task, write } from "../../support/model.ts";
import { markedSleep } from "../../support/processes.ts";
import { canSandbox, fileHome, needing, run, sandboxed, startRun } from "../../support/qi.ts";

const home = fileHome();
const ALL = ["--allow", "write,execute,background"];
const SERVER = `node -e 'http.createServer((_, r) => r.end("pong")).listen(8123, () => console.log("listening"))'`;
const PING = `fetch("http://127.0.0.1:8123").then((r) => r.text()).then(console.log)`;
const states = async (session: string) => (await home.json(["tasks", session])).map(({ state }) => state);
const config = (text: string) => ["--config", home.workspace({ c: text }).at("c")];

async function go(workspace: Workspace, turns: Turn[], flags: string[], env = {}) {
  const done = await run(home, workspace, [...turns, "ok"], flags, { env });
  return { ...done, said: done.model.results().slice(-done.outcomes.length) };
}

needing("bubblewrap and python3", canSandbox && Boolean(which("python3")))(
  "a Python REPL takes input, Ctrl-C and Ctrl-D, under the policy's bans and with keys masked",
  async () => {
    const key = "sk-canary-0123456789abcdef";
    const { outcomes, said, session } = await go(
      home.workspace(),
      [
        [
          background("python3"),
          task("t1", { wait_for: ">>> " }),
          task("t1", { input: "x = [6, 7]; print(x[0] * x[1])", wait_for: "^42\n>>> " }),
          task("t1", {
            input: `import time; ${"x = 1; ".repeat(40)}time.sleep(0.2); print('late')`,
            wait_for: "late(\n>>> |')",
          }),
          task("t1", { input: "print('a' * 40, '(('); time.sleep(600)", wait_for: "((" }),
          task("t1", { input: "\x03", wait_for: "KeyboardInterrupt\n>>> " }),
          task("t1", { input: "print('a' * 40 + '!')", wait_for: "^(a+)+$" }),
          task("t1", { wait_for: "never", timeout_ms: 50 }),
        ],
        [
          task("t1", { input: "ls \x15git push" }),
          task("t1", { input: `print('${key.slice(0, 9)}' + '${key.slice(9)}', 'end'.upper())`, wait_for: "END" }),
          task("t1", { input: "print('\\n'.join(map(str, range(200000))))", wait_for: "199999\n>>> " }),
          task("t1", { input: "\x04", wait_for: "never" }),
          task("t1", { input: "1" }),
          task("t2"),
          sh("print(6 * 7)", { profile: "python" }),
        ],
      ],
      [
        ...ALL,
        ...config(
          'commands.deny = ["git push"]\n[providers.p]\nwire = "chat"\nbase_url = "http://127.0.0.1:1"\napi_key_env = "P_KEY"',
        ),
        "--provider",
        "p",
      ],
      { P_KEY: key, PATH: process.env.PATH },
    );
    expect(outcomes, said.join("\n")).toEqual([
      ...Array(6).fill("completed"),
      ...["failed WAIT_UNMATCHED", "failed WAIT_UNMATCHED", "denied FORBIDDEN_COMMAND", "completed", "completed"],
      ...["failed WAIT_UNMATCHED", "failed TASK_ENDED", "failed NO_SUCH_TASK", "completed"],
    ]);
    expect(said[3]).toMatch(/^late$/m);
    expect(said[6]).toContain("simpler pattern");
    expect([said[9], home.filesHolding(key)]).toEqual([expect.stringContaining("[qi-secret"), ""]);
    expect(said[10]).toMatch(/^\[\d+ earlier bytes were not kept\].*bytes omitted.*199999.*artifact:/s);
    expect(said[10].length).toBeLessThan(17_000);
    expect([said[11], said[14]]).toEqual([expect.stringContaining("[t1 exited with code 0]"), "42"]);
    expect(await home.json(["tasks", session])).toMatchObject([{ id: "t1", state: "exited", exitCode: 0 }]);
  },
);

sandboxed(
  "a server outlives its Run and is reached without network, by its own Session alone, until a crash",
  async () => {
    const workspace = home.workspace();
    const ping = sh(PING, { profile: "node" });
    const first = await go(
      workspace,
      [[write(".env", "MINE=1"), background(SERVER), task("t1", { wait_for: "listening" }), ping]],
      [...ALL, "--verify", `! node -e '${PING}'`],
    );
    const { session } = first;
    expect([first.result.verified, first.model.results()[3]]).toEqual([true, "pong"]);
    expect(first.stderr).toMatch(new RegExp(`could be changed by task t1.*qi tasks ${session}`, "s"));
    expect((await home.json(["services", "status", "executor"]))[0].work).toEqual([`${session} t1`]);

    const narrower = await go(
      workspace,
      [[task("t1", { input: "x" }), ping]],
      ["--session", session, "--allow", "execute,background"],
      { OTHER: "1" },
    );
    expect([narrower.outcomes, narrower.said[1]]).toEqual([["denied TASK_TOO_WIDE", "completed"], "pong"]);
    const stranger = await go(workspace, [[background("true"), ping]], ["--allow", "execute"]);
    expect(stranger.outcomes).toEqual(["denied NOT_GRANTED", "failed NONZERO_EXIT"]);
    expect(JSON.stringify(stranger.model.requests[0].body.tools)).not.toMatch(/background|"task"/);

    const waiting = [task("t1", { wait_for: "never" }), [sh("echo one"), sh("echo two"), task("t1")], "ok"];
    const live = await startRun(home, workspace, waiting, ["--session", session, ...ALL]);
    const { action } = await live.seen("action.started");
    await until(async () => (await home.json(["journal", session])).some((each) => each.action === action));
    process.kill((await home.pids()).executor, "SIGKILL");
    const { outcomes, model } = await live.finished();
    expect([outcomes[0], await states(session)]).toEqual(["failed TASK_LOST", ["lost"]]);
    expect(model.results().slice(-3)).toEqual([
      expect.stringMatching(/^one\n\[t1 was lost/),
      "two",
      expect.stringMatching(/^listening\n\[t1 was lost/),
    ]);
  },
);

sandboxed("a task is stopped by its lifetime, and once its sandbox no longer protects a file", async () => {
  const workspace = home.workspace({ ".env": "KEY=1" });
  const idle = background("echo up; sleep 600");
  const { said, session } = await go(
    workspace,
    [
      [background("sleep 600", { timeout_ms: 50 }), background("exit 3"), idle],
      () => {
        workspace.write("sub/.env", "KEY=2");
        return [sh("true"), idle];
      },
      () => {
        workspace.write("saved", "KEY=3");
        renameSync(workspace.at("saved"), workspace.at(".env"));
        return [task("t4"), background("mkdir .qi; sleep 600"), task("t5", { wait_for: "never" })];
      },
    ],
    ALL,
  );
  expect(await states(session)).toEqual(["expired", "exited", "stopped", "stopped", "stopped"]);
  expect([said.join(), said[3], said[5], said[7]]).toEqual([
    expect.stringContaining("[t2 exited with code 3]"),
    expect.stringContaining("[t3 was stopped, as sub/.env was made or replaced"),
    expect.stringContaining("[t4 was stopped, as .env was made or replaced"),
    expect.stringContaining("commands may not make or change .qi"),
  ]);
  expect(workspace.read(".qi")).toBeUndefined();
});

sandboxed("a cancelled wait leaves its task, and people stop tasks, on the host and in a worktree too", async () => {
  const sleepers = [markedSleep(), markedSleep(), markedSleep()];
  const [one, two, three] = sleepers.map(({ command }) => background(`echo up; ${command}`));
  const turns = [[one, two, task("t1", { wait_for: "never" })]];
  const live = await startRun(home, home.workspace(), turns, [...ALL, "--sandbox", "host"]);
  const { session } = await live.seen("action.settled");
  await until(async () => (await home.json(["journal", session])).length === 3);
  live.child.kill("SIGINT");
  expect((await live.finished()).outcomes).toEqual(["completed", "completed", "cancelled CANCELLED"]);
  expect((await home.qi(["tasks", session, "--stop", "t1"])).stdout).toMatch(/t1 +stopped.*\nt2 +running.* up\n/);
  expect((await home.qi(["tasks", session, "--stop", "t9"])).code).toBe(2);

  const apart = await go(home.workspace().commit(), [three], [...ALL, "--worktree"]);
  await until(() => sleepers[1].running() && sleepers[2].running());
  await home.qi(["worktree", "drop", apart.session]);
  expect(sleepers.map(({ running }) => running())).toEqual([false, true, false]);
  await home.qi(["services", "stop"]);
  expect([sleepers[1].running(), await states(session)]).toEqual([false, ["stopped", "stopped"]]);
});

sandboxed("a Session runs 16 tasks and no more, and prune leaves their files until they have ended", async () => {
  const workspace = home.workspace();
  const eight = Array(8).fill(background("echo up | tee /tmp/kept; sleep 600"));
  const { outcomes, session } = await go(workspace, [eight, eight, eight[0]], ALL);
  expect(outcomes).toEqual([...Array(16).fill("completed"), "failed TOO_MANY_TASKS"]);
  const afterPrune = async () => {
    await home.qi(["sessions", "prune"]);
    const flags = ["--session", session, ...ALL, "--verify", "true", "--no-baseline"];
    const { result, outcomes } = await go(workspace, [sh("cat /tmp/kept")], flags);
    return [outcomes[0], result.verified];
  };
  expect(await afterPrune()).toEqual(["completed", true]);
  await home.qi(["tasks", session, "--stop", "all"]);
  workspace.write("new", "");
  expect(await afterPrune()).toEqual(["failed NONZERO_EXIT", true]);
});
