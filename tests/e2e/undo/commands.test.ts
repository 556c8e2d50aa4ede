// What `qi undo`, `qi redo` and `qi diff` promise, whichever recorder was at work.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../../support/home.ts";
import { edit, read, sh, write } from "../../support/model.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";
import {
  asUser,
  COMMANDS,
  FILE_TOOLS,
  meanwhile,
  numberedLines,
  picture,
  reverse,
  reverseCleanly,
  stateOf,
} from "./support.ts";

const home = sharedHome();

sandboxed(
  "the Run names what git restore and git clean lost, a dry run changes nothing, and undo outlasts a prune",
  async () => {
    const workspace = home.workspace({ "a.txt": "committed\n" }).commit();
    workspace.write("a.txt", "mine\n");
    workspace.write("notes.txt", "notes\n");
    const before = stateOf(workspace);
    const { of, session } = await run(home, workspace, [sh("git restore . && git clean -fd"), "done"], COMMANDS);
    const changes = [
      { path: "a.txt", kind: "modified" },
      { path: "notes.txt", kind: "deleted" },
    ];
    expect(of("workspace.diffed").at(-1).changes).toEqual(changes);
    const after = stateOf(workspace);
    expect(await reverse(home, "undo", session, "--dry-run")).toMatchObject({ code: 0, changes, applied: false });
    expect(stateOf(workspace)).toEqual(after);
    await home.qi(["sessions", "prune"]);
    await reverseCleanly(home, "undo", session);
    expect(stateOf(workspace)).toEqual(before);
  },
);

test.each(["in git", "outside git"])(
  "%s, what the user changed afterwards is merged, or else stays until forced",
  async (where) => {
    const text = numberedLines(9);
    const workspace = home.workspace({ plain: "a", disputed: "b", merged: text });
    if (where === "in git") workspace.commit();
    const edits = [edit("plain", "a", "A"), edit("disputed", "b", "B"), edit("merged", "line 1.", "run")];
    const { session } = await run(home, workspace, [edits, "done"], FILE_TOOLS);
    workspace.write("new", "mine");
    workspace.write("disputed", "B and mine");
    workspace.write("merged", `${workspace.read("merged")}mine\n`);
    const after = picture(workspace);
    expect(await reverse(home, "undo", session)).toMatchObject({ code: 3, conflicts: ["disputed"] });
    const names = ["plain", "disputed", "merged", "new"];
    expect(names.map((name) => workspace.read(name))).toEqual(["a", "B and mine", `${text}mine\n`, "mine"]);
    expect((await reverse(home, "undo", session, "--force")).code).toBe(0);
    expect(names.map((name) => workspace.read(name))).toEqual(["a", "b", `${text}mine\n`, "mine"]);
    await reverseCleanly(home, "redo", session);
    expect(picture(workspace)).toEqual(after);
  },
);

test("a file that the user saved while the model was thinking is not in the diff, and stays", async () => {
  const workspace = home.workspace({ a: "a" });
  const userSaves = meanwhile(() => workspace.write("README", "mine"), "done");
  const { session } = await run(home, workspace, [edit("a", "a", "A"), userSaves], FILE_TOOLS);
  expect((await home.json(["diff", session])).changes).toEqual([{ path: "a", kind: "modified" }]);
  await reverseCleanly(home, "undo", session);
  expect([workspace.read("a"), workspace.read("README")]).toEqual(["a", "mine"]);
});

sandboxed("a file that merely stopped being ignored is not removed", async () => {
  const workspace = home.workspace({ ".gitignore": "build/\n*.log\n", "build/out": "1", "keep.log": "1" });
  const before = picture(workspace);
  const { session } = await run(home, workspace, [sh("echo '*.tmp' > .gitignore; touch x.tmp"), "done"], COMMANDS);
  await reverseCleanly(home, "undo", session);
  expect(picture(workspace)).toEqual(before);
});

test("--force stays on the Run with conflicts, and a redo brings back all that it overwrote", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [write("earlier", "1"), "done"], FILE_TOOLS);
  await run(home, workspace, [[write("small", "1"), write("big", "1")], "done"], [...FILE_TOOLS, "--continue"]);
  workspace.write("small", "mine");
  workspace.write("big", Buffer.alloc(33 << 20));
  const after = picture(workspace);
  expect((await reverse(home, "undo", session)).code).toBe(3);
  expect((await reverse(home, "undo", session, "--force")).code).toBe(0);
  expect(Object.keys(picture(workspace))).toEqual([".", "./earlier"]);
  await reverseCleanly(home, "redo", session);
  expect(picture(workspace)).toEqual(after);
});

test("undo goes back Run by Run, is a journaled effect, and the model is told", async () => {
  const workspace = home.workspace({ f: "0" });
  const { session } = await run(home, workspace, [edit("f", "0", "1"), "done"], FILE_TOOLS);
  await run(home, workspace, [edit("f", "1", "2"), "done"], [...FILE_TOOLS, "--continue"]);
  const after = async (verb) => [(await home.qi([verb, session])).code, workspace.read("f")];
  expect([await after("undo"), await after("undo"), await after("undo"), await after("redo")]).toEqual([
    [0, "1"],
    [0, "0"],
    [2, "0"],
    [0, "1"],
  ]);
  expect((await home.json(["journal", session])).map(({ outcome }) => outcome)).toEqual(Array(5).fill("completed"));
  expect(await home.json(["audit", session])).toMatchObject({ ok: true, effects: 5 });
  expect(await home.json(["sessions", "show", session])).toMatchObject({ runs: 2, status: "completed" });
  const { model } = await run(home, workspace, ["ok"], [...FILE_TOOLS, "--continue"]);
  expect(model.requests[0].body.messages.at(-1)?.content).toMatch(
    /undid the file changes of Run r2.\nChanged by that: f.*redid/s,
  );
});

test("the model cannot call the tool behind undo", async () => {
  const call = { name: "restore", args: { what: "x", manifests: [], force: true } };
  expect((await run(home, home.workspace(), [call, "done"], FILE_TOOLS)).outcomes).toEqual(["failed UNKNOWN_TOOL"]);
});

test("qi diff is a patch of the whole Run, across a resume, without what the user did in between", async () => {
  const workspace = home.workspace({ a: "1\r\n2\r\n", mine: "1\n" }).commit();
  const { session } = await run(
    home,
    workspace,
    [edit("a", "1", "one"), "out of steps"],
    [...FILE_TOOLS, "--max-steps", "2"],
  );
  workspace.write("mine", "2\n");
  await run(home, workspace, [write("d/new", "x"), "done"], ["--max-steps", "9"], { command: ["resume", session] });
  execFileSync("git", ["apply", "--reverse", "--whitespace=nowarn"], {
    cwd: workspace.path,
    input: (await home.qi(["diff", session])).stdout,
  });
  expect(workspace.git("status", "--short")).toBe(" M mine\n");
});

test("a piped or redirected diff has the files' own bytes, and only a file gets control characters", async () => {
  const files = { "a b": Buffer.from("caf\xe9\n\f\nx=1\n", "latin1"), marked: "\ufeffa\n", colours: "1\n" };
  const workspace = home.workspace(files).commit();
  const shell = (line: string) =>
    execFileSync("sh", ["-ec", `qi() { "$NODE" "$PROGRAM" "$@"; }; ${line}`], {
      cwd: workspace.path,
      env: { ...home.env, NODE: process.execPath, PROGRAM: join(ROOT, "dist/qi.cjs") },
    });
  const turns = [[edit("a b", "x=1", "x=2"), read("marked")], write("marked", "é\n"), "done"];
  const first = await run(home, workspace, turns, FILE_TOOLS);
  expect(workspace.read("marked")).toBe("\ufeffé\n");
  shell(`qi diff ${first.session} | git apply --reverse`);
  const { session } = await run(home, workspace, [edit("colours", "1", "\x1b[31mred"), "done"], FILE_TOOLS);
  const piped = await home.qi(["diff", session]);
  expect([piped.stdout, piped.stderr]).toEqual([
    expect.stringContaining("+red\n"),
    expect.stringContaining("to a file"),
  ]);
  shell(`qi diff ${session} >.git/p; git apply --reverse .git/p`);
  expect(workspace.git("status", "--short")).toBe("");
});

test("a UTF-16 file's diff can be read and counted, and its patch is a binary one", async () => {
  const workspace = home.workspace({ wide: Buffer.from("\ufeffone\ntwo\n", "utf16le") });
  const { session } = await run(home, workspace, [edit("wide", "two", "2"), "done"], FILE_TOOLS);
  const { diff, stats } = await home.json(["diff", session]);
  expect([diff, stats[0].added]).toEqual([expect.stringContaining("-two\n+2\n"), 1]);
  expect((await home.qi(["diff", session])).stdout).toContain("GIT binary patch");
});

sandboxed(
  "git applies the patch of binary files and of a long rewrite, both ways, and what is missing is named",
  async () => {
    const workspace = home.workspace({
      "old.png": Buffer.of(0, 1, 2),
      "gone.png": Buffer.of(0),
      emptied: Buffer.of(0, 9),
      linked: "a file",
    });
    asUser(workspace, "seq 9000 | head -c -1 > lock");
    workspace.commit();
    const before = workspace.git("rev-parse", "HEAD^{tree}");
    const treeNow = () => workspace.git("add", "-A") + workspace.git("write-tree");
    const changes =
      "head -c 9999 /dev/urandom >> old.png; cp old.png new.png; rm gone.png; : > emptied; seq -f x%g 9000 > lock; ln -sf lock linked; echo 1 > $'caf\\351'";
    const { session } = await run(home, workspace, [sh(changes), "done"], COMMANDS);
    const after = treeNow();
    const { code, stdout } = await home.qi(["diff", session]);
    const patch = home.workspace({ p: stdout }).at("p");
    workspace.git("apply", "--reverse", patch);
    expect([code, treeNow()]).toEqual([0, before]);
    workspace.git("apply", patch);
    expect(treeNow()).toBe(after);

    const large = await run(home, workspace, [sh("truncate -s 33M large; echo 1 > small"), "done"], COMMANDS);
    const partial = await home.qi(["diff", large.session]);
    expect([partial.code, partial.stderr]).toEqual([1, expect.stringContaining("copy that yourself: large")]);
    expect(partial.stdout.match(/^diff .*/gm)).toEqual(["diff --git a/small b/small"]);
  },
);
