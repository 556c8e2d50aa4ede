import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { until } from "../support/home.ts";
import { edit, read, sh, write } from "../support/model.ts";
import { killEverything } from "../support/processes.ts";
import { run, sandboxed, sharedHome, startRun } from "../support/qi.ts";

const home = sharedHome();
const FLAGS = ["--allow", "write,execute"];
const WRITE = ["--allow", "write"];
/** Every entry's name, kind, mode, target and bytes. */
const picture = ({ path }) =>
  execFileSync("sh", ["-c", "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec cksum {} \\; | sort"], {
    cwd: path,
    encoding: "utf8",
  });
/** Returns once a file written now would be later than all that has run. */
const aMomentLater = (ms = 30) => {
  const then = Date.now() + ms;
  return until(() => Date.now() > then);
};

sandboxed("G3: the result names what git restore and git clean lost, and undo brings it back", async () => {
  const workspace = home.workspace({ "a.txt": "committed\n" }).commit();
  workspace.write("a.txt", "mine\n");
  workspace.write("notes.txt", "notes\n");
  const { stderr, session } = await run(home, workspace, [sh("git restore . && git clean -fd"), "done"], FLAGS);
  expect(stderr).toContain("notes.txt (deleted), a.txt");
  const repository = () => [
    readFileSync(workspace.at(".git/index")),
    workspace.git("for-each-ref"),
    workspace.git("count-objects"),
  ];
  const before = repository();
  expect((await home.qi(["undo", session])).code).toBe(0);
  expect([workspace.read("a.txt"), workspace.read("notes.txt"), repository()]).toEqual(["mine\n", "notes\n", before]);
});

sandboxed("undo and redo are exact, whatever commands did and whatever git's attributes say", async () => {
  const workspace = home.workspace({
    ".gitattributes": "* text=auto eol=lf ident\n",
    crlf: "$Id$\r\n",
    binary: Buffer.from([0, 255, 13, 10]),
    "dir/deep/f": "1",
    file: "2",
    tool: "3",
    "sp ace\n中": "4",
    "inner/f": "5",
  });
  chmodSync(workspace.at("tool"), 0o755);
  symlinkSync("file", workspace.at("link"));
  mkdirSync(workspace.at("empty"));
  workspace.git("init", "-q", "inner");
  const before = picture(workspace);
  const havoc =
    "echo x > crlf; echo >> binary; mv dir moved; ln -s /etc dir; rm file; mkdir -p file/a; touch file/a/b empty/x; chmod -x tool; ln -sfn tool link; rm sp*; echo 6 > inner/f";
  const { session } = await run(home, workspace, [sh(havoc), "done"], FLAGS);
  const after = picture(workspace);
  expect(await home.qi(["undo", session, "--dry-run"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("restore  crlf"),
  });
  expect(picture(workspace)).toBe(after);
  await home.qi(["sessions", "prune"]);
  expect(await home.qi(["undo", session])).toMatchObject({ code: 0, stderr: "" });
  expect(picture(workspace)).toBe(before);
  expect((await home.qi(["redo", session])).code).toBe(0);
  expect(picture(workspace)).toBe(after);
});

test.each(["in git", "outside git"])("G4 %s: what the user made or changed afterwards stays", async (where) => {
  const workspace = home.workspace({ "a.txt": "a", "b.txt": "b" });
  if (where === "in git") workspace.commit();
  const { session } = await run(
    home,
    workspace,
    [read("in.txt"), edit("a.txt", "a", "A"), edit("b.txt", "b", "B"), "done"],
    WRITE,
  );
  workspace.write("in.txt", "mine");
  workspace.write("b.txt", "B and mine");
  const undone = await home.qi(["undo", session]);
  expect(["a.txt", "b.txt", "in.txt"].map((name) => workspace.read(name))).toEqual(["a", "B and mine", "mine"]);
  expect([undone.code, undone.stdout]).toEqual([3, expect.stringMatching(/keep +b\.txt \(conflict/)]);
  expect((await home.qi(undone.lastLine.split("qi ")[1].split(" "))).code).toBe(0);
  expect(workspace.read("b.txt")).toBe("b");
  await home.qi(["redo", session]);
  expect([workspace.read("a.txt"), workspace.read("b.txt")]).toEqual(["A", "B and mine"]);
});

test("a file that the user saved while the model was thinking stays too", async () => {
  const workspace = home.workspace({ a: "a" });
  const meanwhile = async () => {
    await aMomentLater();
    workspace.write("README", "mine");
    return "done";
  };
  const { session } = await run(home, workspace, [edit("a", "a", "A"), meanwhile], WRITE);
  expect((await home.qi(["diff", session])).stdout).not.toContain("README");
  await home.qi(["undo", session]);
  expect([workspace.read("a"), workspace.read("README")]).toEqual(["a", "mine"]);
});

sandboxed(
  "what cannot be restored is listed, and a file that merely stopped being ignored is not removed",
  async () => {
    const workspace = home.workspace({
      ".gitignore": "build/\n*.log\n",
      "build/out": "1",
      "keep.log": "1",
      ".env": "canary-1",
      big: Buffer.alloc(33 << 20),
      ...Object.fromEntries(
        [..."abcde"].flatMap((name) => [
          [`${name}/m.py`, ""],
          [`${name}/__pycache__/m.pyc`, ""],
        ]),
      ),
    });
    const { session } = await run(
      home,
      workspace,
      [sh("touch a/__pycache__/n.pyc; echo 2 >> .env; echo >> big; echo '*.tmp' > .gitignore; touch x.tmp"), "done"],
      [...FLAGS, "--reveal", ".env"],
    );
    const { stdout } = await home.qi(["undo", session]);
    expect(stdout.split("Not restored")[1]).toMatch(
      /(?=.*\.env \(sensitive, and changed)(?=.*big \(over 32 MiB)(?=.*x\.tmp \(ignored)(?=.*outside the workspace)/s,
    );
    expect(stdout.match(/\S*__pycache__.*/g)).toEqual(["__pycache__/ in 5 places (ignored, and changed in 1)"]);
    expect([".gitignore", "build/out", "keep.log"].map((name) => workspace.read(name))).toEqual([
      "build/\n*.log\n",
      "1",
      "1",
    ]);
    expect((await home.qi(["diff", session])).stdout).not.toContain("canary");
  },
);

test("undo goes back Run by Run, is a journaled effect, and the model is told", async () => {
  const workspace = home.workspace({ f: "0" });
  const { session } = await run(home, workspace, [edit("f", "0", "1"), "done"], WRITE);
  await run(home, workspace, [edit("f", "1", "2"), "done"], [...WRITE, "--continue"]);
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
  const { model } = await run(home, workspace, ["ok"], [...WRITE, "--continue"]);
  expect(model.requests[0].body.messages.at(-1)?.content).toMatch(
    /undid the file changes of Run r2.\nChanged by that: f.*redid/s,
  );
});

test("the model cannot call the tool behind undo", async () => {
  const call = { name: "restore", args: { what: "x", manifests: [], force: true } };
  expect((await run(home, home.workspace(), [call, "done"], WRITE)).outcomes).toEqual(["failed UNKNOWN_TOOL"]);
});

test("qi diff is a patch of the whole Run, across a resume, without what the user did in between", async () => {
  const workspace = home.workspace({ a: "1\r\n2\r\n", mine: "1\n" }).commit();
  const { session } = await run(
    home,
    workspace,
    [edit("a", "1", "one"), "out of steps"],
    [...WRITE, "--max-steps", "2"],
  );
  workspace.write("mine", "2\n");
  await run(home, workspace, [write("d/new", "x"), "done"], ["--max-steps", "9"], { command: ["resume", session] });
  execFileSync("git", ["apply", "--reverse", "--whitespace=nowarn"], {
    cwd: workspace.path,
    input: (await home.qi(["diff", session])).stdout,
  });
  expect(workspace.git("status", "--short")).toBe(" M mine\n");
});

sandboxed("undo works after a crash, with the effect unreconciled, and keeps what the user did since", async () => {
  const workspace = home.workspace({ a: "1" });
  const live = await startRun(home, workspace, [sh("echo 2 > a; touch made; sleep 30")], FLAGS);
  const { session } = await live.seen("run.started");
  await until(() => workspace.read("made") === "");
  await killEverything(home, live.child);
  await aMomentLater(400);
  workspace.write("mine", "later");
  await home.qi(["undo", session]);
  expect(["a", "made", "mine"].map((name) => workspace.read(name))).toEqual(["1", undefined, "later"]);
  expect(await home.json(["sessions", "show", session])).toMatchObject({
    reason: "indeterminate",
    unreconciled: ["a1"],
  });
});

sandboxed("undo writes through no hard link, and deletes no only copy of what was never in a snapshot", async () => {
  const workspace = home.workspace({ a: "A", b: "B", ".gitignore": "data/\n", "data/db": "precious" });
  const { session } = await run(home, workspace, [sh("ln -f b a; mv data store"), "done"], FLAGS);
  expect((await home.qi(["undo", session])).code).toBe(3);
  expect(["a", "b", "store/db"].map((name) => workspace.read(name))).toEqual(["A", "B", "precious"]);
});

test("--force stays on the Run with conflicts, and overwrites nothing that a redo could not bring back", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, [write("earlier", "1"), "done"], WRITE);
  await run(home, workspace, [[write("small", "1"), write("big", "1")], "done"], [...WRITE, "--continue"]);
  workspace.write("small", "mine");
  workspace.write("big", Buffer.alloc(33 << 20));
  for (const flags of [[], ["--force"]]) expect((await home.qi(["undo", session, ...flags])).code).toBe(3);
  expect(["earlier", "small", "big"].map((name) => workspace.read(name)?.length)).toEqual([1, undefined, 33 << 20]);
});

sandboxed("a large workspace whose first file is empty has a snapshot too", async () => {
  const sources = Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`m${n}.py`, `n = ${n}\n`]));
  const workspace = home.workspace({ "__init__.py": "", ...sources });
  const { session } = await run(home, workspace, [sh("rm m7.py"), "done"], FLAGS);
  expect([(await home.qi(["undo", session])).stderr, workspace.read("m7.py")]).toEqual(["", "n = 7\n"]);
});
