import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { call, edit, read, sh, write } from "../../support/model.ts";
import { BREAK, FAILING, FIX, MAIN_JOB } from "../../support/projects.ts";
import { needing, run, sandboxed, scripted, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const CLAIM = "all tests pass";

sandboxed("the main job: the answer on stdout, progress on stderr, and exit 0 once the test passes", async () => {
  const workspace = home.workspace(FAILING).commit();
  const model = await scripted([sh("npm test"), read("sum.js"), FIX, "Fixed the sign."]);
  const exit = await home.qi(["run", "fix the failing test", ...MAIN_JOB, ...model.flags], { cwd: workspace.path });
  expect(exit).toMatchObject({ code: 0, stdout: "Fixed the sign.\n" });
  expect(exit.stderr.split("\n")[0]).toMatch(/model: custom\/m · grants: write, execute · sandbox: local/);
  expect(exit.stderr).toContain("1 file changed: sum.js");
  expect(exit.lastLine).toMatch(/^completed · verified: npm test exited 0 · 4 steps/);
  expect(model.results()[0]).toContain("sum is wrong");
  expect(workspace.git("status", "--short")).toBe(" M sum.js\n");
});

sandboxed("a claim over a failing test goes back to the model, and parks after three with one run", async () => {
  const { code, result, of, model, lastLine, stderr, session } = await run(
    home,
    home.workspace(FAILING),
    [CLAIM],
    MAIN_JOB,
  );
  expect(code).toBe(3);
  expect(result).toMatchObject({ status: "parked", reason: "unverified", verified: false, steps: 3 });
  expect(of("evidence.recorded").map(({ passed, exitCode }) => [passed, exitCode])).toEqual([[false, 1]]);
  expect(model.requests[1].body.messages.at(-1)?.content).toMatch(/`npm test` failed.*sum is wrong/s);
  expect(stderr).toContain("not verified: npm test exited 1");
  expect(lastLine).toContain(`qi resume ${session}`);
});

sandboxed("a pass that the model ran, or masked, counts for nothing once it breaks the test", async () => {
  const turns = [FIX, sh("npm test"), call("verify"), BREAK, sh("npm test; true"), CLAIM];
  const { code, result, outcomes } = await run(home, home.workspace(FAILING), turns, MAIN_JOB);
  expect(outcomes.slice(0, 6)).toEqual(["failed NONZERO_EXIT", ...Array(5).fill("completed")]);
  expect([code, result.reason, result.verified]).toEqual([3, "unverified", false]);
});

sandboxed("evidence names the snapshot of the final files", async () => {
  const { code, of, result } = await run(home, home.workspace(FAILING), [CLAIM, FIX, CLAIM], MAIN_JOB);
  const [failed, passed] = of("evidence.recorded");
  const [first] = of("workspace.diffed");
  const last = of("workspace.diffed").at(-1);
  expect([code, result.verified]).toEqual([0, true]);
  expect(failed).toMatchObject({ passed: false, snapshot: first.snapshot });
  expect(passed).toMatchObject({ passed: true, snapshot: last.snapshot });
  expect(last.snapshot).not.toBe(first.snapshot);
});

sandboxed("a resumed Run keeps its check and its grants", async () => {
  const workspace = home.workspace(FAILING);
  const { session } = await run(home, workspace, [CLAIM], MAIN_JOB);
  const again = (turns) => run(home, workspace, turns, [], { command: ["resume", session] });
  expect((await again([CLAIM])).result.reason).toBe("unverified");
  expect((await again([FIX, "done"])).result).toMatchObject({ status: "completed", verified: true, steps: 8 });
});

sandboxed("a check sees nothing that earlier commands left in /tmp", async () => {
  const plant = sh("touch /tmp/planted");
  const check = "test -e /tmp/planted";
  const { outcomes, result } = await run(
    home,
    home.workspace(),
    [plant, sh(check), CLAIM],
    ["--allow", "execute", "--verify", check],
  );
  expect(outcomes.slice(0, 3)).toEqual(["completed", "completed", "failed NONZERO_EXIT"]);
  expect(result.verified).toBe(false);
});

sandboxed("without write, a check runs in a copy that has the ignored dependencies", async () => {
  const workspace = home.workspace({ ".gitignore": "node_modules\n", "node_modules/dep/index.js": "" }).commit();
  const check = `node -e 'require("dep")' && touch report node_modules/.cache && test "$PWD" = ${workspace.path}`;
  const { result } = await run(home, workspace, ["looks fine"], ["--verify", check]);
  expect(result.verified).toBe(true);
  expect([workspace.read("report"), workspace.read("node_modules/.cache")]).toEqual([undefined, undefined]);
});

sandboxed("an inferred check runs when a command changed files, and not when nothing did", async () => {
  const flags = ["--allow", "write,execute,verify"];
  const idle = await run(home, home.workspace(FAILING), [sh("ls"), "It subtracts."], flags);
  expect([idle.code, idle.result.verified, idle.of("evidence.recorded")]).toEqual([0, false, []]);
  expect(idle.lastLine).toContain("not verified");
  const wrong = await run(home, home.workspace(FAILING), [sh("sed -i s/-/*/ sum.js"), CLAIM], flags);
  expect(wrong.result.reason).toBe("unverified");
  const right = await run(home, home.workspace(FAILING), [sh("sed -i s/-/+/ sum.js"), "done"], flags);
  expect(right.result.verified).toBe(true);
});

sandboxed("a change to an ignored file, or in a repository inside the workspace, makes the check due", async () => {
  const flags = ["--allow", "write,execute,verify"];
  const ignored = await run(
    home,
    home.workspace({ ...FAILING, ".gitignore": "out\n" }),
    [write("out/x", "1"), CLAIM],
    flags,
  );
  expect(ignored.result.reason).toBe("unverified");
  const workspace = home.workspace({ ...FAILING, "lib/a.txt": "a" });
  workspace.git("init", "-q", "lib");
  const nested = await run(home, workspace, [sh("echo b > lib/a.txt"), CLAIM], flags);
  expect(nested.of("workspace.diffed")[0].changes).toEqual([{ path: "lib/a.txt", kind: "modified" }]);
});

sandboxed("profiles in .qi win over inference, and are fixed when the Run starts", async () => {
  const profiles = (command) =>
    `\ufeff${JSON.stringify({ version: 1, profiles: { unit: { command, args: ["-e", "a file"], workdir: "sub" } } })}\r\n`;
  const workspace = home.workspace({ ...FAILING, "sub/x": "", ".qi/qi.verify.json": profiles("test") });
  const swap = () => {
    workspace.write(".qi/qi.verify.json", profiles("true"));
    return write("other", "");
  };
  const { of, code } = await run(
    home,
    workspace,
    [swap, CLAIM, write("sub/a file", ""), "done"],
    ["--allow", "write,verify"],
  );
  expect(of("evidence.recorded").map(({ check, passed }) => [check, passed])).toEqual([
    ["unit", false],
    ["unit", true],
  ]);
  expect(code).toBe(0);
});

sandboxed("a broken profile file is exit 2, before the model is called", async () => {
  const model = await scripted([]);
  const cwd = home.workspace({ ".qi/qi.verify.json": '{"version":1,"profiles":{"a":{"comand":"x"}}}' }).path;
  const { code, stderr } = await home.qi(["run", "x", "--allow", "verify", ...model.flags], { cwd });
  expect([code, model.requests.length]).toEqual([2, 0]);
  expect(stderr).toMatch(/qi\.verify\.json.*comand/s);
});

const hasMake = spawnSync("make", ["--version"]).status === 0;
needing("make", hasMake)("an inferred make target really runs", async () => {
  const workspace = home.workspace({ Makefile: "test:\n\tgrep -q good state\n", state: "bad\n" });
  const flags = ["--allow", "write,verify", "--sandbox", "host"];
  const { of } = await run(
    home,
    workspace,
    [edit("state", "bad", "worse"), CLAIM, edit("state", "worse", "good"), "done"],
    flags,
  );
  expect(of("evidence.recorded").map(({ passed }) => passed)).toEqual([false, true]);
});

test("with no check, the closing line says not verified", async () => {
  const { code, result, lastLine } = await run(home, home.workspace(FAILING), [FIX, CLAIM], ["--allow", "write"]);
  expect([code, result.verified]).toEqual([0, false]);
  expect(lastLine).toContain("not verified");
});

sandboxed("a check that may not run never gives exit 0", async () => {
  for (const narrowing of [["--safe"], ["--mode", "ask"]]) {
    const { code, result } = await run(home, home.workspace(), ["done"], ["--verify", "true", ...narrowing]);
    expect([code, result.reason, result.verified]).toEqual([3, "denied", false]);
  }
});
