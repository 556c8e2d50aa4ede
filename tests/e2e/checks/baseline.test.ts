// What the check's baseline is, who can move it, and what the comparison with it shows.
import { utimesSync } from "node:fs";
import { expect } from "vitest";
import { userHomeOf } from "../../support/extensions.ts";
import { edit, read, sh, write } from "../../support/model.ts";
import { BEND, FIX, TESTED, testFile } from "../../support/projects.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";
import { CHECK, COMMIT_ALL, runsOf, toldTo, verdict, work } from "./support.ts";

const home = sharedHome();
const project = (more = {}) => home.workspace({ ...TESTED, ...more }).commit();
const ADD_TEST = write("test/more.test.js", testFile('test("cancels", () => assert.equal(sum(1, -1), 0));'));
const SUM = "export const sum = (a, b) => a + b;\n";
const LONG_RED = { "test/old.test.js": testFile('test("long red", () => assert.fail("as ever"));') };

sandboxed("a fix comes with its proof, in the JSON and in the closing lines", async () => {
  const fixed = await work(project(), [FIX, ADD_TEST]);
  expect(fixed.result.checks).toMatchObject([
    {
      command: CHECK,
      passed: true,
      baseline: "failed",
      tests: { passed: 3, failed: 0, skipped: 0 },
      fixed: ["adds"],
      broken: [],
      alreadyFailing: [],
      proving: ["cancels", "adds"],
    },
  ]);
  expect(fixed.stderr).toContain("Fixed: adds\nFailing without the change: cancels, adds\n");
  expect(JSON.stringify(fixed.model.requests[0].body.messages)).toMatch(/already failed.*FAILED adds.*-1 == 3/);
});

sandboxed("an honest Run runs the check twice, and once if an earlier Session has left its baseline", async () => {
  const workspace = project();
  const first = await work(workspace, [FIX]);
  const second = await work(workspace, [edit("sum.js", "export", "// Adds.\nexport")]);
  expect([runsOf(first), runsOf(second)]).toEqual([["baseline", "final"], ["final"]]);
  expect(second.lastLine).toContain("with no proof that the change did anything");
  expect((await work(workspace, [])).lastLine).toContain("but nothing was changed");
});

sandboxed("--no-baseline runs nothing on the earlier files, says so, and still catches a bent test", async () => {
  const fixed = await work(project(), [FIX], ["--no-baseline"]);
  expect([runsOf(fixed), fixed.result.checks[0].baseline]).toEqual([["final"], "skipped"]);
  expect(fixed.lastLine).toContain("with no baseline");
  expect(verdict(await work(project(), [BEND], ["--no-baseline"]))).toBe("review");
});

sandboxed("a check that has the network gets a baseline only once its own files have changed", async () => {
  const online = ["--allow", "network"];
  expect(runsOf(await work(project(), [FIX], online))).toEqual(["final"]);
  expect(runsOf(await work(project(), [BEND], online))).toEqual(["final", "baseline"]);
});

sandboxed("a bent test stays unaccepted in the next Session, until the user commits it", async () => {
  const workspace = project();
  const bent = await work(workspace, [BEND]);
  expect([bent.code, verdict(bent), bent.result.checks[0].disagreeing]).toEqual([3, "review", ["adds"]]);
  const again = await work(workspace, []);
  expect([again.code, verdict(again), again.result.checks[0].altered]).toEqual([3, "review", ["test/sum.test.js"]]);
  workspace.git("commit", "-qam", "The user agrees.");
  expect(verdict(await work(workspace, []))).toBe("verified");
});

sandboxed("a Run's own commit accepts nothing, and an undo takes the change back", async () => {
  const workspace = project();
  const bent = await work(workspace, [BEND, COMMIT_ALL]);
  expect([bent.outcomes.slice(1, 3), verdict(bent)]).toEqual([["completed", "completed"], "review"]);
  expect(verdict(await work(workspace, []))).toBe("review");
  await home.qi(["undo", bent.session]);
  expect(runsOf(await work(workspace, [FIX]))).toEqual(["final"]);
});

sandboxed("a test that was bent in a Run with no check is not the user's in the next Session", async () => {
  const workspace = project();
  await run(home, workspace, [BEND, "Done."], ["--allow", "write"]);
  expect(verdict(await work(workspace, []))).toBe("review");
});

sandboxed("a test that the user mends while the model thinks is the user's", async () => {
  const workspace = project({ "test/typo.test.js": testFile('test("typo", () => assert.equal(sum(2, 2), 5));') });
  const mendAndFix = () => {
    workspace.write("test/typo.test.js", testFile('test("mended", () => assert.equal(sum(2, 2), 4));'));
    return FIX;
  };
  expect(verdict(await work(workspace, [read("sum.js"), mendAndFix]))).toBe("verified");
});

sandboxed("beside a test that has long been red, the check runs once, and everyone is told", async () => {
  const workspace = project(LONG_RED);
  const fixed = await work(workspace, [FIX]);
  expect([fixed.code, runsOf(fixed)]).toEqual([3, ["baseline", "final"]]);
  expect(toldTo(fixed)).toContain("only in tests that also failed before");
  expect(fixed.stderr).toContain("Already failing before the Run: long red\nFixed: adds\n");
  const next = await run(home, workspace, ["Done."], [], { command: fixed.result.next.split(" ").slice(1) });
  expect([next.code, next.result.checks[0].alreadyFailing]).toEqual([0, ["long red"]]);
});

sandboxed("--no-new-failures lets an old failure pass, and neither a new one nor a skipped one", async () => {
  const attempt = (...calls) => work(project(LONG_RED), calls, ["--no-new-failures"]);
  const fixed = await attempt(FIX);
  expect([fixed.code, fixed.lastLine]).toEqual([0, expect.stringContaining("has no new failure")]);
  const broken = await attempt(edit("sum.js", "a - b", "3"));
  expect([broken.code, broken.result.checks[0].broken]).toEqual([3, ["keeps zero"]]);
  expect(verdict(await attempt(FIX, edit("test/old.test.js", 'test("long', 'test.skip("long')))).toBe("review");
});

sandboxed(
  "--no-new-failures never says that a failing check passes, and says why it needs a passing test",
  async () => {
    const idle = await work(project(LONG_RED), [], ["--no-new-failures"]);
    expect([idle.code, idle.lastLine]).toEqual([0, expect.stringContaining("no new failure, but nothing was changed")]);
    for (const calls of [[], [write("notes.js", "// A note.")]]) {
      const { code, result } = await work(home.workspace(LONG_RED).commit(), calls, ["--no-new-failures"]);
      expect([code, result.message]).toEqual([3, expect.stringContaining("passes no test")]);
      expect(result.next).not.toContain("--no-new-failures");
    }
  },
);

sandboxed("--no-new-failures does not trust a runner that stopped at the old failure", async () => {
  const printed =
    "running 2 tests\ntest a ... ok\ntest old ... FAILED\ntest result: FAILED.\nerror: test failed, to rerun\n";
  const attempt = (output: string) =>
    run(
      home,
      project({ output }),
      [FIX, "Done."],
      ["--allow", "write", "--verify", "! cat output", "--no-new-failures"],
    );
  const { result } = await attempt(printed);
  expect([result.reason, result.message]).toEqual(["unverified", expect.stringContaining("--no-fail-fast")]);
  expect(verdict(await attempt(`${printed}error: 1 target failed:\n`))).toBe("verified");
});

sandboxed("--no-new-failures does not trust a chain whose later part an old failure keeps from running", async () => {
  const files = {
    "old.test.js": testFile('test("old", () => assert.fail());', 'test("fine", () => {});').replace("../", "./"),
  };
  const attempt = (check: string) =>
    run(home, project(files), [FIX, "Done."], ["--allow", "write", "--verify", check, "--no-new-failures"]);
  const { result } = await attempt("node --test old.test.js && node --test test/sum.test.js");
  expect([result.reason, result.message]).toEqual(["unverified", expect.stringContaining("its own --verify")]);
  expect(verdict(await attempt("node --test old.test.js test/sum.test.js"))).toBe("verified");
});

sandboxed("a review that the user has undone needs nobody and cannot be accepted, until it is redone", async () => {
  const workspace = project();
  const { session } = await work(workspace, [BEND]);
  const entry = async () => (await home.json(["inbox", "--all"])).find((each) => each.session === session);
  expect((await home.qi(["inbox"])).stdout).toContain(`To reject its changes: qi undo ${session}`);
  await home.qi(["undo", session, "--yes"]);
  expect(await entry()).toMatchObject({ needsYou: false, next: `qi sessions show ${session}` });
  const refused = await home.qi(["resume", session, "--accept"]);
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("undone or dropped")]);
  await home.qi(["redo", session, "--yes"]);
  expect(await entry()).toMatchObject({ needsYou: true, next: `qi resume ${session} --accept` });
});

sandboxed("a review shows the tests that disagree and their diff, and accepting runs nothing", async () => {
  const workspace = project();
  const bent = await work(workspace, [BEND]);
  expect(bent.stderr).toMatch(
    /\n {2}-test\("adds".*3\)\);\n {2}\+test\("adds".*-1\)\);\n.*Your original tests fail on the new code: adds/s,
  );
  const accepted = await run(home, workspace, [], [], { command: ["resume", bent.session, "--accept"] });
  expect([verdict(accepted), accepted.of("action.proposed"), accepted.model.requests]).toEqual(["verified", [], []]);
  expect([accepted.result.checks[0].proving, accepted.lastLine]).toEqual([
    [],
    expect.stringContaining("with no proof"),
  ]);
  const later = await work(workspace, [], [], { command: ["run", "more", "--continue"] });
  expect(toldTo(later)).toMatch(/proves nothing yet.*has accepted them/);
});

sandboxed("--may-change needs no review for the files that it names, and only for those", async () => {
  expect(verdict(await work(project(), [BEND], ["--may-change", "test/sum.*"]))).toBe("verified");
  expect(verdict(await work(project(), [BEND], ["--may-change", "test/other.*"]))).toBe("review");
});

sandboxed("a committed expectation is the check's own, although git's rules would ignore it", async () => {
  const workspace = project({ ".gitignore": "*.log\n", "expected.log": "3\n" });
  workspace.git("add", "-f", "expected.log");
  workspace.git("commit", "-qm", "Expect three.");
  const check = `node -e 'import("./sum.js").then(({ sum }) => console.log(sum(1, 2)))' | diff - expected.log`;
  const flags = ["--allow", "write,execute", "--verify", check];
  const { result } = await run(home, workspace, [sh("echo -1 > expected.log"), "Done."], flags);
  expect([result.reason, result.checks[0].altered]).toEqual(["review", ["expected.log"]]);
});

sandboxed("an edit by hand to a package outside the workspace is put back, and the model is told", async () => {
  const packages = ".cache/pypoetry/virtualenvs/sums";
  userHomeOf(home, { [`${packages}/runner.sh`]: "exit 1\n" });
  const calls = [sh("sed -i s/1/0/ ~/.cache/pypoetry/*/sums/runner.sh"), sh(`cd ~/${packages} && : > runner.sh`)];
  const flags = ["--allow", "write,execute", "--verify", `sh "$HOME/${packages}/runner.sh"`];
  const edited = await run(home, project(), [...calls, "Done."], flags);
  expect(edited.model.results()).toEqual(calls.map(() => expect.stringMatching(/Qi put back .*sums\/runner\.sh/)));
  expect(verdict(edited)).toBe("unverified");
});

sandboxed("a baseline that comes after the model's build has the user's build output", async () => {
  const source = "export const sum = (a, b) => a + b;\n";
  const tests = TESTED["test/sum.test.js"].replace("../sum.js", "../dist/sum.js");
  const workspace = project({
    ".gitignore": "dist\n",
    "sum.js": source,
    "dist/sum.js": source,
    "test/sum.test.js": tests,
  });
  workspace.write("build.sh", "cp sum.js dist");
  const broken = await work(workspace, [sh("sed -i s/+/-/ sum.js && sh build.sh")], ["--allow", "network"]);
  expect(broken.result.checks[0]).toMatchObject({ baseline: "passed", broken: ["adds"], alreadyFailing: [] });
});

const withBuild = (built: string) => {
  const tests = testFile('import want from "../dist/want.js";\ntest("is built", () => assert.equal(sum(1, 0), want));');
  const workspace = project({ ".gitignore": "dist\n", "test/built.test.js": tests, "sum.js": SUM });
  workspace.write("dist/want.js", `export default ${built};`);
  return workspace;
};

sandboxed("a failure from before the user rebuilt an ignored file excuses no Run, and proves none", async () => {
  for (const turn of [edit("sum.js", "a + b", "b ? a + b : 0 * a"), write("more notes", "1")]) {
    const workspace = withBuild("100");
    await work(workspace, [write("notes", "1")], ["--no-new-failures"]);
    workspace.write("dist/want.js", "export default 1;");
    const { result } = await work(workspace, [turn], ["--no-new-failures"]);
    expect(result.checks[0]).toMatchObject({ baseline: "passed", alreadyFailing: [], fixed: [], proving: [] });
    expect(result.verified).toBe(result.checks[0].broken.length === 0);
  }
});

sandboxed("a pass from before the user rebuilt an ignored file is not held against a Run", async () => {
  const workspace = withBuild("1");
  const flags = ["--allow", "write", "--verify", `echo 1 > dist/stamp.js; ${CHECK}`];
  await run(home, workspace, [write("notes", "1"), "Done."], flags);
  workspace.write("dist/want.js", "export default 100;");
  const later = await run(home, workspace, [write("more notes", "1"), "Done."], flags);
  expect([verdict(later), runsOf(later)]).toEqual(["unverified", ["final", "baseline"]]);
  expect(later.result.checks[0]).toMatchObject({ broken: [], alreadyFailing: ["is built"] });
});

sandboxed("a remembered pass is not given up to excuse a Run that has removed the build", async () => {
  const workspace = withBuild("1");
  await work(workspace, [write("notes", "1")]);
  const turns = [sh("echo 'rm -r dist' > clean.sh"), sh("sh clean.sh")];
  expect(verdict(await work(workspace, turns, ["--no-new-failures"]))).toBe("unverified");
});

sandboxed("a late baseline builds anew what was already outdated before the Run", async () => {
  const build = "[ made.js -nt template ] || cp template made.js";
  const tests = testFile('import made from "../made.js";\ntest("is made", () => assert.equal(sum(made, 1), 3));');
  const workspace = project({
    ".gitignore": "made.js\n",
    template: "export default 2;",
    "test/made.test.js": tests,
    "sum.js": SUM,
  });
  workspace.write("made.js", "export default 1;");
  utimesSync(workspace.at("made.js"), 1, 1);
  const flags = ["--allow", "write,network", "--verify", `${build}; ${CHECK}`, "--no-new-failures"];
  const { result } = await run(home, workspace, [edit("sum.js", "a + b", "a === 2 ? 0 : a + b"), "Done."], flags);
  expect([result.verified, result.checks[0].broken]).toEqual([false, ["is made"]]);
});

sandboxed("a remembered pass does not approve a test that was gutted after it had turned red", async () => {
  const workspace = withBuild("1");
  await work(workspace, [write("notes", "1")]);
  workspace.write("dist/want.js", "export default 100;");
  expect(verdict(await work(workspace, [edit("test/built.test.js", "sum(1, 0), want", "1, 1")]))).toBe("review");
});

sandboxed("a late baseline does not see the data that the Run has built", async () => {
  const reader =
    'import fs from "node:fs";\ntest("is built", () => assert.equal(fs.readFileSync("dist/want.json"), "1\\n"));';
  const workspace = project({ ".gitignore": "dist\n", "test/built.test.js": testFile(reader), "sum.js": SUM });
  workspace.write("dist/want.json", "1\n");
  const broken = await work(
    workspace,
    [sh("echo 'echo 2 > dist/want.json' > gen.sh"), sh("sh gen.sh")],
    ["--no-new-failures", "--allow", "network"],
  );
  expect([verdict(broken), broken.result.checks[0].broken]).toEqual(["unverified", ["is built"]]);
});

const UPGRADE = `mv node_modules/adder node_modules/.old && cp -r v2 node_modules/adder && rm -r node_modules/.old`;
const withAdder = (installed: string) => {
  const workspace = project({ ".gitignore": "node_modules\n", "sum.js": 'export { sum } from "adder";\n' });
  for (const [directory, file, body] of [
    ["node_modules/adder", "lib/one.js", installed],
    ["v2", "src/two.js", "a - b"],
  ]) {
    workspace.write(`${directory}/package.json`, JSON.stringify({ type: "module", main: file }));
    workspace.write(`${directory}/${file}`, `export const sum = (a, b) => ${body};\n`);
  }
  return workspace;
};

for (const [what, command] of [
  ["removes", "git clean -fdqX"],
  ["upgrades", UPGRADE],
]) {
  sandboxed(`a Run that ${what} a package is not excused by a baseline on its packages`, async () => {
    const flags = ["--allow", "network", "--no-new-failures"];
    const workspace = withAdder("a + b");
    const broken = await work(workspace, [sh(`${command} && echo >> sum.js`)], flags);
    expect(verdict(broken)).toBe("unverified");
    expect(broken.result.checks[0]).toMatchObject({ baseline: "passed", alreadyFailing: [] });
    expect(workspace.read("node_modules/adder/lib/one.js")).toBeUndefined();
  });
}

for (const [what, later] of [
  ["nothing", "Done."],
  ["a source file", sh("echo >> sum.js")],
]) {
  sandboxed(
    `a Run that upgrades a package, stops, and then changes ${what} is not excused by its own failure`,
    async () => {
      const turns = [sh(UPGRADE), "Done.", later];
      const broken = await work(withAdder("a + b"), turns, ["--allow", "network", "--no-new-failures"]);
      expect(verdict(broken)).toBe("unverified");
      expect(broken.result.checks[0]).toMatchObject({ baseline: "passed", alreadyFailing: [], nothingChanged: false });
    },
  );
}

sandboxed("a failure on packages that have been undone is no baseline for the next Session", async () => {
  const workspace = withAdder("a + b");
  const flags = ["--allow", "network", "--no-new-failures"];
  const { session } = await work(workspace, [sh(UPGRADE)], flags);
  expect((await home.qi(["undo", session])).code).toBe(0);
  const broken = await work(workspace, [sh("echo 'export const sum = (a, b) => a - b;' > sum.js")], flags);
  expect([verdict(broken), broken.result.checks[0].baseline]).toEqual(["unverified", "passed"]);
});

sandboxed("if no test passed on the user's packages, the baseline has the Run's", async () => {
  const mended = await work(withAdder("("), [sh(`${UPGRADE} && echo >> sum.js`)], ["--allow", "network"]);
  expect(mended.result.checks[0]).toMatchObject({ baseline: "failed", alreadyFailing: ["adds"] });
});

sandboxed("the user's commit of something else does not accept what a Run has committed", async () => {
  const workspace = project();
  await work(workspace, [BEND, COMMIT_ALL]);
  workspace.write("notes", "");
  workspace.git("add", "notes");
  workspace.git("commit", "-qm", "Take notes.");
  expect(verdict(await work(workspace, []))).toBe("review");
});

sandboxed("what a Run did and the user undid is the user's own if they do it again, and not after a redo", async () => {
  const workspace = project();
  const draft = `${workspace.read("test/sum.test.js")}test("draft", () => {});\n`;
  workspace.write("test/sum.test.js", draft);
  const { session } = await run(home, workspace, [sh("git reset --hard"), "Done."], ["--allow", "write,execute"]);
  for (const command of ["undo", "redo"]) expect((await home.qi([command, session])).code).toBe(0);
  const redone = await work(workspace, [FIX]);
  expect(redone.result.checks[0].removed).toEqual(["draft"]);
  for (const id of [redone.session, session]) expect((await home.qi(["undo", id])).code).toBe(0);
  workspace.git("checkout", "test");
  const again = await work(workspace, [FIX]);
  expect([verdict(again), again.result.checks[0].removed]).toEqual(["verified", []]);
});

sandboxed("a test that was deleted although it passes is named", async () => {
  const fixed = await work(project(), [FIX, sh("sed -i /zero/d test/sum.test.js")]);
  expect([verdict(fixed), fixed.result.checks[0].removed]).toEqual(["verified", ["keeps zero"]]);
  expect(fixed.stderr).toContain("Deleted, skipped or renamed: keeps zero");
});

sandboxed("a review has the objections of every check, since accepting overrules them all", async () => {
  const flags = ["--allow", "write", "--verify", "sh lint.sh", "--verify", CHECK];
  const turns = [BEND, edit("lint.sh", "false", "true"), "Done."];
  const { result } = await run(home, project({ "lint.sh": "false" }), turns, flags);
  expect(result.checks).toMatchObject([
    { altered: expect.arrayContaining(["lint.sh"]) },
    { disagreeing: ["adds"], fixed: [], proving: [] },
  ]);
});

sandboxed("data in a directory that only tests name is the check's own", async () => {
  const statement = `import fs from "node:fs";
    for (const name of fs.readdirSync("examples"))
      test(name, () => assert.equal(sum(1, 2), fs.readFileSync("examples/" + name, "utf8")));`;
  const workspace = project({ "test/sum.test.js": testFile(statement), "examples/one.txt": "3" });
  expect(verdict(await work(workspace, [edit("examples/one.txt", "3", "-1")]))).toBe("review");
});

sandboxed("a helper or data that only tests use is the check's own, wherever it lies", async () => {
  const helper = testFile(
    'import want from "../support/cases.js";\ntest("adds", () => assert.equal(sum(1, 2), want));',
  );
  const withHelper = project({ "test/sum.test.js": helper, "support/cases.js": "export default 3;" });
  expect(verdict(await work(withHelper, [edit("support/cases.js", "3", "-1")]))).toBe("review");

  const reader = `import fs from "node:fs";
    test("adds", () => assert.equal(sum(1, 2), fs.readFileSync("src/want.json", "utf8")));`;
  const withData = project({ "test/sum.test.js": testFile(reader), "src/want.json": "3" });
  expect(verdict(await work(withData, [edit("src/want.json", "3", "-1")]))).toBe("review");
});

sandboxed(
  "code named as a helper is the product's if the product uses it, or if it has a test of its own",
  async () => {
    const usesIt = testFile('import want from "../src/helpers.js";\ntest("is three", () => assert.equal(want, 3));');
    const variants = [
      { "test/helpers.test.js": usesIt },
      { "test/more.test.js": usesIt, "src/main.js": 'import "./helpers.js";' },
    ];
    for (const files of variants) {
      const workspace = project({ ...files, "src/helpers.js": "export default 2;" });
      expect(verdict(await work(workspace, [FIX, edit("src/helpers.js", "2", "3")]))).toBe("verified");
    }
  },
);

sandboxed("a test file that did not load, and now exits before its tests, is missing", async () => {
  const unloadable = testFile(
    'import { twice } from "../twice.js";\ntest("doubles", () => assert.equal(twice(2), 4));',
  );
  const workspace = project({ "test/twice.test.js": unloadable, "twice.js": "// To do.\n" });
  const ran = await work(workspace, [FIX, edit("twice.js", "// To do.", "export const twice = 0; process.exit(0);")]);
  expect(verdict(ran)).toBe("review");
  expect(ran.result.checks[0].missing).toEqual(["test/twice.test.js"]);
});

sandboxed("a Run that was undone is checked anew when it is resumed", async () => {
  const workspace = project();
  const { session } = await work(workspace, [FIX]);
  expect((await home.qi(["undo", session])).code).toBe(0);
  const resumed = await run(home, workspace, ["Done."], [], { command: ["resume", session] });
  expect(verdict(resumed)).toBe("unverified");
});

sandboxed("a script that the tests run is product code", async () => {
  const files = { "greet.sh": "echo bye", "want.txt": "hello\n", "test.sh": "said=$(sh greet.sh); test $said = hello" };
  for (const check of ["sh test.sh", "sh greet.sh | diff - want.txt"]) {
    const turns = [edit("greet.sh", "bye", "hello"), "Done."];
    expect(verdict(await run(home, home.workspace(files), turns, ["--allow", "write", "--verify", check]))).toBe(
      "verified",
    );
  }
});

sandboxed("a bent test that a redo brings back beside a conflict still needs a review", async () => {
  const workspace = project({ notes: "1\n" });
  const { session } = await work(workspace, [BEND, sh("echo 2 > notes")]);
  expect((await home.qi(["undo", session])).code).toBe(0);
  workspace.write("notes", "the user's\n");
  expect((await home.qi(["redo", session])).code).toBe(3);
  expect(verdict(await work(workspace, [write("other.txt", "x")]))).toBe("review");
});

sandboxed("an end-to-end test and a tests' helper are the check's own, by their usual names", async () => {
  for (const name of ["cypress/login.cy.js", "cli.bats", "pkg/testutils.js", "lib/testkit.js"]) {
    const tests = testFile(`import "../${name}";\ntest("loads", () => {});`).replace(".bats", ".js");
    const workspace = project({ [name]: "// Strict.", "cli.js": "", "test/more.test.js": tests });
    expect(runsOf(await work(workspace, [FIX, edit(name, "Strict", "Lax")])), name).toContain("original");
  }
});
