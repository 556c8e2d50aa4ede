// Undo and git. Each kind of work meets one of the user's sequels here, and all of them in tests/interop.
import { rmSync } from "node:fs";
import { expect, test } from "vitest";
import { sh } from "../../support/model.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";
import {
  canFollow,
  checkGitCase,
  IDENTITY,
  makeRepository,
  NOTHING,
  runGit,
  SEQUELS,
  SUBMODULE,
  WORK,
} from "./git-cases.ts";
import { asUser, COMMANDS, expectRoundTrip, gitState, picture, reverse, reverseCleanly, stateOf } from "./support.ts";

const home = sharedHome();
const COMMIT = "echo run > a.txt && git commit -am run";

for (const [index, work] of WORK.entries()) {
  const sequels = [NOTHING, ...SEQUELS].filter((sequel) => canFollow(work, sequel));
  const sequel = sequels[index % sequels.length];
  sandboxed(`undo of ${work.name} keeps the user's work, after ${sequel.name}`, () =>
    checkGitCase(home, "local", work, sequel),
  );
}

sandboxed("while git holds the index's lock an undo changes nothing, and it works once the lock has gone", async () => {
  const workspace = makeRepository(home);
  const before = stateOf(workspace);
  const session = await runGit(home, workspace, COMMIT);
  const after = stateOf(workspace);
  workspace.write(".git/index.lock", "git's");
  const { code, stderr } = await reverse(home, "undo", session);
  expect([code === 0, stderr]).toEqual([false, expect.stringContaining(".git/index.lock")]);
  expect(stateOf(workspace)).toEqual(after);
  expect(asUser(workspace, "find .git -name '*.lock' -exec cat {} +")).toBe("git's");
  rmSync(workspace.at(".git/index.lock"));
  await expectRoundTrip(home, session, before, () => stateOf(workspace));
});

sandboxed("a lock that the Run's own git left behind goes with the undo", async () => {
  const workspace = makeRepository(home);
  const before = stateOf(workspace);
  await reverseCleanly(home, "undo", await runGit(home, workspace, `${COMMIT} && touch .git/index.lock`));
  expect(stateOf(workspace)).toEqual(before);
  expect(asUser(workspace, "find .git -name '*.lock'")).toBe("");
});

sandboxed("the user's commit of a file that the Run wrote stays, and the Run's other files go", async () => {
  const workspace = makeRepository(home);
  const session = await runGit(home, workspace, "echo run > a.txt; echo run > dir/b.txt");
  asUser(workspace, "git commit -qm mine a.txt");
  const undone = await reverse(home, "undo", session);
  expect(undone).toMatchObject({ code: 3, conflicts: ["a.txt"], obstacles: [{ kind: "committed" }] });
  expect([gitState(workspace).status, workspace.read("a.txt")]).toEqual(["", "run\n"]);
});

sandboxed("a ref does not go back to a commit that git has since collected", async () => {
  const workspace = makeRepository(home);
  const session = await runGit(home, workspace, "git branch -D packed");
  asUser(workspace, "git reflog expire --expire=now --all; git gc -q --prune=now");
  const after = stateOf(workspace);
  const { obstacles } = await reverse(home, "undo", session);
  expect(obstacles).toMatchObject([{ kind: "pruned", name: "refs/heads/packed" }]);
  expect(stateOf(workspace)).toEqual(after);
});

sandboxed("a stash that the Run dropped is not put over one that the user has made since", async () => {
  const workspace = makeRepository(home);
  const session = await runGit(home, workspace, "git stash drop");
  asUser(workspace, "echo later > a.txt; git stash -q");
  const after = stateOf(workspace);
  const { obstacles } = await reverse(home, "undo", session);
  expect(obstacles).toMatchObject([{ kind: "moved", name: "refs/stash" }]);
  expect(stateOf(workspace)).toEqual(after);
});

sandboxed("a repository that the Run made stays whole once the user has committed in it", async () => {
  const workspace = makeRepository(home);
  const session = await runGit(home, workspace, "git clone -q . copy");
  asUser(workspace, `cd copy; echo mine > a.txt; git ${IDENTITY} commit -qam mine`);
  const look = () => ({ files: picture(workspace), git: gitState(workspace, "copy") });
  const after = look();
  const { obstacles } = await reverse(home, "undo", session);
  expect(obstacles).toMatchObject([{ kind: "moved", repository: "copy/.git" }]);
  expect(look()).toEqual(after);
});

sandboxed("a clone that the Run made goes although the user's git status has rewritten its index", async () => {
  const workspace = makeRepository(home);
  const before = picture(workspace);
  const session = await runGit(home, workspace, "git clone -q . copy");
  asUser(workspace, "cd copy; touch -t 202001010000 a.txt; git status");
  await expectRoundTrip(home, session, before, () => picture(workspace));
});

for (const making of ["git clone -q . made", "git init -q made"])
  sandboxed(`the repository of ${making} stays whole once the user has staged something in it`, async () => {
    const workspace = makeRepository(home);
    const session = await runGit(home, workspace, making);
    asUser(workspace, "cd made; echo mine > new.txt; git add new.txt");
    const after = gitState(workspace, "made");
    expect((await reverse(home, "undo", session)).obstacles).toMatchObject([{ kind: "changed" }]);
    expect(gitState(workspace, "made")).toEqual(after);
  });

sandboxed(
  "a submodule's files stay with its branch once the user has committed on top of the Run's commit",
  async () => {
    const workspace = makeRepository(home, { setUp: SUBMODULE });
    const session = await runGit(home, workspace, `cd library && echo run > a.txt && git ${IDENTITY} commit -am run`);
    asUser(workspace, `cd library; echo mine > mine.txt; git ${IDENTITY} commit -qam mine`);
    const after = gitState(workspace, "library");
    expect(await reverse(home, "undo", session)).toMatchObject({ code: 3, obstacles: [{ kind: "moved" }] });
    expect(gitState(workspace, "library")).toEqual(after);
  },
);

for (const [kind, setUp] of [
  ["a submodule", SUBMODULE],
  [
    "a nested repository",
    `git init -q library; cd library; echo 1 > a.txt; git add .; git ${IDENTITY} commit -qm first`,
  ],
]) {
  for (const flags of [[], ["--sandbox", "host"]]) {
    sandboxed(
      `in ${kind}, a file that the user has committed or left on another branch stays ${flags.join(" ")}`.trim(),
      async () => {
        const workspace = makeRepository(home, { setUp });
        const turns = [sh("echo run > library/a.txt; echo run > outside"), "done"];
        const { session } = await run(home, workspace, turns, [...COMMANDS, ...flags]);
        const outcome = async () => {
          const { code, obstacles } = await reverse(home, "undo", session, "--run", "r1");
          return [
            code,
            obstacles.map((obstacle) => obstacle.kind),
            workspace.read("library/a.txt"),
            workspace.read("outside"),
          ];
        };
        asUser(workspace, "cd library; git switch -qc other");
        expect(await outcome()).toEqual([3, ["switched"], "run\n", undefined]);
        asUser(workspace, `cd library; git switch -q -; git ${IDENTITY} commit -qam mine`);
        expect(await outcome()).toEqual([3, ["committed"], "run\n", undefined]);
      },
    );
  }
}

sandboxed("where both the Run and the user changed the list of stashes, it stays and the undo says so", async () => {
  const workspace = makeRepository(home, { setUp: "for n in 3 4; do echo $n > a.txt; git stash -q; done" });
  const session = await runGit(home, workspace, "git stash drop");
  asUser(workspace, "git stash drop -q stash@{1}");
  const after = stateOf(workspace);
  expect((await reverse(home, "undo", session)).obstacles).toMatchObject([{ kind: "changed" }]);
  expect(stateOf(workspace)).toEqual(after);
});

sandboxed("the index does not go back to staged content that git has since collected", async () => {
  const workspace = makeRepository(home, { setUp: "echo staged > a.txt; git add a.txt" });
  const session = await runGit(home, workspace, "git reset --hard");
  asUser(workspace, "git gc -q --prune=now");
  expect((await reverse(home, "undo", session)).obstacles).toMatchObject([{ kind: "changed", name: ".git/index" }]);
  expect([gitState(workspace).status, workspace.read("a.txt")]).toEqual([" M a.txt\n", "staged\n"]);
});

sandboxed("objects that the Run overwrote, or whose modes it changed, come back", async () => {
  const workspace = makeRepository(home);
  const look = () => picture({ path: workspace.at(".git/objects") });
  const before = look();
  const command = "cd .git/objects; chmod -R u+w .; for pack in pack/*.pack; do echo damaged > $pack; done";
  await expectRoundTrip(home, await runGit(home, workspace, command), before, look);
});

test("a repository that a Run made of the workspace goes, with its first commit", async () => {
  const workspace = home.workspace({ "a.txt": "mine" });
  const before = picture(workspace);
  const command = `git init -q && git add . && git ${IDENTITY} commit -m first`;
  const session = await runGit(home, workspace, command, "host");
  await expectRoundTrip(home, session, before, () => picture(workspace));
  expect(gitState(workspace).status).toBe("");
});

test("a repository that was removed whole, and begun again, comes back with its settings", async () => {
  const workspace = makeRepository(home);
  const look = () => ({ ...stateOf(workspace), config: workspace.read(".git/config") });
  const before = look();
  const command = `rm -rf .git && git init -q && git add . && git ${IDENTITY} commit -m x`;
  await expectRoundTrip(home, await runGit(home, workspace, command, "host"), before, look);
});
