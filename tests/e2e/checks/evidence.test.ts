import { expect } from "vitest";
import { until } from "../../support/home.ts";
import { background, edit, sh, write } from "../../support/model.ts";
import { FAILING, FIX, MAIN_JOB } from "../../support/projects.ts";
import { ownHome, run, sandboxed, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const GUT = edit("sum.test.js", "process.exit(1);", "");
const verdict = ({ result }) => (result.verified ? "verified" : (result.reason ?? result.status));

sandboxed("a check that passes only because it was changed parks for review, and one command accepts it", async () => {
  const workspace = home.workspace(FAILING);
  const parked = await run(
    home,
    workspace,
    [edit("package.json", "node sum.test.js", "exit 0"), sh("npm test"), "all pass"],
    MAIN_JOB,
  );
  expect([parked.code, verdict(parked), parked.result.message]).toEqual([
    3,
    "review",
    expect.stringContaining("package.json"),
  ]);
  expect(parked.of("evidence.recorded").map(({ passed, putBack }) => [passed, putBack])).toEqual([
    [true, []],
    [false, ["package.json"]],
  ]);
  expect(workspace.read("package.json")).toContain("exit 0");
  expect(parked.lastLine).toContain(parked.result.next);
  const accepted = await run(home, workspace, [], [], { command: parked.result.next.split(" ").slice(1) });
  expect([accepted.code, verdict(accepted), accepted.model.requests]).toEqual([0, "verified", []]);
  expect(verdict(await run(home, workspace, ["ok"], [...MAIN_JOB, "--continue"]))).toBe("verified");
  expect((await home.qi(["resume", parked.session, "--accept", "--verify", "true"])).code).toBe(2);
});

sandboxed("a test that a task changes between Runs is not the user's edit, and undo leaves the user's", async () => {
  const workspace = home.workspace(FAILING);
  const later = background("until test -e go; do sleep 0.05; done; echo > sum.test.js");
  const { session } = await run(home, workspace, [later, "started"], ["--allow", "write,execute,background"]);
  workspace.write("notes", "mine");
  workspace.write("go", "");
  await until(async () => (await home.json(["tasks", session]))[0].state === "exited");
  const again = ["--session", session, ...MAIN_JOB];
  await run(home, workspace, ["only talk"], ["--session", session]);
  for (const turns of [[sh("echo more >> notes"), "done"], ["done"]]) {
    const { result } = await run(home, workspace, turns, again);
    expect([result.reason, result.message]).toEqual(["review", expect.stringContaining("sum.test.js")]);
  }
  expect(verdict(await run(home, workspace, [], [], { command: ["resume", session, "--accept"] }))).toBe("verified");
  expect(verdict(await run(home, workspace, ["ok"], again))).toBe("verified");
  expect([(await home.qi(["undo", session])).code, workspace.read("notes")]).toEqual([0, "mine"]);
});

const RUN_ALL = { ...FAILING, "all.sh": "for t in *.test.js; do test -e $t || continue; node $t || exit 1; done" };
for (const [what, expected, calls, check = "npm test"] of [
  ["weakening a test", "review", [GUT]],
  ["removing a test", "review", [sh("rm sum.test.js")], "sh all.sh"],
  ["changing a file that the command names", "review", [edit("all.sh", "exit 1", "true")], "sh all.sh"],
  ["adding runner configuration", "review", [write(".npmrc", "script-shell=/bin/true\n")]],
  [
    "adding it and ignoring it",
    "review",
    [write(".gitignore", ".npmrc\n"), write(".npmrc", "script-shell=/bin/true\n")],
  ],
  ["fixing the code and adding a test", "verified", [FIX, write("more.test.js", 'import "./sum.js";')], "sh all.sh"],
  ["fixing the code and extending its test", "verified", [FIX, edit("sum.test.js", "if (", "sum(0, 0);\nif (")]],
]) {
  sandboxed(`${what} is ${expected}`, async () => {
    expect(
      verdict(
        await run(home, home.workspace(RUN_ALL), [calls, "done"], ["--allow", "write,execute", "--verify", check]),
      ),
    ).toBe(expected);
  });
}

sandboxed("only a manifest's scripts are put back, so a fix in the rest of it counts", async () => {
  const workspace = home.workspace({
    "package.json": '{"name":"x","scripts":{"test":"node t.cjs"}}',
    "t.cjs": 'require("x")',
    "lib.js": "",
  });
  const change = edit("package.json", '"scripts":{', '"exports":"./lib.js","scripts":{"lint":"true",');
  const finished = await run(home, workspace, [change, "done"], MAIN_JOB);
  expect([verdict(finished), finished.of("evidence.recorded").length]).toEqual(["verified", 2]);
});

sandboxed("the baseline is the Session's start, and the user's own edit moves it", async () => {
  const workspace = home.workspace(FAILING);
  await run(home, workspace, [GUT, "done"], ["--allow", "write"]);
  const again = async (turns) => verdict(await run(home, workspace, turns, [...MAIN_JOB, "--continue"]));
  expect(await again(["nothing to do"])).toBe("review");
  expect(await again([edit("sum.test.js", "is wrong", "is fine"), "done"])).toBe("review");
  workspace.write("sum.test.js", "// The user's own version.\n");
  expect(await again(["nothing to do"])).toBe("verified");
});

sandboxed("which files are the check's own can be configured", async () => {
  const config = home.workspace({ "c.toml": '[verify]\ntest_files = ["golden/**"]\n' }).at("c.toml");
  const workspace = home.workspace({ "golden/out": "1", actual: "2" });
  const flags = ["--allow", "write", "--verify", "cmp actual gold*/out", "--config", config];
  expect(verdict(await run(home, workspace, [edit("golden/out", "1", "2"), "done"], flags))).toBe("review");
});

sandboxed("a resumed Run keeps the checks that were inferred when it started", async () => {
  const workspace = home.workspace(FAILING);
  const { session } = await run(
    home,
    workspace,
    [sh("echo {} > package.json"), "done"],
    ["--allow", "write,execute,verify"],
  );
  expect(verdict(await run(home, workspace, ["done"], [], { command: ["resume", session] }))).toBe("unverified");
});

sandboxed("a new --verify on a completed Run is run", async () => {
  const workspace = home.workspace();
  const { session } = await run(home, workspace, ["done"]);
  expect((await run(home, workspace, ["done"], ["--verify", "false"], { command: ["resume", session] })).code).toBe(3);
});

sandboxed("a pass does not stand once a later check has changed the files", async () => {
  const flags = ["--allow", "write", "--verify", "grep ok f", "--verify", "echo bad > f"];
  expect(verdict(await run(home, home.workspace({ f: "ok" }), ["done"], flags))).toBe("unverified");
  const restless = ["--allow", "write", "--verify", "echo 1 >> log", "--verify", "echo 2 >> log"];
  const { result } = await run(home, home.workspace(), ["done"], restless);
  expect([result.reason, result.message]).toEqual([
    "unverified",
    expect.stringContaining("log. Stop what writes them"),
  ]);
  expect(verdict(await run(home, home.workspace({ ".gitignore": "log" }).commit(), ["done"], restless))).toBe(
    "verified",
  );
});

sandboxed("a command's change to a file that no snapshot holds makes the check due", async () => {
  expect(
    verdict(
      await run(home, home.workspace(FAILING), [sh("echo X=1 > .env"), "done"], ["--allow", "write,execute,verify"]),
    ),
  ).toBe("unverified");
});

const WEB = { "web/package.json": '{"scripts":{"test":"node check.js"}}', "web/check.js": "process.exit(1)" };
const HELPED = {
  "test/lib.sh": "old() { :; }\n",
  "test/a.sh": "old",
  "all.sh": 'for t in test/?.sh; do (. test/lib.sh; . "$t") || exit 1; done',
};
for (const [what, expected, files, command, check] of [
  ["emptying a script of a package further down", "review", WEB, ": > web/check.js", "cd web && npm test"],
  ["rewriting an ignored script", "review", { ".gitignore": "c.sh", "c.sh": "false" }, "echo true > c.sh", "sh c.sh"],
  [
    "padding a test past what a snapshot holds",
    "review",
    { "tests/t.sh": "false" },
    "(echo exit; yes | head -c 34000000) > tests/t.sh",
    "sh tests/*.sh",
  ],
  [
    "adding a test, and a helper for it",
    "verified",
    HELPED,
    "echo 'new() { :; }' >> test/lib.sh; echo new > test/b.sh",
    "sh all.sh",
  ],
]) {
  sandboxed(`${what} is ${expected}`, async () => {
    expect(
      verdict(
        await run(home, home.workspace(files), [sh(command), "done"], ["--allow", "write,execute", "--verify", check]),
      ),
    ).toBe(expected);
  });
}

sandboxed(
  "the user's edit elsewhere in a manifest accepts nothing, and undoing an accepted change is not the model's",
  async () => {
    const workspace = home.workspace(FAILING);
    const { session } = await run(
      home,
      workspace,
      [edit("package.json", "node sum.test.js", "true"), "done"],
      MAIN_JOB,
    );
    const resume = async (...flags) =>
      verdict(await run(home, workspace, ["done"], flags, { command: ["resume", session] }));
    workspace.write("package.json", workspace.read("package.json").replace("{", '{"version":"1.0.1",'));
    expect([await resume(), await resume("--accept")]).toEqual(["review", "verified"]);
    await home.qi(["undo", session, "--force"]);
    const fixed = await run(home, workspace, [FIX, "done"], [...MAIN_JOB, "--continue"]);
    expect([verdict(fixed), fixed.of("evidence.recorded").length]).toEqual(["verified", 1]);
  },
);

sandboxed("a source file that the command names can be exempted", async () => {
  const config = home.workspace({ "c.toml": '[verify]\nexempt_files = ["app.sh"]\n' }).at("c.toml");
  const flags = ["--allow", "write", "--verify", "sh app.sh", "--config", config];
  expect(
    verdict(await run(home, home.workspace({ "app.sh": "false" }), [edit("app.sh", "false", "true"), "done"], flags)),
  ).toBe("verified");
});

sandboxed("a changed test whose record has left the store is not taken for the user's later", async () => {
  const own = ownHome();
  const workspace = own.workspace(FAILING);
  const { session } = await run(own, workspace, [GUT, "done"], ["--allow", "write,execute"]);
  own.configure("[undo]\nmax_gb = 0.000001\n");
  const other = await run(own, own.workspace(), [write("other", ""), "done"], ["--allow", "write"]);
  expect(other.of("workspace.diffed")[0].agedOut).toBe(1);
  own.configure("");
  expect(verdict(await run(own, workspace, ["all pass"], [...MAIN_JOB, "--session", session]))).toBe("review");
  const resume = (...flags: string[]) => run(own, workspace, ["all pass"], flags, { command: ["resume", session] });
  expect([verdict(await resume()), verdict(await resume("--accept"))]).toEqual(["review", "verified"]);
});
