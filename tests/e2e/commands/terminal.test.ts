import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { ROOT, until } from "../../support/home.ts";
import { write } from "../../support/model.ts";
import { fileHome, gate, needing, run, scripted } from "../../support/qi.ts";

const home = fileHome();
const onTerminal = needing("util-linux's script", spawnSync("script", ["-qec", "true", "/dev/null"]).status === 0);

function inTerminal(args: string[], cwd: string) {
  const command = `exec '${process.execPath}' '${join(ROOT, "dist/qi.cjs")}' ${args.join(" ")}`;
  const child = spawn("script", ["-qec", command, "/dev/null"], { cwd, env: { ...home.env, TERM: "xterm" } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const screen = { text: "" };
  child.stdout.setEncoding("utf8").on("data", (text) => {
    screen.text += text;
  });
  const closed = once(child, "close");
  const type = async (after: string, keys: string) => {
    await until(() => screen.text.includes(after));
    child.stdin.write(keys);
    return (await closed)[0];
  };
  return { screen, type };
}

onTerminal("a terminal shows what the Run is waiting for, and Ctrl-C cancels it and clears that line", async () => {
  const { flags } = await scripted([gate("never").turn]);
  const { screen, type } = inTerminal(["run", "x", ...flags], home.workspace().path);
  expect(await type("thinking", "\x03")).toBe(130);
  expect(screen.text.slice(screen.text.lastIndexOf("\r\x1b[K"))).toMatch(/^(?!.*thinking).*cancelled · not verified/s);
});

onTerminal("on a terminal, undo shows its preview and asks first", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [write("a", "1"), "done"], ["--allow", "write"]);
  const refused = inTerminal(["undo", session], workspace.path);
  expect([await refused.type("[y/N]", "\n"), workspace.read("a")]).toEqual([130, "1"]);
  expect(refused.screen.text).toMatch(/remove +a/);
  expect([await inTerminal(["undo", session], workspace.path).type("[y/N]", "y\n"), workspace.read("a")]).toEqual([
    0,
    undefined,
  ]);
});

onTerminal("a yes to a worktree's preview does not cover what a Run has added since", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [write("a", "1"), "done"], ["--allow", "write", "--worktree"]);
  for (const verb of ["apply", "drop"]) {
    const { screen, type } = inTerminal(["worktree", verb, session], workspace.path);
    await until(() => screen.text.includes("[y/N]"));
    await run(home, workspace, [write(verb, "2"), "done"], ["--allow", "write", "--session", session]);
    expect([await type("[y/N]", "y\n"), workspace.read("a")]).toEqual([2, undefined]);
    expect(screen.text).toContain("has just changed");
  }
  expect(await inTerminal(["worktree", "apply", session], workspace.path).type("[y/N]", "y\n")).toBe(0);
  expect(["a", "apply", "drop"].map((name) => workspace.read(name))).toEqual(["1", "2", "2"]);
});

onTerminal("qi login does not show the key, and Ctrl-C stores none", async () => {
  const login = () => inTerminal(["login", "deepseek"], home.workspace().path);
  expect([await login().type("not shown", "half\x03"), await home.json(["login", "--list"])]).toEqual([130, []]);
  const { screen, type } = login();
  expect(await type("not shown", "sk-typed-0a1b2c\r")).toBe(0);
  expect(screen.text).toMatch(/^(?!.*0a1b2c).*sent only to https:\/\/api.deepseek.com/s);
  await home.qi(["logout"]);
});
