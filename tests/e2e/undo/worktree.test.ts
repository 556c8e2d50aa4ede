import { existsSync, readdirSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Workspace } from "../../support/home.ts";
import { call, edit, read, sh, write } from "../../support/model.ts";
import { FAILING, FIX, MAIN_JOB } from "../../support/projects.ts";
import { fileHome, run, sandboxed } from "../../support/qi.ts";

const home = fileHome();
const WRITE = ["--worktree", "--allow", "write"];
const COMMANDS = ["--worktree", "--allow", "write,execute"];
const LINES = Array.from({ length: 20 }, (_, n) => `line ${n}\r\n`).join("");
const gitState = (workspace: Workspace) =>
  [["status", "--short"], ["for-each-ref"], ["worktree", "list"], ["ls-files", "--stage"]].map((args) =>
    workspace.git(...args),
  );

sandboxed(
  "a Run starts from the uncommitted state, is checked in its worktree, and one command applies it",
  async () => {
    const workspace = home
      .workspace({ ...FAILING, ".gitignore": "node_modules\n.env\n", staged: "1", gone: "1" })
      .commit();
    for (const [name, text] of Object.entries({
      staged: "2",
      untracked: "3",
      "node_modules/dep": "4",
      ".env": "canary-41",
    }))
      workspace.write(name, text);
    workspace.git("add", "staged");
    const before = gitState(workspace);
    const turns = [
      sh(`cat staged untracked ${workspace.at("node_modules/dep")}; echo; git status --short; pwd`),
      [FIX, write(workspace.at("new/file"), "5")],
      sh("rm gone && git add -A && git commit -qm work && git branch side"),
      "ok",
    ];
    const ran = await run(home, workspace, turns, [...MAIN_JOB, "--worktree"]);
    expect([ran.code, ran.result.verified, ran.result.next]).toEqual([0, true, `qi worktree apply ${ran.session}`]);
    expect(ran.model.results()[0]).toBe(`234\nM  staged\n?? untracked\n${workspace.path}`);
    expect([gitState(workspace), home.filesHolding("canary-41")]).toEqual([before, ""]);
    const [{ path }] = await home.json(["worktree", "list"], { cwd: workspace.path });
    expect((await home.qi(["diff", ran.session])).stdout).toContain("+export const sum = (a, b) => a + b;");

    const applied = await home.qi(["worktree", "apply", ran.session]);
    expect([applied.code, applied.stdout]).toEqual([
      0,
      expect.stringMatching(/remove +gone.*add +new\/file.*change +sum\.js/s),
    ]);
    expect(["gone", "new/file", ".env"].map((name) => workspace.read(name))).toEqual([undefined, "5", "canary-41"]);
    expect([gitState(workspace).slice(2), existsSync(path)]).toEqual([before.slice(2), false]);
    expect(workspace.git("for-each-ref", "--format=%(refname) %(subject)")).toBe(
      `refs/heads/main first\nrefs/qi/${ran.session}/main work\nrefs/qi/${ran.session}/side work\n`,
    );
    expect(workspace.git("show", `refs/qi/${ran.session}/side:new/file`)).toBe("5");
    expect((await home.qi(["worktree", "apply", ran.session])).code).toBe(2);
    expect((await home.json(["audit", ran.session])).problems).toEqual([]);

    expect((await home.qi(["undo", ran.session])).code).toBe(0);
    expect(gitState(workspace)).toEqual(before);
  },
);

test("outside git it is a copy; later Runs and undo stay in it, and a drop leaves the workspace as it was", async () => {
  const workspace = home.workspace({ a: "1" });
  const { session } = await run(home, workspace, [edit("a", "1", "2"), "ok"], WRITE);
  const more = (turns) =>
    run(home, workspace, turns, ["--allow", "write"], { command: ["run", "more", "--session", session] });
  expect((await more([[read("a"), write("b", "")], "ok"])).model.results()[1]).toBe("2");
  await home.qi(["services", "restart"]);
  await home.qi(["undo", session]);
  expect((await home.json(["worktree", "apply", session, "--dry-run"])).changes).toEqual([
    { path: "a", kind: "modified" },
  ]);
  for (const verb of ["fork", "archive", "delete"]) expect((await home.qi(["sessions", verb, session])).code).toBe(2);

  expect((await home.qi(["worktree", "drop", session])).code).toBe(0);
  expect([readdirSync(workspace.path), workspace.read("a"), existsSync(home.sessionPath(session, "worktree"))]).toEqual(
    [["a"], "1", false],
  );
  expect((await home.qi(["undo", session])).code).toBe(2);
  const after = await more([write("c", ""), "ok"]);
  expect(JSON.stringify(after.model.requests[0].body.messages.at(-1))).toContain("dropped your worktree");
  expect(readdirSync(workspace.path)).toEqual(["a", "c"]);
});

test("the user's later edits are merged where they can be, and otherwise nothing is applied", async () => {
  const workspace = home.workspace({ far: LINES, near: `a\n${LINES}b\n${LINES}`, mine: "1" });
  const turns = [
    [edit("far", "line 18", "model"), edit("near", "line 18\nline 19\nb", "model\nline 19\nb"), write("new", "")],
    "ok",
  ];
  const { session } = await run(home, workspace, turns, WRITE);
  workspace.write("far", `user\r\n${LINES}`);
  workspace.write("near", `a\n${LINES.replace("line 18", "user")}b\n${LINES}`);
  workspace.write("mine", "2");
  const refused = await home.qi(["worktree", "apply", session]);
  expect([refused.code, refused.stdout, workspace.read("new")]).toEqual([
    3,
    expect.stringMatching(/near \(conflict/),
    undefined,
  ]);

  expect((await home.qi(["worktree", "apply", session, "--force"])).code).toBe(0);
  const changed = LINES.replace("line 18", "model");
  expect(["far", "near", "mine", "new"].map((name) => workspace.read(name))).toEqual([
    `user\r\n${changed}`,
    `a\n${changed}b\n${LINES}`,
    "2",
    "",
  ]);
  await home.qi(["undo", session]);
  expect(workspace.read("near")).toContain("user");
});

sandboxed("in a subdirectory or a linked worktree, git works on a copy of the repository", async () => {
  const main = home.workspace({ "sub/a": "1" }).commit();
  main.git("worktree", "add", "-q", `${main.path}-linked`);
  const before = gitState(main);
  for (const path of [main.at("sub"), `${main.path}-linked`]) {
    const turns = [
      sh("echo 2 > b && git add -A && git commit -qm work && git log --format=%s && git status --short"),
      "ok",
    ];
    const { model } = await run(home, new Workspace(path, {}), turns, ["--worktree", "--allow", "write,execute"]);
    expect([model.results(), gitState(main)]).toEqual([["work\nfirst"], before]);
  }
});

sandboxed("apply brings over ignored, large and hand-made files, and leaves the user's own ignored ones", async () => {
  const workspace = home
    .workspace({ ".gitignore": "results/\ndev.db\n", data: "small", "dev.db": "1", "results/old": "1" })
    .commit();
  const turns = [sh("head -c 34000000 /dev/zero > data; echo 42 > results/new; rm results/old; mkdir empty"), "ok"];
  const { session } = await run(home, workspace, turns, COMMANDS);
  writeFileSync(home.sessionPath(session, "worktree/files/by-hand"), "mine");
  workspace.write("dev.db", "2");
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  const names = ["results/new", "results/old", "by-hand", "dev.db"];
  expect(names.map((name) => workspace.read(name))).toEqual(["42\n", undefined, "mine", "2"]);
  expect([statSync(workspace.at("data")).size, existsSync(workspace.at("empty"))]).toEqual([34_000_000, true]);
  expect((await home.qi(["undo", session])).code).toBe(0);
  expect(["data", ...names].map((name) => workspace.read(name))).toEqual(["small", undefined, "1", undefined, "2"]);
});

sandboxed("an ignored result that the user has changed too is a conflict, and build output is not", async () => {
  const workspace = home
    .workspace({ ".gitignore": "dev.db\ndist/\n", "dev.db": "1", "dist/app": "1", a: "1" })
    .commit();
  const { session } = await run(home, workspace, [sh("echo 2 > dev.db; echo 2 > dist/app"), "ok"], COMMANDS);
  for (const name of ["a", "dev.db", "dist/app"]) workspace.write(name, "mine");
  expect(await home.json(["worktree", "apply", session])).toMatchObject({ applied: false, conflicts: ["dev.db"] });
  workspace.write("dev.db", "1");
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  expect(["dev.db", "dist/app"].map((name) => workspace.read(name))).toEqual(["2\n", "2\n"]);
  expect(statSync(workspace.at("dist/app")).mtimeMs, "so that it is built again").toBeLessThan(
    statSync(workspace.at("a")).mtimeMs,
  );
});

sandboxed(
  "commits that only a detached HEAD, the stash or a repository outside the workspace has are fetched too",
  async () => {
    const main = home.workspace({ "sub/a": "1" }).commit();
    const work = "echo 2 > a && git stash -q && git checkout -q --detach && git commit -q --allow-empty -m loose";
    const { session } = await run(home, new Workspace(main.at("sub"), {}), [sh(work), "ok"], COMMANDS);
    expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
    expect(main.git("log", "--format=%s", `refs/qi/${session}/HEAD`)).toBe("loose\nfirst\n");
    expect([main.git("show", `refs/qi/${session}/stash:sub/a`), main.git("fsck")]).toEqual(["2\n", ""]);
  },
);

test("protected files are not in the copy, and no mount or link leads back to them", async () => {
  const parent = home.workspace({ "ws/hr/pay": "canary-77", "ws/a": "1", "c.toml": 'paths.deny_read = ["hr/pay"]' });
  const workspace = new Workspace(parent.at("ws"), {});
  symlinkSync(workspace.path, workspace.at("self"));
  const turns = [
    [call("grep", { pattern: "canary", path: ".." }), read("self/hr/pay"), edit("self/a", "1", "2")],
    "ok",
  ];
  const { outcomes, model } = await run(home, workspace, turns, [...WRITE, "--add-dir", "..", "--config", "../c.toml"]);
  expect([outcomes, model.results()[0]]).toEqual([["completed", "denied PROTECTED_PATH", "completed"], "No matches."]);
  expect([home.filesHolding("canary-77"), workspace.read("a")]).toEqual(["", "1"]);
});

test("a file that is granted later is brought into the worktree", async () => {
  const workspace = home.workspace({ ".env": "A=1" });
  const { session } = await run(home, workspace, ["ok"], WRITE);
  const { model } = await run(home, workspace, [read(".env"), "ok"], ["--reveal", ".env", "--session", session]);
  expect(model.results()).toEqual(["A=1"]);
});

sandboxed("apply brings every stash, notes, a new linked worktree, and refs whose names collide", async () => {
  const workspace = home.workspace({ a: "1" }).commit();
  const work =
    "for n in 2 3; do echo $n > a; git stash -q; done; git branch stash; git notes add -m noted; git worktree add -q -b side wt";
  const { session, outcomes } = await run(home, workspace, [sh(`set -e; ${work}`), "ok"], COMMANDS);
  expect([outcomes, (await home.qi(["worktree", "apply", session])).code]).toEqual([["completed"], 0]);
  expect(workspace.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/qi")).toBe(
    "_stash\nnotes/commits\nside\nstash\nstash-1\n",
  );
  expect(workspace.git("show", `refs/qi/${session}/stash-1:a`)).toBe("2\n");
  expect(workspace.git("-C", "wt", "symbolic-ref", "HEAD")).toBe("refs/heads/side\n");
});

test("a placeholder never replaces the user's sensitive file, even by force", async () => {
  const workspace = home.workspace({ ".env": "KEY=1\n", "conf/.env": "KEY=2\n" });
  const { session } = await run(home, workspace, ["ok"], WRITE);
  writeFileSync(home.sessionPath(session, "worktree/files/.env"), "DEBUG=1\n", { flag: "a" });
  rmSync(home.sessionPath(session, "worktree/files/conf/.env"));
  const { unrestorable } = await home.json(["worktree", "apply", session, "--force"]);
  expect([unrestorable.length, workspace.read(".env"), workspace.read("conf/.env")]).toEqual([2, "KEY=1\n", "KEY=2\n"]);
});

test("the Runs of an applied worktree are rewound only together", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [write("a", "1"), "ok"], WRITE);
  await run(home, workspace, [write("b", "2"), "ok"], ["--allow", "write", "--session", session]);
  await home.qi(["worktree", "apply", session]);
  expect(await home.qi(["rewind", session])).toMatchObject({ code: 2, stderr: expect.stringContaining("--run r1") });
  expect([(await home.qi(["rewind", session, "--run", "r1"])).code, readdirSync(workspace.path)]).toEqual([0, []]);
});
