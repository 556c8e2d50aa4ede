// Worktrees and throwaway views start without copying a project's dependencies, and never change the user's own.
import { execFileSync } from "node:child_process";
import { readdirSync, renameSync, writeFileSync } from "node:fs";
import { expect } from "vitest";
import type { Workspace } from "../../support/home.ts";
import { read, sh, write } from "../../support/model.ts";
import { fileHome, run, sandboxed } from "../../support/qi.ts";

const home = fileHome();
const IN_WORKTREE = ["--worktree", "--allow", "write,execute"];
const MARK = "only-in-the-dependencies";

function project(top = "node_modules") {
  const packages = Array.from({ length: 250 }, (_, index) => [`${top}/p${index}/index.js`, `${MARK} ${index}\n`]);
  return home
    .workspace({ ".gitignore": "node_modules\n", "web/a.test.js": "1", ...Object.fromEntries(packages) })
    .commit();
}

const picture = ({ path }: Workspace) =>
  execFileSync("sh", ["-c", "find . -name .git -prune -o -printf '%p %y %m\\n' -type f -exec cksum {} + | sort"], {
    cwd: path,
    encoding: "utf8",
  });
const copiesIn = (session: string) => home.filesHolding(`${MARK} 77`).includes(session);
const more = (workspace: Workspace, session: string, turns, flags: string[] = []) =>
  run(home, workspace, turns, ["--allow", "write,execute", "--session", session, ...flags]);

sandboxed(
  "a worktree uses the user's dependencies without a copy, and apply brings over what it installed",
  async () => {
    const workspace = project();
    const before = picture(workspace);
    const install =
      "cd node_modules; cat p1/index.js; echo new >> p2/index.js; rm -r p3 p4; mkdir p4 x; echo 4 > p4/b; echo x > x/i";
    const check = ["--verify", "test -f node_modules/x/i -a -f node_modules/p9/index.js -a ! -e node_modules/p3"];
    const { session, model, result } = await run(home, workspace, [sh(install), "ok"], [...IN_WORKTREE, ...check]);
    expect([model.results()[0], result.verified, copiesIn(session), picture(workspace)]).toEqual([
      `${MARK} 1`,
      true,
      false,
      before,
    ]);

    expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
    const names = ["p1/index.js", "p2/index.js", "p3/index.js", "p4/index.js", "p4/b", "x/i"];
    expect(names.map((name) => workspace.read(`node_modules/${name}`))).toEqual([
      `${MARK} 1\n`,
      `${MARK} 2\nnew\n`,
      undefined,
      undefined,
      "4\n",
      "x\n",
    ]);
    expect((await home.qi(["undo", session])).code).toBe(0);
    expect(picture(workspace)).toBe(before);
  },
);

sandboxed("an undo in the worktree takes back what a Run did to its dependencies", async () => {
  const workspace = project();
  const before = picture(workspace);
  const { session } = await run(home, workspace, [sh("echo 1 > node_modules/first"), "ok"], IN_WORKTREE);
  await more(workspace, session, [sh("cd node_modules; rm -r p3 first; echo 2 >> p2/index.js; touch second"), "ok"]);
  expect((await home.qi(["undo", session])).code).toBe(0);
  const { model } = await more(workspace, session, [sh("cd node_modules; cat first p2/* p3/*; ls | wc -l"), "ok"]);
  expect([model.results().at(-1), picture(workspace)]).toEqual([`1\n${MARK} 2\n${MARK} 3\n251`, before]);
});

sandboxed("a command can remove the shared dependencies and install them afresh", async () => {
  const workspace = project();
  const before = picture(workspace);
  const turns = [
    sh("rm -rf node_modules && mkdir node_modules && echo 1 > node_modules/a"),
    sh("ls node_modules"),
    "ok",
  ];
  const { session, outcomes, model } = await run(home, workspace, turns, IN_WORKTREE);
  expect([outcomes, model.results()[1], picture(workspace)]).toEqual([["completed", "completed"], "a", before]);
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  expect(readdirSync(workspace.at("node_modules"))).toEqual(["a"]);
});

sandboxed("a directory that holds shared dependencies can be renamed, at the second try", async () => {
  const workspace = project("web/node_modules");
  const turns = [sh("git mv web site"), sh("git mv web site && cat site/node_modules/p5/index.js"), "ok"];
  const { model } = await run(home, workspace, turns, IN_WORKTREE);
  expect(model.results()).toEqual([expect.stringContaining("run it again"), `${MARK} 5`]);
});

sandboxed("file tools and commands without a sandbox see the same dependencies as sandboxed commands", async () => {
  const workspace = project();
  const before = picture(workspace);
  const turns = [
    sh("echo 1 > node_modules/a"),
    read("node_modules/a"),
    write("node_modules/b", "2"),
    sh("cat node_modules/b"),
    "ok",
  ];
  const { session, model } = await run(home, workspace, turns, IN_WORKTREE);
  expect([model.results()[1], model.results()[3]]).toEqual(["1\n", "2"]);
  expect((await home.json(["worktree", "apply", session, "--dry-run"])).conflicts).toEqual([]);

  const onHost = await run(
    home,
    workspace,
    [sh("cat node_modules/p6/index.js; rm -r node_modules/p6"), "ok"],
    [...IN_WORKTREE, "--sandbox", "host"],
  );
  expect([onHost.model.results()[0], picture(workspace)]).toEqual([`${MARK} 6`, before]);
});

sandboxed("a check without the write grant writes in a view of the workspace, which is no copy", async () => {
  const workspace = project();
  const before = picture(workspace);
  const check = "stat -f -c %T . && rm -r node_modules/p1 && echo 2 > web/a.test.js && cat node_modules/p2/index.js";
  const { result, settled } = await run(home, workspace, ["ok"], ["--verify", check]);
  expect([result.verified, settled[0].output, picture(workspace)]).toEqual([true, `overlayfs\n${MARK} 2`, before]);
});

sandboxed("the run on the original tests has the worktree's dependencies, with what it installed", async () => {
  const workspace = project();
  const check = ["--verify", "cat node_modules/new node_modules/p1/index.js web/a.test.js"];
  workspace.write("install.sh", "echo installed > node_modules/new");
  const turns = [sh("sh install.sh; echo 2 > web/a.test.js"), "ok"];
  const { session, result, settled } = await run(home, workspace, turns, [...IN_WORKTREE, ...check]);
  expect([result.verified, settled.at(-1).output, copiesIn(session)]).toEqual([true, `installed\n${MARK} 1\n1`, false]);
});

sandboxed("files that are put into the shared directory by hand hide neither the user's nor the Runs'", async () => {
  const workspace = project();
  const { session } = await run(home, workspace, [sh("echo run > node_modules/p1/index.js"), "ok"], IN_WORKTREE);
  writeFileSync(home.sessionPath(session, "worktree/files/node_modules/stray"), "by hand\n");
  const { model } = await more(workspace, session, [sh("cd node_modules; cat stray p1/* p2/*"), "ok"]);
  expect(model.results().at(-1)).toBe(`by hand\nrun\n${MARK} 2`);
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  expect(workspace.read("node_modules/p1/index.js")).toBe("run\n");
});

sandboxed("dependencies that the user removes and installs again are shared again", async () => {
  const workspace = project();
  const { session } = await run(home, workspace, ["ok"], IN_WORKTREE);
  renameSync(workspace.at("node_modules"), `${workspace.path}-aside`);
  await more(workspace, session, [sh("true"), "ok"]);
  renameSync(`${workspace.path}-aside`, workspace.at("node_modules"));
  const { model } = await more(workspace, session, [sh("cat node_modules/p1/*"), "ok"]);
  expect(model.results().at(-1)).toBe(`${MARK} 1`);
});

sandboxed("what was undone in the worktree is not applied over what the user has installed since", async () => {
  const workspace = project();
  const { session } = await run(
    home,
    workspace,
    [sh("cd node_modules; mkdir x; echo run | tee x/i p1/index.js"), "ok"],
    IN_WORKTREE,
  );
  for (const name of ["x/i", "p1/index.js"]) workspace.write(`node_modules/${name}`, "mine");
  const before = picture(workspace);
  expect([(await home.qi(["undo", session])).code, (await home.qi(["worktree", "apply", session])).code]).toEqual([
    0, 0,
  ]);
  expect(picture(workspace)).toBe(before);
});

sandboxed("a tracked file among the dependencies merges with the user's edit", async () => {
  const workspace = project();
  workspace.write("node_modules/tracked", "1\n2\n3\n4\n5\n");
  workspace.git("add", "-f", "node_modules/tracked");
  const { session } = await run(home, workspace, [sh("sed -i s/1/run/ node_modules/tracked"), "ok"], IN_WORKTREE);
  workspace.write("node_modules/tracked", "1\n2\n3\n4\nmine\n");
  expect((await home.qi(["worktree", "apply", session])).code).toBe(0);
  expect(workspace.read("node_modules/tracked")).toBe("run\n2\n3\n4\nmine\n");
});
