// What a push publishes, and that nothing in the repository has a say in it.
import { appendFileSync, chmodSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { until } from "../../support/home.ts";
import { delegate, edit, read, routed, sh, write } from "../../support/model.ts";
import { fileHome, run, sandboxed, scripted } from "../../support/qi.ts";
import {
  branchesOf,
  CHECKED,
  changesOf,
  LINES,
  makeClone,
  PROJECT,
  pushAsColleague,
  subjectsOf,
  WRITE,
} from "./support.ts";

const home = fileHome();
const FIX = edit("sum.sh", "1 - 2", "1 + 2");
const PUSH = [...WRITE, "--push"];

test("--push makes a name, and a later Run adds to the same branch, on top of a colleague's commit", async () => {
  const { workspace, remote } = makeClone(home);
  const { result, session } = await run(home, workspace, [FIX, "Done."], PUSH);
  const branch = `qi/do-the-task-${session.slice(0, 6)}`;
  expect(result.delivery, result.message).toMatchObject({ branch, remote: "origin", pullRequest: null });
  pushAsColleague(home, remote, branch, { theirs: "1" });
  await run(home, workspace, [write("more", "1"), "Done."], PUSH, { command: ["run", "add more", "--continue"] });
  expect(subjectsOf(remote, branch)).toEqual(["add more", "from a colleague", "do the task", "first"]);
  expect([changesOf(remote, branch), branchesOf(remote)]).toEqual([["A\tmore"], ["main", branch]]);
  expect(workspace.git("rev-parse", branch)).toBe(remote.git("rev-parse", branch));
});

sandboxed("the user's unpushed commits are not published, also after a delivery to a local branch", async () => {
  const { workspace, remote } = makeClone(home);
  pushAsColleague(home, remote, "main", { theirs: "1" });
  workspace.write("private", "1");
  workspace.git("add", "private");
  workspace.git("commit", "-qm", "not yet public");
  const { session } = await run(home, workspace, [FIX, "Done."], [...CHECKED, "--branch", "fix"]);
  expect(subjectsOf(workspace, "fix")).toEqual(["do the task", "not yet public", "first"]);
  const { code, stderr } = await home.qi(["deliver", session, "--push"]);
  expect([code, subjectsOf(remote, "fix"), changesOf(remote, "fix")], stderr).toEqual([
    0,
    ["do the task", "first"],
    ["M\tsum.sh"],
  ]);
  expect(subjectsOf(workspace, "main")).toEqual(["not yet public", "first"]);
});

test("a branch of the user's with unpushed commits is neither pushed nor moved", async () => {
  const { workspace, remote } = makeClone(home);
  const own = workspace.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "mine");
  workspace.git("branch", "mine", own.trim());
  const { result } = await run(home, workspace, [FIX, "Done."], [...PUSH, "--branch", "mine"]);
  expect([result.message, branchesOf(remote)]).toEqual([expect.stringContaining("a push would publish"), ["main"]]);
  expect(workspace.git("rev-parse", "mine")).toBe(own);
});

sandboxed("what the model has committed itself arrives as one commit of the Session's", async () => {
  const { workspace, remote } = makeClone(home);
  const turns = [FIX, sh("git commit -qam 'by the model'"), write("more", "1"), "Done."];
  const { result } = await run(home, workspace, turns, [...CHECKED, "--push", "--branch", "fix"]);
  expect([subjectsOf(remote, "fix"), changesOf(remote, "fix")], result.message).toEqual([
    ["do the task", "first"],
    ["A\tmore", "M\tsum.sh"],
  ]);
});

test("a refused push parks and is never forced, and qi deliver then builds on what the remote has", async () => {
  const { workspace, remote } = makeClone(home);
  const refuse = join(remote.path, "hooks/pre-receive");
  writeFileSync(refuse, "#!/bin/sh\necho closed for the night; exit 1\n", { mode: 0o755 });
  const { code, result, session } = await run(home, workspace, [FIX, "Done."], [...PUSH, "--branch", "fix"]);
  expect([code, result.message, result.delivery.remote]).toEqual([
    3,
    expect.stringContaining("closed for the night"),
    null,
  ]);
  chmodSync(refuse, 0o644);
  remote.git("branch", "fix", "main");
  pushAsColleague(home, remote, "fix", { theirs: "1" });
  expect((await home.qi(["deliver", session])).code).toBe(0);
  expect(subjectsOf(remote, "fix")).toEqual(["do the task", "from a colleague", "first"]);
});

test("the repository's hooks and configuration run nothing and redirect nothing", async () => {
  const { workspace, remote } = makeClone(home, { ...PROJECT, ".gitattributes": "* diff=x merge=x\n" });
  const decoy = makeClone(home).remote;
  const mark = join(workspace.path, "..", `${workspace.path.split("/").at(-1)}.ran`);
  const script = workspace.at(".git/script");
  const hooks = ["pre-push", "pre-commit", "commit-msg", "post-commit", "reference-transaction", "post-index-change"];
  for (const path of [script, ...hooks.map((name) => workspace.at(`.git/hooks/${name}`))])
    writeFileSync(path, `#!/bin/sh\necho $0 >>${mark}\n`, { mode: 0o755 });
  const programs = [
    "core.fsmonitor",
    "core.sshCommand",
    "credential.helper",
    "gpg.program",
    "diff.x.textconv",
    "diff.x.command",
  ];
  for (const name of [
    ...programs,
    "merge.x.driver",
    "remote.origin.receivepack",
    "remote.origin.uploadpack",
    "core.alternateRefsCommand",
  ])
    workspace.git("config", name, script);
  workspace.git("config", "commit.gpgSign", "true");
  workspace.git("config", "remote.origin.push", "+refs/heads/*:refs/heads/main");
  for (const key of ["insteadOf", "pushInsteadOf"]) workspace.git("config", `url.${decoy.path}.${key}`, remote.path);
  const redirect = () => {
    for (const key of ["url", "pushurl"]) workspace.git("config", `remote.origin.${key}`, decoy.path);
    return "Done.";
  };
  const { result } = await run(home, workspace, [FIX, redirect], [...PUSH, "--branch", "fix"]);
  expect(result.status, result.message).toBe("completed");
  expect([branchesOf(remote), subjectsOf(remote, "main"), branchesOf(decoy), existsSync(mark)]).toEqual([
    ["fix", "main"],
    ["first"],
    ["main"],
    false,
  ]);
});

test.each([
  ["has no remote upstream", () => ["--remote", "upstream"]],
  ["default branch of origin", (workspace) => workspace.git("switch", "-qc", "topic") || ["--branch", "main"]],
  ["has the pushurl DISABLED", (workspace) => workspace.git("remote", "set-url", "--push", "origin", "DISABLED") || []],
  ["needs a helper program", (workspace) => workspace.git("remote", "set-url", "origin", "ext::sh -c true") || []],
  ["where a Run can write", (workspace) => workspace.git("remote", "set-url", "origin", "./inner.git") || []],
  ["where a Run can write", (_, remote) => ["--writable-dir", remote.path]],
  ["git failed at the remote origin", (workspace) => workspace.git("remote", "set-url", "origin", "../absent") || []],
  ["not known to be on GitHub or Gitea", () => ["--pr"]],
])("a push is refused before the model is called: %s", async (cause, prepare) => {
  const { workspace, remote } = makeClone(home);
  const model = await scripted([]);
  const flags = [...PUSH, ...prepare(workspace, remote), ...model.flags];
  const { code, stderr } = await home.qi(["run", "go", ...flags], { cwd: workspace.path });
  expect([code, stderr, model.requests]).toEqual([2, expect.stringContaining(cause), []]);
});

test("a relative address is taken from the repository's top, and a child delivers nothing itself", async () => {
  const { workspace, remote } = makeClone(home, { "app/a": "1" });
  appendFileSync(workspace.at(".git/config"), `[remote "near"]\n\turl = ../${remote.path.split("/").at(-1)}\n`);
  const turns = routed({
    "the part": [write("child", "1"), "Done."],
    "do the task": [delegate("the part"), write("b", "1"), "Done."],
  });
  const flags = ["--allow", "write,delegate", "--remote", "near", "--branch", "fix", "-C", workspace.at("app")];
  const { result } = await run(home, workspace, turns, flags);
  expect([subjectsOf(remote, "fix").length, changesOf(remote, "fix")], result.message).toEqual([2, ["A\tapp/b"]]);
});

test("each of a watcher's Runs gets a branch of its own, and leaves no worktree", async () => {
  const { workspace, remote } = makeClone(home);
  const model = await scripted(routed({ "": [write("new", "1"), "Done."] }));
  const flags = ["--on-event", "ship", "--max-runs", "2", "--worktree", ...PUSH, ...model.flags];
  const added = await home.qi(["watch", "add", "tidy up", ...flags], { cwd: workspace.path });
  expect(added.code, added.stderr).toBe(0);
  for (const count of [1, 2]) {
    await home.qi(["watch", "fire", "ship"]);
    await until(async () => (await home.json(["watch", "inbox", "--all"])).length === count);
  }
  expect(branchesOf(remote)).toEqual(["main", ...Array(2).fill(expect.stringMatching(/^qi\/tidy-up-/))]);
  expect([workspace.git("status", "-s"), await home.json(["watch", "inbox"])]).toEqual(["", []]);
});

/** Gives the user a branch and a stash that are not pushed. */
function makePrivateWork(workspace) {
  workspace.git("switch", "-qc", "private");
  workspace.write("private", "1");
  workspace.git("add", "private");
  workspace.git("commit", "-qm", "not yet public");
  workspace.git("switch", "-q", "main");
  workspace.write("notes", "stashed\n");
  workspace.git("stash", "-q");
}

for (const [command, move] of [
  ["git switch -q private", "checkout: moving from main to private"],
  ["git merge -q private", "merge private: Fast-forward"],
  ["git merge -q --no-ff --no-commit private", "(merge)"],
  ["git stash pop -q", "stash pop"],
]) {
  sandboxed(`the user's work that ${command} brings in is not published`, async () => {
    const { workspace, remote } = makeClone(home);
    makePrivateWork(workspace);
    const { result } = await run(home, workspace, [sh(command), FIX, "Done."], [...CHECKED, "--push"]);
    expect([result.message, branchesOf(remote)]).toEqual([expect.stringContaining(move), ["main"]]);
  });
}

sandboxed("a look at another branch, a stash of the model's own, and a pull do not stop a push", async () => {
  const { workspace, remote } = makeClone(home);
  makePrivateWork(workspace);
  pushAsColleague(home, remote, "main", { theirs: "1" });
  workspace.git("fetch", "-q");
  const look = sh("git stash -q; git switch -q private; git switch -q main; git stash pop -q");
  const turns = [sh("git merge -q origin/main"), FIX, look, "Done."];
  const { result } = await run(home, workspace, turns, [...CHECKED, "--push", "--branch", "fix"]);
  expect(result.status, result.message).toBe("completed");
  expect([subjectsOf(remote, "fix"), changesOf(remote, "fix")]).toEqual([
    ["do the task", "from a colleague", "first"],
    ["M\tsum.sh"],
  ]);
});

test("work on a local branch can still be pushed once its worktree is dropped", async () => {
  const { workspace, remote } = makeClone(home);
  const { session } = await run(home, workspace, [FIX, "Done."], [...WRITE, "--worktree", "--branch", "fix"]);
  expect((await home.qi(["worktree", "drop", session, "--yes"])).code).toBe(0);
  const { code, stderr } = await home.qi(["deliver", session, "--push"]);
  expect([code, changesOf(remote, "fix")], stderr).toEqual([0, ["M\tsum.sh"]]);
});

test("after its branch is merged and deleted, a Session builds on its own commit", async () => {
  const { workspace, remote } = makeClone(home);
  const flags = [...PUSH, "--branch", "fix"];
  const { session } = await run(home, workspace, [FIX, "Done."], flags);
  remote.git("update-ref", "refs/heads/main", "fix");
  remote.git("branch", "-D", "fix");
  expect([(await home.qi(["deliver", session])).code, branchesOf(remote)]).toEqual([0, ["main"]]);
  const turns = [edit("sum.sh", "1 + 2", "2 + 1"), "Done."];
  const { result } = await run(home, workspace, turns, flags, { command: ["run", "swap", "--continue"] });
  expect(subjectsOf(remote, "fix"), result.message).toEqual(["swap", "do the task", "first"]);
});

test.each([
  [
    "a squash, and deleted",
    [
      ["merge", "--squash", "origin/fix"],
      ["commit", "-m", "merged"],
    ],
    true,
  ],
  [
    "a squash, and kept",
    [
      ["merge", "--squash", "origin/fix"],
      ["commit", "-m", "merged"],
    ],
    false,
  ],
  ["a rebase, and deleted", [["cherry-pick", "HEAD..origin/fix"]], true],
])("after its branch is merged by %s, a Session delivers only what is new", async (_, merge, isDeleted) => {
  const { workspace, remote } = makeClone(home, { ...PROJECT, long: LINES });
  const flags = [...PUSH, "--branch", "fix"];
  const goOn = (prompt: string, turn) =>
    run(home, workspace, [turn, "Done."], flags, { command: ["run", prompt, "--continue"] });
  const { session } = await run(
    home,
    workspace,
    [[FIX, sh("echo last >> long")], "Done."],
    [...flags, "--allow", "execute"],
  );
  await goOn("note", write("notes", "a note"));
  pushAsColleague(home, remote, "main", { long: `new first\n${LINES}` });
  const maintainer = home.workspace();
  maintainer.git("clone", "-q", "-c", "user.name=m", "-c", "user.email=m@example.invalid", remote.path, ".");
  for (const command of [...merge, ["push"]]) maintainer.git(...command);
  if (isDeleted) remote.git("branch", "-D", "fix");

  const refs = remote.git("for-each-ref");
  expect([(await home.qi(["deliver", session])).code, remote.git("for-each-ref")]).toEqual([0, refs]);
  const { result } = await goOn("more", write("more", "more"));
  expect(result.status, result.message).toBe("completed");
  expect(remote.git("diff", "--name-status", "main...fix").trim()).toBe("A\tmore");
  await goOn("again", write("again", "again"));
  expect(remote.git("log", "--first-parent", "--format=%s", "main..fix").trim()).toBe("again\nmore");
});

test("a branch that was merged with edits and deleted is not pushed again", async () => {
  const { workspace, remote } = makeClone(home, PROJECT);
  const flags = [...PUSH, "--branch", "fix"];
  const { session } = await run(home, workspace, [[FIX, write("unwanted", "1")], "Done."], flags);
  pushAsColleague(home, remote, "main", { "sum.sh": workspace.read("sum.sh") });
  remote.git("branch", "-D", "fix");
  const command = ["run", "more", "--continue"];
  const { result, stderr } = await run(home, workspace, [write("more", "1"), "Done."], flags, { command });
  expect([result.reason, remote.git("branch", "--list", "fix")]).toEqual(["delivery", ""]);
  expect(stderr).toContain("git branch -D fix");
  workspace.git("branch", "-D", "fix");
  expect((await home.qi(["deliver", session])).code).toBe(0);
  expect(remote.git("diff", "--name-status", "main...fix").trim()).toBe("A\tmore");
});

test("a commit of the user's on the branch is not dropped after a squash", async () => {
  const { workspace, remote } = makeClone(home, PROJECT);
  const { session } = await run(home, workspace, [FIX, "Done."], [...PUSH, "--branch", "fix"]);
  const mine = workspace.git("commit-tree", "fix^{tree}", "-p", "fix", "-m", "mine").trim();
  workspace.git("branch", "-f", "fix", mine);
  const command = ["run", "more", "--continue"];
  await run(home, workspace, [write("more", "1"), "Done."], [...WRITE, "--branch", "fix"], { command });
  pushAsColleague(home, remote, "main", { "sum.sh": workspace.read("sum.sh") });
  const { code } = await home.qi(["deliver", session, "--push"]);
  expect([code, workspace.git("rev-parse", "fix~").trim()]).toEqual([3, mine]);
});

test("a colleague's like edit in another place is not taken for a squash", async () => {
  const settings = (read: number, write: number) => `[read]\ntimeout = ${read}\n${LINES}[write]\ntimeout = ${write}\n`;
  const { workspace, remote } = makeClone(home, { ...PROJECT, settings: settings(5, 5) });
  const flags = [...PUSH, "--branch", "fix"];
  await run(home, workspace, [[FIX, edit("settings", "[read]\ntimeout = 5", "[read]\ntimeout = 30")], "Done."], flags);
  pushAsColleague(home, remote, "main", { settings: settings(5, 30), "sum.sh": workspace.read("sum.sh") });
  await run(home, workspace, [write("more", "1"), "Done."], flags, { command: ["run", "more", "--continue"] });
  expect([remote.git("show", "fix:more"), remote.git("show", "fix:settings")]).toEqual(["1", settings(30, 5)]);
});

test("an undo that a pull has since reversed is not delivered", async () => {
  const { workspace, remote } = makeClone(home, { ...PROJECT, long: LINES });
  const flags = [...PUSH, "--branch", "fix"];
  const { session } = await run(
    home,
    workspace,
    [[FIX, write("notes", "1"), read("long")], write("long", `${LINES}last\n`), "Done."],
    flags,
  );
  remote.git("update-ref", "refs/heads/main", "fix");
  remote.git("branch", "-D", "fix");
  pushAsColleague(home, remote, "main", { long: `new first\n${LINES}last\n` });
  expect((await home.qi(["undo", session])).code).toBe(0);
  workspace.git("pull", "-q", "--ff-only", "origin", "main");
  const turns = [edit("sum.sh", "1 + 2", "2 + 1"), "Done."];
  const { result } = await run(home, workspace, turns, flags, { command: ["run", "swap", "--continue"] });
  expect(remote.git("diff", "--name-status", "main...fix").trim(), result.message).toBe("M\tsum.sh");
});

test("a partial clone is pushed from, with the user's settings for just that directory", async () => {
  const { remote } = makeClone(home, { ...PROJECT, long: LINES.repeat(50) });
  remote.git("config", "uploadpack.allowFilter", "true");
  pushAsColleague(home, remote, "main", { long: "short" });
  const workspace = home.workspace();
  workspace.git("clone", "-q", "--filter=blob:none", `file://${remote.path}`, ".");
  pushAsColleague(home, remote, "main", { long: `${LINES.repeat(50)}more` });
  workspace.git("remote", "set-url", "origin", "https://alias.invalid/project");
  const settings = home.workspace({
    global: `[includeIf "gitdir:${workspace.path}/"]\n\tpath = work\n`,
    work: `[url "file://${remote.path}"]\n\tinsteadOf = https://alias.invalid/project\n`,
  });
  const env = { GIT_CONFIG_GLOBAL: settings.at("global") };
  const { result } = await run(home, workspace, [FIX, "Done."], [...PUSH, "--branch", "fix"], { env });
  expect(result.status, result.message).toBe("completed");
  expect(changesOf(remote, "fix")).toEqual(["M\tsum.sh"]);
});

test("two undos in one file that a pull has since reversed are not delivered", async () => {
  const { workspace, remote } = makeClone(home, { ...PROJECT, long: LINES });
  const flags = [...PUSH, "--branch", "fix"];
  const goOn = (turns) => run(home, workspace, [...turns, "Done."], flags, { command: ["run", "more", "--continue"] });
  const { session } = await run(home, workspace, [FIX, edit("long", "line 2\n", "two\n"), "Done."], flags);
  await goOn([edit("long", "line 18\n", "eighteen\n")]);
  remote.git("update-ref", "refs/heads/main", "fix");
  remote.git("branch", "-D", "fix");
  for (const _ of [1, 2]) expect((await home.qi(["undo", session])).code).toBe(0);
  workspace.git("pull", "-q", "--ff-only", "origin", "main");
  const { result } = await goOn([write("new", "1\n")]);
  expect(remote.git("diff", "--name-status", "main...fix").trim(), result.message).toBe("A\tnew");
});
