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

test.each([
  ["E1 new lines in a CRLF file are CRLF", "a\r\nb\r\nc\r\n", "a\nb", "a\nx\nb", "a\r\nx\r\nb\r\nc\r\n"],
  ["E1 within one line too", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"],
  [
    "E1 with mixed endings each line keeps its own",
    "a\r\nb\nc\r\nd\n",
    "a\nb\nc\nd",
    "a\nB\nc\nx\nd",
    "a\r\nB\nc\r\nx\r\nd\n",
  ],
  ["E1 CRLF typed by the model stays out of an LF file", "a\nb\n", "a\r\nb", "a\r\nx\r\nb", "a\nx\nb\n"],
  ["E2 the BOM stays", "\xef\xbb\xbfx=1\n", "x=1", "x=2", "\xef\xbb\xbfx=2\n"],
  ["E4 bytes that are not UTF-8 stay", "caf\xe9\nn=1\n", "n=1", "n=2", "caf\xe9\nn=2\n"],
  ["E5 replacement patterns are text", "L X R", "X", "$& $$ $' $1", "L $& $$ $' $1 R"],
  ["regular expressions are text", "a.*(b\\", ".*(b\\", "[", "a["],
  ["no final newline is added, and trailing blanks stay", "a  \n\n\tb\t", "a", "中", "\xe4\xb8\xad  \n\n\tb\t"],
])("%s", async (_, before, oldText, newText, after) => {
  const workspace = home.workspace({ one: bytes(before), all: bytes(before) });
  const calls = [edit("one", oldText, newText), edit("all", oldText, newText, { replace_all: true })];
  expect((await run(home, workspace, [calls, "done"], WRITE)).outcomes).toEqual(["completed", "completed"]);
  expect([workspace.read("one", "latin1"), workspace.read("all", "latin1")]).toEqual([after, after]);
});

test.each([
  [
    "E3 spaces for a tab: the real line is shown",
    "all:\n\techo a\n",
    "    echo a",
    "    echo b",
    /NO_MATCH.*line 2.*⇥echo a/s,
  ],
  ["E6 two matches: both lines are named", "n=0\nm=1\nn=0\n", "n=0", "n=9", /AMBIGUOUS_MATCH.*lines 1 and 3/s],
  ["overlapping matches are two", "aaa", "aa", "b", /AMBIGUOUS_MATCH/],
  ["E4 a byte that the model saw as U+FFFD", "caf\xe9\n", "caf\ufffd", "tea", /NO_MATCH.*not UTF-8/s],
  ["E4 UTF-8 is not mixed into another encoding", "caf\xe9 n\n", " n", " é", /NOT_UTF8/],
  ["an empty old_text", "a", "", "b", /INVALID_ARGUMENTS.*use write/s],
  ["an edit that changes nothing", "a", "a", "a", /NO_CHANGE/],
])("refused, with nothing written: %s", async (_, before, oldText, newText, feedback) => {
  const workspace = home.workspace({ f: bytes(before) });
  const { model, code } = await run(home, workspace, [edit("f", oldText, newText), "done"], WRITE);
  expect(model.results()[0]).toMatch(feedback);
  expect([code, workspace.read("f", "latin1")]).toEqual([0, before]);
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
