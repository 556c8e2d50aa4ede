import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import type { Home } from "../../support/home.ts";
import { sh, write } from "../../support/model.ts";
import { ownHome, run, sandboxed } from "../../support/qi.ts";

/** Its check notes where it ran, and whether its code, its Python and a link lie there too. */
function makePythonProject(home: Home) {
  const workspace = home.workspace({ "src/answer.py": "VALUE = 1\n", ".gitignore": ".venv\n__pycache__\n" });
  execFileSync("python3", ["-m", "venv", "--without-pip", workspace.at(".venv")]);
  const python = workspace.at(".venv/bin/python");
  const packages = execFileSync(python, ["-c", "import site; print(site.getsitepackages()[0])"], { encoding: "utf8" });
  workspace.write(`${packages.trim().slice(workspace.path.length)}/__editable__.answer.pth`, workspace.at("src"));
  symlinkSync(workspace.at("src"), workspace.at("linked"));
  const script = [
    `#!${python}`,
    "import answer, os, sys",
    "paths = [answer.__file__, sys.prefix, os.path.realpath('linked')]",
    // The path is reversed, so that it is not relinked in a copy.
    `place = 'workspace' if os.getcwd()[::-1] == '${[...workspace.path].reverse().join("")}' else 'copy'`,
    `print(place, *[path.startswith(os.getcwd()) for path in paths], file=open('${home.root}/runs', 'a'))`,
    "assert answer.VALUE == 22",
  ];
  workspace.write(".venv/bin/check", script.join("\n"));
  chmodSync(workspace.at(".venv/bin/check"), 0o755);
  return workspace;
}

const CHECKED = ["--allow", "write,execute", "--verify", ".venv/bin/check"];
const FIX = sh("echo 'VALUE = 22' >src/answer.py");

test("with no mounts, a check on a copy runs the copy's code through the virtualenv, a script and a link", async () => {
  const home = ownHome();
  const workspace = makePythonProject(home);
  const flags = [...CHECKED, "--sandbox", "host"];
  const { code } = await run(home, workspace, [write("src/other.py", ""), "done", FIX, "done"], flags);
  const runs = new Set(readFileSync(`${home.root}/runs`, "utf8").trim().split("\n"));
  expect([code, runs]).toEqual([0, new Set(["copy True True True", "workspace True True True"])]);
});

test("with no mounts, a worktree's check runs the worktree's code, and the user's virtualenv stays as it is", async () => {
  const home = ownHome();
  const workspace = makePythonProject(home);
  const script = workspace.read(".venv/bin/check");
  const { result, session } = await run(
    home,
    workspace,
    [FIX, "done"],
    [...CHECKED, "--sandbox", "host", "--worktree"],
  );
  expect(result.verified).toBe(true);
  expect(new Set(readFileSync(`${home.root}/runs`, "utf8").trim().split("\n"))).toEqual(
    new Set(["copy True True True"]),
  );
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  expect([workspace.read("src/answer.py"), workspace.read(".venv/bin/check")]).toEqual(["VALUE = 22\n", script]);
});

sandboxed(
  "a worktree whose files lead to the workspace is refused in a sandbox that would follow them there",
  async () => {
    const home = ownHome();
    const workspace = makePythonProject(home);
    const { session, model } = await run(home, workspace, [FIX, "done"], ["--allow", "write,execute", "--worktree"]);
    const again = ["run", "go on", "--session", session, "--sandbox", "host", ...CHECKED, ...model.flags];
    expect(await home.qi(again, { cwd: workspace.path })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`qi worktree apply ${session}`),
    });
  },
);

sandboxed("a new test file that the check names is no proof unless it fails on the user's code", async () => {
  const home = ownHome();
  const flags = ["--allow", "write,execute", "--verify", "node --test test/new.test.js"];
  const prove = async (code: string, expected: number) => {
    const text = `require("node:test")("new", () => require("node:assert").equal(require("../a.js"), ${expected}));`;
    const turns = [sh(`echo '${code}' >a.js`), write("test/new.test.js", text), "done"];
    const { result } = await run(home, home.workspace({ "a.js": "module.exports = 1;" }).commit(), turns, flags);
    return [result.verified, result.checks[0].proving.length];
  };
  expect(await prove("module.exports = 1; // a comment", 1)).toEqual([true, 0]);
  expect(await prove("module.exports = 2;", 2)).toEqual([true, 1]);
});

test("with no mounts, what a worktree's Run installed and linked works once it is applied", async () => {
  const home = ownHome();
  const workspace = makePythonProject(home);
  const install = `printf '#!/bin/sh\\ncat %s/src/answer.py' "$PWD" > .venv/bin/new; chmod +x .venv/bin/new; ln -s "$PWD/src" again`;
  const flags = ["--allow", "write,execute", "--sandbox", "host", "--worktree"];
  const { session } = await run(home, workspace, [sh(install), "done"], flags);
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  const printed = execFileSync(workspace.at(".venv/bin/new"), { encoding: "utf8" });
  expect([printed, workspace.read("again/answer.py")]).toEqual(["VALUE = 1\n", "VALUE = 1\n"]);
  expect([(await home.qi(["undo", session])).code, workspace.read(".venv/bin/new")]).toEqual([0, undefined]);
});
