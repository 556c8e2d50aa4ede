import { execFileSync } from "node:child_process";
import {
  appendFileSync,
  chmodSync,
  chownSync,
  linkSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { expect, test } from "vitest";
import { call, edit, read, write } from "../../support/model.ts";
import { run, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const WRITE = ["--allow", "write"];
const bytes = (latin1: string) => Buffer.from(latin1, "latin1");

test("an edit keeps the file's encoding and line endings, for one match or all", async () => {
  const before = bytes("\xef\xbb\xbfcaf\xe9\r\na\r\nb\r\n");
  const workspace = home.workspace({ one: before, all: before });
  const calls = [edit("one", "a\nb", "a\nx\nb"), edit("all", "a\nb", "a\nx\nb", { replace_all: true })];
  expect((await run(home, workspace, [calls, "done"], WRITE)).outcomes).toEqual(["completed", "completed"]);
  const after = "\xef\xbb\xbfcaf\xe9\r\na\r\nx\r\nb\r\n";
  expect([workspace.read("one", "latin1"), workspace.read("all", "latin1")]).toEqual([after, after]);
});

test("a refused edit writes nothing, and the model is told why", async () => {
  const workspace = home.workspace({ f: "n=0\nm=1\nn=0\n" });
  const { model, code } = await run(home, workspace, [edit("f", "n=0", "n=9"), edit("f", "", "b"), "done"], WRITE);
  expect(model.results()).toEqual([
    expect.stringMatching(/AMBIGUOUS_MATCH.*lines 1 and 3/s),
    expect.stringMatching(/INVALID_ARGUMENTS.*use write/s),
  ]);
  expect([code, workspace.read("f")]).toEqual([0, "n=0\nm=1\nn=0\n"]);
});

test("edits in one reply apply in order, and any other second write is a conflict", async () => {
  const workspace = home.workspace({ f: "a\nb\n", g: "1" });
  symlinkSync("g", workspace.at("alias"));
  const calls = [
    edit("f", "a", "A"),
    edit("f", "b", "B"),
    edit("./f", "A\nB", "A\nB\nC"),
    write("f", "x"),
    write("n", "1"),
    write("n", "2"),
    edit("n", "1", "3"),
    edit("g", "1", "2"),
    write("alias", "3"),
  ];
  const { outcomes } = await run(home, workspace, [calls, write("n", "4"), "done"], WRITE);
  const [ok, conflict] = ["completed", "failed BATCH_WRITE_CONFLICT"];
  expect(outcomes).toEqual([ok, ok, ok, conflict, ok, conflict, conflict, ok, conflict, ok]);
  expect(["f", "n", "g"].map((name) => workspace.read(name))).toEqual(["A\nB\nC\n", "4", "2"]);
});

test("a write from an old read is stale; the feedback shows the change and counts as a read", async () => {
  const workspace = home.workspace({ f: "a\nb\n" });
  const meanwhile = () => {
    appendFileSync(workspace.at("f"), "mine\n");
    return write("f", "A\nB\n");
  };
  const afterwards = () => {
    expect(workspace.read("f")).toBe("a\nb\nmine\n");
    return write("f", "A\nB\nmine\n");
  };
  const { outcomes, model } = await run(home, workspace, [read("f"), meanwhile, afterwards, "done"], WRITE);
  expect(outcomes).toEqual(["completed", "failed STALE_READ", "completed"]);
  expect(model.results()[1]).toContain("\n+mine");
});

test("freshness outlasts the Run and the services, and a file that was never read cannot be overwritten", async () => {
  const workspace = home.workspace({ f: "a\n", g: "a\n", unread: "keep" });
  await run(home, workspace, [[read("f"), read("g")], "done"], WRITE);
  await home.qi(["services", "stop"]);
  workspace.write("f", "a\nmine\n");
  const calls = [edit("f", "a", "b"), write("g", "b\n"), write("unread", "x")];
  const { outcomes, model } = await run(home, workspace, [calls, "done"], [...WRITE, "--continue"]);
  expect(outcomes).toEqual(["failed STALE_READ", "completed", "failed READ_REQUIRED"]);
  expect(model.results()[2]).toContain("+mine");
  expect(workspace.read("unread")).toBe("keep");
});

test("a write keeps the file what it was: its links, mode and owner", async () => {
  const workspace = home.workspace({ "real.sh": "one\n" });
  const file = workspace.at("real.sh");
  if (process.getuid?.() === 0) chownSync(file, 1234, 1234);
  chmodSync(file, 0o750);
  linkSync(file, workspace.at("hard"));
  symlinkSync("real.sh", workspace.at("soft"));
  const { ino, mode, uid } = statSync(file);
  await run(home, workspace, [edit("soft", "one", "longer than before"), write("soft", "3\n"), "done"], WRITE);
  expect(statSync(file)).toMatchObject({ ino, mode, uid, nlink: 2 });
  expect([workspace.read("hard"), lstatSync(workspace.at("soft")).isSymbolicLink()]).toEqual(["3\n", true]);
  expect(readdirSync(workspace.path)).toEqual(["hard", "real.sh", "soft"]);
});

test("write makes directories, takes more than 4 MiB, and leaves alone what is not a plain file", async () => {
  const workspace = home.workspace({ "d/x": "", latin: bytes("caf\xe9") });
  execFileSync("mkfifo", [workspace.at("pipe")]);
  const big = "一line\n".repeat(800_000);
  const calls = [
    write("a b/中/c", big),
    write("d", ""),
    write("pipe", ""),
    write("d/x/y", ""),
    read("latin"),
    write("latin", "caf\ufffd!"),
  ];
  const { outcomes } = await run(home, workspace, [calls, "done"], WRITE);
  expect(outcomes).toEqual([
    "completed",
    "failed NOT_A_FILE",
    "failed NOT_A_FILE",
    "failed NOT_A_DIRECTORY",
    "completed",
    "failed NOT_UTF8",
  ]);
  expect(workspace.read("a b/中/c") === big).toBe(true);
});

test("move and remove act on one entry, never replace anything, and respect freshness", async () => {
  const workspace = home.workspace({ a: "1", b: "2", "dir/c": "3", mine: "4" });
  symlinkSync("b", workspace.at("link"));
  mkdirSync(workspace.at("empty"));
  const move = (from, to) => call("move", { from, to });
  const remove = (path) => call("remove", { path });
  const meanwhile = () => {
    workspace.write("mine", "changed");
    return [remove("mine"), remove("link"), remove("empty"), remove("dir"), remove("absent"), remove(".")];
  };
  const turns = [
    [read("a"), read("mine"), move("a", "b")],
    move("a", "new/a"),
    write("new/a", "5"),
    meanwhile,
    move("dir", "dir/in"),
    move("dir", "dir2"),
    "done",
  ];
  const { outcomes } = await run(home, workspace, turns, WRITE);
  expect(outcomes.slice(2)).toEqual([
    "failed ALREADY_EXISTS",
    "completed",
    "completed",
    "failed STALE_READ",
    "completed",
    "completed",
    "failed NOT_EMPTY",
    "failed NOT_FOUND",
    "failed NOT_A_FILE",
    "failed INVALID_ARGUMENTS",
    "completed",
  ]);
  expect(readdirSync(workspace.path, { recursive: true }).sort()).toEqual([
    "b",
    "dir2",
    "dir2/c",
    "mine",
    "new",
    "new/a",
  ]);
});

test("a look in the same reply does not make a stale write fresh", async () => {
  const workspace = home.workspace({ f: "a\nb\n", g: "a\nb\n" });
  const meanwhile = () => {
    for (const name of ["f", "g"]) appendFileSync(workspace.at(name), "mine\n");
    return [read("f"), write("f", "A\nb\n"), edit("g", "a", "A"), edit("g", "b", "B")];
  };
  const { outcomes } = await run(home, workspace, [[read("f"), read("g")], meanwhile, "done"], WRITE);
  expect(outcomes.slice(3)).toEqual(Array(3).fill("failed STALE_READ"));
  expect([workspace.read("f"), workspace.read("g")]).toEqual(Array(2).fill("a\nb\nmine\n"));
});
