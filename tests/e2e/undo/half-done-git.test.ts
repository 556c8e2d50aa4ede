// git cannot change hidden and protected files, nor those outside a subdirectory. It must not leave its work half done.
import { describe, expect } from "vitest";
import { Workspace } from "../../support/home.ts";
import { call, edit, read, sh } from "../../support/model.ts";
import { canSandbox, hasLandlock, needing, run, sandboxed, sharedHome, startRun } from "../../support/qi.ts";
import { IDENTITY } from "./git-cases.ts";
import { scanned, scanningHome } from "./scanning.ts";
import { asUser, COMMANDS, expectRoundTrip, meanwhile, pause, stateOf } from "./support.ts";

const home = sharedHome();
const WITH_TASKS = ["--allow", "write,execute,background"];
const TAKEN_BACK = "failed GIT_HALF_DONE";

/** Each branch changes pkg/f, and all but `inside` also change something outside pkg. */
function makeMonorepo(setUp = "true") {
  const top = new Workspace(home.workspace({ "top/.gitignore": "*.log\n" }).at("top"), {});
  asUser(
    top,
    `git init -qb main; git config user.name test; git config user.email test@example.invalid
    mkdir pkg lib; echo 1 > a; echo 1 > pkg/f; echo 1 > pkg/g; echo 1 > lib/k; git add .; git commit -qm first
    branch() { git checkout -qb $1 main; echo 2 > pkg/f; git add .; eval "$2"; git add -A; git commit -qm $1; }
    branch inside true; branch edits "echo 2 > a"; branch deletes "rm lib/k"; branch adds "mkdir new; echo 1 > new/n"
    git checkout -q main; ${setUp}`,
  );
  return { top, workspace: new Workspace(top.at("pkg"), {}) };
}

describe.each([
  ["local", needing("a working bubblewrap", canSandbox)],
  ["landlock", needing("Landlock", hasLandlock)],
])("in the %s sandbox", (sandbox, test) => {
  const flags = [...COMMANDS, "--sandbox", sandbox];

  test("git has no effect in a command in which it could not change the rest of the repository", async () => {
    const { top, workspace } = makeMonorepo("echo unsaved > pkg/g");
    const before = stateOf(top);
    const commands = [
      "git checkout edits",
      "git switch -q deletes 2>/dev/null",
      "git checkout -qb new adds 2>&1 | true",
      "git merge edits",
      "git merge deletes",
      "git reset --hard adds",
      "git cherry-pick adds",
      "git commit -qam mine && git rebase edits",
      "git worktree add -q ../second",
      "git checkout edits -- ../a f",
    ];
    const states: object[] = [];
    const turns = [...commands.map((command) => sh(command)), "done"].map((answer) =>
      meanwhile(() => states.push(stateOf(top)), answer),
    );
    const { outcomes, model, result } = await run(home, workspace, turns, flags);
    expect(outcomes, model.results().join("\n")).toEqual(commands.map(() => TAKEN_BACK));
    expect(model.results()[0]).toContain("git may not change ../a here");
    expect(model.results()[0]).toContain("Qi has taken back git's work in this command");
    expect(states).toEqual(turns.map(() => before));
    expect((await home.qi(["diff", result.session])).stdout).not.toContain("+++");
  });

  test("a stash beside the user's work elsewhere strands nothing, and the Run's earlier work stays", async () => {
    const { top, workspace } = makeMonorepo("echo theirs > a; echo untracked > lib/u");
    const before = stateOf(top);
    const turns = [
      read("f"),
      edit("f", "1", "mine"),
      sh("git stash -q; cat f; git stash pop -q"),
      sh("git stash -qu; git stash pop -q"),
      sh("git stash push -q -- . && cat f && git stash pop -q"),
      edit("f", "mine", "still mine"),
      "done",
    ];
    const { outcomes, model, session } = await run(home, workspace, turns, flags);
    expect(outcomes).toEqual(["completed", "completed", TAKEN_BACK, TAKEN_BACK, "completed", "completed"]);
    expect(model.results()[4]).toBe("1");
    expect([top.read("pkg/f"), top.read("a"), top.git("stash", "list")]).toEqual(["still mine\n", "theirs\n", ""]);
    await expectRoundTrip(home, session, before, () => stateOf(top));
  });

  test("git has no effect in a command in which it could not change a hidden or protected file", async () => {
    const { top } = makeMonorepo(`echo KEY=first > .env; git add .env; git commit -qm env
      git checkout -qb env; echo KEY=second > .env; echo 2 > a; git commit -qam env
      git checkout -qb settings main; mkdir .qi; touch .qi/config.toml; echo 2 > a; git add .; git commit -qm settings
      git checkout -q main; echo KEY=mine > .env; echo KEY=untracked > .env.local; echo unsaved > pkg/g; echo 1 > u`);
    const before = stateOf(top);
    const commands = ["git checkout -q env", "git checkout -q settings", "git stash -q --all; git stash pop -q"];
    const { outcomes, model } = await run(home, top, [...commands.map((command) => sh(command)), "done"], flags);
    expect(outcomes, model.results().join("\n")).toEqual(commands.map(() => TAKEN_BACK));
    expect(stateOf(top)).toEqual(before);
  });

  test("git's everyday work goes on beside hidden files", async () => {
    const { top } = makeMonorepo(`echo KEY=first > .env; git add .env; git commit -qm env
      echo KEY=mine > .env; echo KEY=untracked > .env.local`);
    const commands = [
      "echo 2 > a; git checkout -q -- . ':!.env'",
      "echo 2 > a; git stash -qu && git stash pop -q",
      "echo 1 > u; git reset -q --hard; git clean -qfd; true",
      "git checkout -qb mine && git cherry-pick inside",
    ];
    const { outcomes, model } = await run(home, top, [...commands.map((command) => sh(command)), "done"], flags);
    expect(outcomes, model.results().join("\n")).toEqual(commands.map(() => "completed"));
    expect([top.git("status", "--short"), top.read(".env")]).toEqual([" M .env\n?? .env.local\n", "KEY=mine\n"]);
  });

  test("what other programs wrote stays, and git's stash gives back even large and ignored files", async () => {
    const { top, workspace } = makeMonorepo("echo theirs > a; echo mine > pkg/user.log");
    const turns = [
      sh("head -c 2000000 /dev/urandom > large; sha1sum large > sum"),
      sh("echo moved > $TMPDIR/in; mv $TMPDIR/in .; echo edited > f; git stash -q --all; echo later > later"),
      sh("sha1sum -c sum && cat in f user.log later"),
      "done",
    ];
    const { outcomes, model } = await run(home, workspace, turns, flags);
    expect(outcomes).toEqual(["completed", TAKEN_BACK, "completed"]);
    expect(model.results()[2]).toBe("large: OK\nmoved\nedited\nmine\nlater");
    expect(top.git("stash", "list")).toBe("");
  });

  test("nothing is taken back if that would lose an edit that came after git's", async () => {
    const { top, workspace } = makeMonorepo("echo theirs > a; echo unsaved > pkg/f");
    const { model } = await run(home, workspace, [sh("git stash -q; echo later > f"), "done"], flags);
    expect(model.results()[0]).toContain("Qi could not take that back, because of f.");
    expect([workspace.read("f"), top.git("show", "stash:pkg/f")]).toEqual(["later\n", "unsaved\n"]);
  });

  test("nor is a commit taken back that has the only copy of a file", async () => {
    const { top, workspace } = makeMonorepo();
    const command = "echo work > g; git commit -qam mine; echo other > g; git checkout -qf edits -- ../a";
    const { model } = await run(home, workspace, [sh(command), "done"], flags);
    expect(model.results()[0]).toContain("Qi could not take that back, because of g.");
    expect(top.git("show", "HEAD:pkg/g")).toBe("work\n");
  });

  test("what git prints into a file is recorded whole", async () => {
    const { top } = makeMonorepo("echo 2 > pkg/f; touch lib/k");
    const before = stateOf(top);
    const turns = [sh("git status > new"), sh("git commit -am mine >> a"), "done"];
    const { session } = await run(home, top, turns, flags);
    expect((await home.qi(["diff", session])).stdout).toMatch(/\+ 1 file changed.*\+On branch main/s);
    await expectRoundTrip(home, session, before, () => stateOf(top));
  });

  test("it is taken back in a worktree too, and the Run's own .env stays readable", async () => {
    const { top } = makeMonorepo("mkdir .qi; echo 1 > .qi/notes.md; git add .; git commit -qm notes");
    const turns = [
      sh("echo KEY=own > .env; echo 2 > a"),
      sh("git stash -qu; git rm -q .qi/notes.md"),
      sh("cat .env a; git stash list"),
      "done",
    ];
    const { outcomes, model } = await run(home, top, turns, [...flags, "--worktree"]);
    expect(outcomes, model.results().join("\n")).toEqual(["completed", TAKEN_BACK, "completed"]);
    expect(model.results()[2]).toBe("KEY=own\n2");
  });

  test("a commit stays if only its hook could not write", async () => {
    const hook = "printf '#!/bin/sh\\necho 1 > lib/cache; true' > .git/hooks/pre-commit; chmod +x .git/hooks/*";
    const { top, workspace } = makeMonorepo(hook);
    const { outcomes } = await run(home, workspace, [sh("echo 2 > f && git commit -qam mine"), "done"], flags);
    expect([outcomes, top.git("log", "-1", "--format=%s")]).toEqual([["completed"], "mine\n"]);
  });

  test("git's work stays if it changes no file outside, and so does that of a program that only tried to", async () => {
    const nested = `git init -q lib/inner; cd lib/inner; echo 1 > i; git add .; git ${IDENTITY} commit -qm i; touch i`;
    const { top, workspace } = makeMonorepo(`(${nested}); git add lib/inner 2>/dev/null; git commit -qm inner`);
    const turns = [
      sh("git status >/dev/null; echo 1 > after-status"),
      sh("git cherry-pick inside"),
      sh("echo 1 > kept; (cd .. && echo 2 > a); true"),
      "done",
    ];
    const { outcomes } = await run(home, workspace, turns, flags);
    expect(outcomes).toEqual(["completed", "completed", "completed"]);
    expect(["after-status", "f", "kept"].map((name) => top.read(`pkg/${name}`))).toEqual(["1\n", "2\n", "1\n"]);
  });
});

sandboxed("git switches the whole tree if the user has let commands write there", async () => {
  const { top, workspace } = makeMonorepo();
  const flags = [...COMMANDS, "--writable-dir", top.at("lib")];
  const { outcomes } = await run(home, workspace, [sh("git checkout -q deletes"), "done"], flags);
  expect([outcomes, top.git("status", "--short", "--branch")]).toEqual([["completed"], "## deletes\n"]);
});

sandboxed("what the user saves and a task writes meanwhile is not taken back", async () => {
  const { top, workspace } = makeMonorepo();
  const waiting = pause(workspace);
  const writer = "until [ -e pause.reached ]; do sleep 0.02; done; echo written > results; sleep 600";
  const turns = [
    call("shell", { command: writer, background: true }),
    sh(`git checkout -q edits; ${waiting.command}; until [ -s results ]; do sleep 0.02; done`),
    "done",
  ];
  const live = await startRun(home, workspace, turns, WITH_TASKS);
  await waiting.reached();
  workspace.write("g", "saved meanwhile\n");
  waiting.release();
  expect((await live.finished()).outcomes).toEqual(["completed", TAKEN_BACK]);
  expect(["f", "g", "results"].map((name) => workspace.read(name))).toEqual(["1\n", "saved meanwhile\n", "written\n"]);
  expect(top.git("branch", "--show-current")).toBe("main\n");
});

sandboxed("the user's save of a file that git has just written is not lost", async () => {
  const { workspace } = makeMonorepo();
  const waiting = pause(workspace);
  const live = await startRun(home, workspace, [sh(`git checkout -q edits; ${waiting.command}`), "done"], COMMANDS);
  await waiting.reached();
  workspace.write("f", "saved meanwhile\n");
  waiting.release();
  expect((await live.finished()).model.results()[0]).toContain("could not take that back, because of f.");
  expect(workspace.read("f")).toBe("saved meanwhile\n");
});

sandboxed("a task's git does not count against the command beside it", async () => {
  const { top, workspace } = makeMonorepo();
  const task = "until [ -e go ]; do sleep 0.02; done; git checkout edits -- ../a; touch tried; sleep 600";
  const turns = [
    call("shell", { command: task, background: true }),
    sh("git tag mine; touch go; until [ -e tried ]; do sleep 0.02; done"),
    "done",
  ];
  const { outcomes } = await run(home, workspace, turns, WITH_TASKS);
  expect([outcomes, top.git("tag")]).toEqual([["completed", "completed"], "mine\n"]);
});

sandboxed("a task's writes to a file that git has moved are still recorded", async () => {
  const { top } = makeMonorepo();
  const before = stateOf(top);
  const task = "exec 3>> lib/k; touch opened; until [ -e moved ]; do sleep 0.02; done; echo late >&3; touch ended";
  const waitFor = (name: string) => `until [ -e ${name} ]; do sleep 0.02; done`;
  const turns = [
    call("shell", { command: task, background: true }),
    sh(`${waitFor("opened")}; git mv lib other; touch moved; ${waitFor("ended")}`),
    "done",
  ];
  const { session } = await run(home, top, turns, WITH_TASKS);
  expect(top.read("other/k")).toBe("1\nlate\n");
  await expectRoundTrip(home, session, before, () => stateOf(top));
});

sandboxed("the model and the user are told of a stash that was not popped", async () => {
  const { top } = makeMonorepo("echo unsaved > a");
  const turns = [sh("git stash -q && false && git stash pop"), "done"];
  const { model, session } = await run(home, top, turns, COMMANDS);
  expect(model.results()[0]).toContain("the stash may not have been popped");
  expect((await home.qi(["diff", session])).stderr).toContain("The stash may now hold uncommitted work of yours");
});

sandboxed("after an undo on another branch, the user switches back and undoes the same Run", async () => {
  const { top } = makeMonorepo();
  const { session } = await run(home, top, [sh("echo mine > lib/k"), "done"], COMMANDS);
  top.git("switch", "-q", "inside");
  expect((await home.qi(["undo", session])).code).toBe(3);
  top.git("switch", "-q", "main");
  expect([(await home.qi(["undo", session])).code, top.read("lib/k")]).toEqual([0, "1\n"]);
});

sandboxed("a task's open log does not keep a stash from being taken back", async () => {
  const { top, workspace } = makeMonorepo("echo theirs > a; echo unsaved > pkg/f");
  const turns = [
    call("shell", { command: "(echo started; sleep 600) > server.out", background: true }),
    sh("until [ -s server.out ]; do sleep 0.02; done; git stash -q"),
    "done",
  ];
  await run(home, workspace, turns, WITH_TASKS);
  expect([workspace.read("f"), top.git("stash", "list")]).toEqual(["unsaved\n", ""]);
});

describe("under the scan", () => {
  /** Returns the Run, and the repository's state before each command and at the end. */
  async function runEach(top: Workspace, workspace: Workspace, commands: string[]) {
    const states: object[] = [];
    const noteState = () => states.push(stateOf(top));
    const turns = [...commands.map((command) => sh(command)), "done"].map((answer) => meanwhile(noteState, answer));
    const own = scanningHome();
    return { ...(await run(own, workspace, turns, COMMANDS)), states, own };
  }

  scanned("git has no effect in a command in which it could not change the rest of the repository", async () => {
    const { top, workspace } = makeMonorepo("echo unsaved > pkg/g; echo mine > pkg/u; echo mine > pkg/user.log");
    const commands = [
      "git checkout edits",
      "git switch -q deletes 2>/dev/null",
      "git checkout -qb new adds 2>&1 | true",
      "git merge deletes >/dev/null 2>&1",
      "git reset -q --hard edits 2>/dev/null",
      "git reset -q --hard deletes 2>/dev/null",
      "git commit -qam mine && git rebase edits",
      "git checkout edits -- ../a f",
    ];
    const { outcomes, model, states, own, session } = await runEach(top, workspace, commands);
    expect(outcomes, model.results().join("\n")).toEqual(commands.map(() => TAKEN_BACK));
    expect(model.results()[1]).toMatch(/may not change ..\/lib\/k here.*Qi has taken back/);
    expect(states).toEqual(states.map(() => states[0]));
    expect((await own.qi(["diff", session])).stdout).not.toContain("+++");
  });

  scanned("a stash beside the user's work elsewhere strands nothing, and what other programs wrote stays", async () => {
    const { top, workspace } = makeMonorepo("echo theirs > a; for f in f u user.log; do echo mine $f > pkg/$f; done");
    const commands = [
      "git stash -q 2>/dev/null; cat f; git stash pop -q 2>/dev/null",
      "git stash -q --all",
      "git stash push -qu -- :/ 2>/dev/null",
      "git stash push -q -- f ../a",
      "git restore -SW --source=deletes :/ 2>/dev/null",
      "git stash -q; echo later > later",
    ];
    const { outcomes, model, states, own, session } = await runEach(top, workspace, commands);
    expect(outcomes, model.results().join("\n")).toEqual(commands.map(() => TAKEN_BACK));
    expect(states.slice(0, -1)).toEqual(commands.map(() => states[0]));
    expect([workspace.read("f"), workspace.read("later"), top.git("stash", "list")]).toEqual([
      "mine f\n",
      "later\n",
      "",
    ]);
    await expectRoundTrip(own, session, states[0], () => stateOf(top));
  });

  for (const [command, name] of [
    ["git stash -q; echo later > f", "f"],
    ["echo saved > g; git stash -q", "g"],
    ["echo saved > new; git stash -qu", "new"],
    ["git checkout -q f; git checkout -q deletes; echo later >> f", "f"],
  ])
    scanned(`nothing is taken back if that could lose an edit: ${command}`, async () => {
      const { top, workspace } = makeMonorepo("echo theirs > a; echo unsaved > pkg/f");
      const { model } = await runEach(top, workspace, [command]);
      expect(model.results()[0]).toContain(`Qi could not take that back, because of ${name}.`);
    });

  for (const command of ["true", "git checkout -q edits -- ../a"]) {
    scanned(`a stash that the user makes meanwhile stays, beside: ${command}`, async () => {
      const { top, workspace } = makeMonorepo(
        "echo theirs > lib/k; echo new > lib/u; echo 'pause.*' >> .git/info/exclude",
      );
      const waiting = pause(workspace);
      const live = await startRun(scanningHome(), workspace, [sh(`${waiting.command}; ${command}`), "done"], COMMANDS);
      await waiting.reached();
      top.git("stash", "-u");
      waiting.release();
      expect((await live.finished()).outcomes).toEqual([command === "true" ? "completed" : TAKEN_BACK]);
      expect(top.git("show", "stash:lib/k")).toBe("theirs\n");
    });
  }

  scanned("git's everyday work goes on", async () => {
    const { top, workspace } = makeMonorepo("echo theirs > a; echo KEY=mine > pkg/.env");
    const commands = [
      "echo 2 > g; git stash push -qu -- . && git stash pop -q",
      "git add ../a g && git commit -qm both",
      "git reset -q HEAD~",
      "git checkout -qb mine && git cherry-pick inside",
      "git checkout -qb untrack && git rm -q --cached ../lib/k && git commit -qm untrack",
      "git add ../a; echo 3 > g; git stash push -q -- . && git stash drop -q",
    ];
    const { outcomes, model } = await runEach(top, workspace, commands);
    expect(outcomes, model.results().join("\n")).toEqual(commands.map(() => "completed"));
    expect(workspace.read("f")).toBe("2\n");
  });
});
