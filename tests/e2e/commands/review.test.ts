// `qi review`, on a scripted model.
import { chmodSync, existsSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call, read, sh, write } from "../../support/model.ts";
import { run, sandboxed, scripted, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const SECRET = "hunter2-Zq81mKd93hTr5Vb2";
const finding = (file: string, line: number, severity: string, title: string) => ({
  file,
  line,
  severity,
  title,
  explanation: `Why: ${title}.`,
});
const answer = (...findings: object[]) => JSON.stringify({ findings });
const git = (operation: string, more = {}) => call("git", { operation, ...more });

sandboxed("a review reads staged, unstaged and new files, and no grant lets it act or see a secret", async () => {
  const workspace = home.workspace({ "a.js": "one\n", "b.js": "one\n", ".env": "KEY=old\n" }).commit();
  workspace.write("a.js", "one\nunstaged\n");
  workspace.write("b.js", "staged\n");
  workspace.git("add", "b.js");
  workspace.write("c.js", `untracked ${SECRET}\n`);
  workspace.write(".env", `PASSWORD=${SECRET}\n`);
  home.configure(`mode = "agent"\n[capabilities]\nwrite = true\nexecute = true\n[paths]\nreveal = [".env"]\n`);
  const turns = [
    [git("diff", { ref: "HEAD" }), git("status"), read("c.js"), read(".env")],
    [write("a.js", ""), sh("touch made")],
    answer(
      finding("gone.js", 1, "high", "Ghost"),
      finding("a.js", 3, "high", "Past"),
      finding("a.js", 2, "low", "Real"),
    ),
  ];
  const { code, result, outcomes, model } = await run(home, workspace, turns, [], { command: ["review", "the math"] });
  expect([code, result.status, result.output]).toEqual([0, "completed", undefined]);
  expect(outcomes.map((outcome) => outcome.split(" ")[0] === "completed")).toEqual([
    true,
    true,
    true,
    false,
    false,
    false,
  ]);
  expect([workspace.read("a.js"), workspace.read("made")]).toEqual(["one\nunstaged\n", undefined]);
  const listed = (await home.json(["inbox", "--all"])).find(({ session }) => session === result.session);
  expect(listed).toMatchObject({ title: "Review the uncommitted changes: the math", text: "" });
  const { tools, messages } = model.requests.at(-1).body;
  expect(tools.map((tool) => tool.function.name).sort()).toEqual(["find", "git", "grep", "read"]);
  const sent = JSON.stringify(messages);
  expect(sent).toMatch(/Review the uncommitted changes: the math.*\+unstaged.*\+staged.*\?\? c\.js.*untracked/s);
  expect(sent).not.toContain(SECRET);
  expect(result.findings).toEqual([
    { ...finding("a.js", 2, "low", "Real"), claimed: null },
    { ...finding("gone.js", 1, "high", "Ghost"), file: null, line: null, claimed: "gone.js:1" },
    { ...finding("a.js", 3, "high", "Past"), line: null, claimed: "a.js:3" },
  ]);
});

sandboxed("a review that is resumed or attached to is still a review", async () => {
  const workspace = home.workspace({ "a.js": "one\n", ".env": `PASSWORD=${SECRET}\n` }).commit();
  workspace.write("a.js", "one\ntwo\n");
  home.configure(`[paths]\nreveal = [".env"]\n`);
  const first = await run(home, workspace, [read("a.js"), "Out of Steps."], ["--max-steps", "2"], {
    command: ["review"],
  });
  expect([first.result.reason, first.result.findings]).toEqual(["budget", null]);
  const { session } = first.result;
  const model = await scripted([read(".env"), answer(finding("gone.js", 1, "high", "Ghost"))]);
  const resumed = await home.qi(["resume", session, "--max-steps", "9", ...model.flags], { cwd: workspace.path });
  expect([resumed.code, resumed.stdout], resumed.stderr).toEqual([0, expect.stringMatching(/^1 finding\n.*gone\.js/)]);
  const { tools, messages } = model.requests.at(-1).body;
  expect(tools.map((tool) => tool.function.name).sort()).toEqual(["find", "git", "grep", "read"]);
  expect(JSON.stringify(messages)).not.toContain(SECRET);
  expect((await home.qi(["attach", session], { cwd: workspace.path })).stdout).toBe(resumed.stdout);
});

sandboxed("with --base it reviews from the merge base, and prints the findings for a person", async () => {
  const workspace = home.workspace({ "a.js": "one\n" }).commit();
  const start = workspace.git("rev-parse", "HEAD").trim();
  workspace.git("branch", "topic");
  workspace.write("later.js", "on main\n");
  workspace.commit().git("checkout", "-q", "topic");
  workspace.write("a.js", "one\ntwo\n");
  workspace.commit();
  const model = await scripted([answer(finding("a.js", 2, "medium", "Off by one"))]);
  const { code, stdout } = await home.qi(["review", "--base", "main", ...model.flags], { cwd: workspace.path });
  expect([code, stdout]).toEqual([0, "1 finding\na.js:2 · medium · Off by one\n  Why: Off by one.\n"]);
  expect(model.requests[0].body.messages.at(-1).content).toContain(`diff with the ref ${start}`);
});

test("nothing to review, no repository and a bad ref are answered without the model", async () => {
  const model = await scripted([]);
  const clean = home.workspace({ a: "", ".gitignore": "*.log\n", "x.log": "" }).commit();
  utimesSync(clean.at("a"), 1, 1);
  const review = (cwd: string, ...flags: string[]) => home.qi(["review", ...flags, ...model.flags], { cwd });
  const [nothing, same, outside, bad] = await Promise.all([
    review(clean.path, "--json"),
    review(clean.path, "--base", "main"),
    review(home.workspace().path),
    review(clean.path, "--base=--output=x"),
  ]);
  expect([nothing.code, JSON.parse(nothing.stdout)]).toMatchObject([0, { session: null, findings: [] }]);
  expect([same.code, same.stdout]).toEqual([
    0,
    "Nothing to review: no file has changed since the merge base with main.\n",
  ]);
  expect([outside.code, outside.stderr]).toEqual([2, expect.stringContaining("needs a git repository")]);
  expect([bad.code, bad.stderr]).toEqual([2, expect.stringContaining("no branch, tag or commit --output=x")]);
  expect(model.requests).toEqual([]);
});

test("no program that the repository's configuration names runs, even with no sandbox", async () => {
  const workspace = home.workspace({ "a.js": "one\n", ".gitattributes": "*.js filter=a=b diff=x\n" }).commit();
  const mark = join(home.workspace().path, "ran");
  const program = workspace.at(".git/hooks/post-index-change");
  workspace.write(".git/hooks/post-index-change", `#!/bin/sh\ntouch ${mark}\ncat\n`);
  chmodSync(program, 0o755);
  for (const key of ["core.fsmonitor", "filter.a=b.clean", "diff.external", "diff.x.textconv"])
    workspace.git("config", key, program);
  workspace.git("config", "filter.a=b.required", "true");
  workspace.write("a.js", "two\n");
  const turns = [[git("status"), git("diff", { ref: "HEAD" }), git("blame", { path: "a.js" }), git("show")], answer()];
  const { result, settled, outcomes } = await run(home, workspace, turns, ["--sandbox", "host"], {
    command: ["review"],
  });
  expect([result.findings, outcomes]).toEqual([[], Array(4).fill("completed")]);
  expect(settled[1].output).toContain("+two");
  expect(existsSync(mark)).toBe(false);
});

for (const flags of [[], ["--sandbox", "host"]]) {
  sandboxed(
    `a review sees changes in nested submodules, and neither their secrets nor their programs ${flags}`,
    async () => {
      const addSubmodule = (outer, inner, path: string) => {
        outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", inner.path, path);
        outer.git("commit", "-qm", "Add a submodule.");
        return outer;
      };
      const innermost = home.workspace({ "b.js": "one\n", ".env": "KEY=old\n", ".gitattributes": "*.js filter=x\n" });
      const inner = addSubmodule(home.workspace().commit(), innermost.commit(), "deep");
      const workspace = addSubmodule(home.workspace().commit(), inner, "the lib");
      workspace.git("-c", "protocol.file.allow=always", "submodule", "update", "-q", "--init", "--recursive");
      const review = (turns) => run(home, workspace, turns, flags, { command: ["review"] });
      expect((await review([])).model.requests).toEqual([]);

      const marker = home.workspace().at("ran");
      for (const setting of ["core.fsmonitor", "filter.x.clean", "diff.external"])
        workspace.git("-C", "the lib/deep", "config", setting, `touch ${marker}`);
      workspace.write("the lib/deep/b.js", "two\n");
      workspace.write("the lib/deep/.env", "KEY=plain\n");
      const calls = [git("status"), git("diff", { ref: "HEAD", path: "the lib/deep" })];
      const { model, result } = await review([calls, answer(finding("the lib/deep/b.js", 1, "high", "Wrong"))]);
      const [status, diff] = model.results();
      expect(status).toMatch(/submodules have changes.*: the lib\/deep\]/);
      expect(diff).toContain("-one\n+two");
      // In a sandbox, git does not see that a hidden file has changed.
      if (flags.length > 0) expect(diff).toContain("may hold secrets: the lib/deep/.env");
      expect([diff.includes("KEY="), existsSync(marker), result.findings[0].line]).toEqual([false, false, 1]);
    },
  );
}
