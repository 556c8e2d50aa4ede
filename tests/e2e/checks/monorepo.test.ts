// A workspace that is one package of a larger repository.
import { existsSync, readFileSync } from "node:fs";
import { relative } from "node:path";
import { expect } from "vitest";
import { Workspace } from "../../support/home.ts";
import { edit, read, sh, write } from "../../support/model.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";
import { asUser } from "../undo/support.ts";
import { runsOf } from "./support.ts";

const home = sharedHome();
const CHECKED = ["--allow", "write,execute", "--verify", "node --test"];
const TEST = `require("node:test")("doubles", () => require("node:assert").equal(require("./app.js"), 2));`;

function makeMonorepo() {
  const top = home.workspace({
    ".gitignore": "dist\n",
    "lib/index.js": "module.exports = 1;\n",
    "app/app.js": 'module.exports = 2 * require("../lib/dist/index.js");\n',
    "app/app.test.js": TEST,
  });
  top.commit().write("lib/dist/index.js", "module.exports = 1;\n");
  asUser(top, "git config user.name test; git config user.email test@example.invalid");
  return { top, workspace: new Workspace(top.at("app"), {}) };
}

sandboxed("a baseline is taken again once a sibling package has been rebuilt, and only then", async () => {
  const { top, workspace } = makeMonorepo();
  const work = (turn) => run(home, workspace, [turn, "Done.", "Done.", "Done."], [...CHECKED, "--no-new-failures"]);
  top.write("lib/dist/index.js", "module.exports = 100;\n");
  await work(write("notes", "1"));
  const again = await work(write("more notes", "1"));
  expect([again.result.checks[0].alreadyFailing, runsOf(again)]).toEqual([["doubles"], ["final"]]);

  top.write("lib/dist/index.js", "module.exports = 1;\n");
  const { result } = await work(edit("app.js", "2 *", "3 *"));
  expect([result.verified, result.checks[0].broken]).toEqual([false, ["doubles"]]);
});

sandboxed("half of a change to two packages is not delivered", async () => {
  const { top, workspace } = makeMonorepo();
  const flags = [...CHECKED, "--writable-dir", top.at("lib")];
  const turns = [write("../lib/index.js", ""), sh("echo // more >> ../lib/index.js"), write("notes", "1"), "Done."];
  const { session, model } = await run(home, workspace, turns, flags);
  expect(model.results()[0]).toContain("commands may");
  const deliver = () => home.qi(["deliver", session, "--branch", "fix"], { cwd: workspace.path });
  const refused = await deliver();
  expect([refused.code, top.git("branch", "--list", "fix")]).toEqual([3, ""]);
  expect(refused.stderr).toContain("lib/index.js has changed where commands could write");
  top.git("checkout", "lib");
  expect((await deliver()).code).toBe(0);
});

sandboxed("git applies the patch of qi diff, in the package and at the top", async () => {
  const { top, workspace } = makeMonorepo();
  const turns = [read("app.js"), edit("app.js", "2 *", "3 *"), write("new file", "1\n"), "Done."];
  const { session } = await run(home, workspace, turns, ["--allow", "write"]);
  const patch = home.workspace({ p: (await home.qi(["diff", session])).stdout }).at("p");
  workspace.git("apply", "-R", patch);
  expect(top.git("status", "--short")).toBe("");
  top.git("apply", patch);
  expect([workspace.read("app.js"), workspace.read("new file")]).toEqual([expect.stringContaining("3 *"), "1\n"]);
});

sandboxed(
  "a delivery goes ahead beside the user's earlier work, and runs no program of a nested repository",
  async () => {
    const { top, workspace } = makeMonorepo();
    const flags = [...CHECKED, "--writable-dir", top.at("lib")];
    top.write("lib/index.js", "// the user's\n");
    const delivered = await run(home, workspace, [write("notes", "1"), "Done."], [...flags, "--branch", "first"]);
    expect(delivered.result.delivery?.branch, delivered.stderr).toBe("first");

    const marker = home.workspace().at("ran");
    const identity = "-c user.name=test -c user.email=test@example.invalid";
    const nested = `git init -q ../lib/x && git -C ../lib/x ${identity} commit -q --allow-empty -m x && git add ../lib/x`;
    const turns = [sh(`${nested} && git -C ../lib/x config core.fsmonitor 'touch ${marker}; false'`), write("b", "1")];
    const { result, outcomes } = await run(home, workspace, [...turns, "Done."], [...flags, "--branch", "second"]);
    expect([outcomes[0], result.reason, existsSync(marker)]).toEqual(["completed", "delivery", false]);
  },
);

for (const more of [[], ["--worktree"], ["--sandbox", "landlock"], ["--sandbox", "host"]]) {
  sandboxed(`a delivery's check does not see the user's uncommitted work in a sibling package ${more}`, async () => {
    const { top, workspace } = makeMonorepo();
    top.write("lib/index.js", "module.exports = 2;\n");
    top.write("lib/new.js", "module.exports = 2;\n");
    const deliver = (branch: string, code: string) => {
      top.git("checkout", "app");
      const turns = [sh(`echo 'module.exports = ${code};' > app.js`), "Done."];
      return run(home, workspace, turns, [...CHECKED, ...more, "--branch", branch]);
    };
    for (const name of ["index", "new"]) {
      const { result } = await deliver(name, `require("../lib/${name}.js")`);
      expect([result.checks[0].passed, result.reason, top.git("branch", "--list", name)]).toEqual([
        true,
        "delivery",
        "",
      ]);
    }
    const sound = await deliver("sound", '1 + require("../lib/dist/index.js")');
    expect(sound.result.delivery?.branch, sound.stderr).toBe("sound");
    expect([top.read("lib/index.js"), top.read("lib/new.js")]).toEqual(Array(2).fill("module.exports = 2;\n"));
  });
}

for (const sandbox of ["local", "landlock"]) {
  sandboxed(
    `a delivery's check in the ${sandbox} sandbox can use git, and finds no trace of a new package`,
    async () => {
      const { top, workspace } = makeMonorepo();
      const check = "git rev-parse HEAD && test ! -e ../new";
      const flags = ["--allow", "write", "--verify", check, "--sandbox", sandbox];
      const { session } = await run(home, workspace, [write("notes", "1"), "Done."], flags);
      top.write("new/src/index.js", "");
      const { code, stderr } = await home.qi(["deliver", session, "--branch", "fix"]);
      expect([code, top.git("show", "fix:app/notes")], stderr).toEqual([0, "1"]);
    },
  );
}

for (const sandbox of ["local", "landlock"]) {
  sandboxed(`what a baseline in the ${sandbox} sandbox builds does not reach a writable directory`, async () => {
    const { top, workspace } = makeMonorepo();
    const elsewhere = home.workspace();
    const places = [top.at("lib/dist"), ...(sandbox === "local" ? [elsewhere.path] : [])];
    const check = `${places.map((place) => `cp app.js ${relative(workspace.path, place)}/built && `).join("")}touch ${places[0]}/more && node --test`;
    const flags = [
      "--allow",
      "write",
      "--verify",
      check,
      "--sandbox",
      sandbox,
      ...places.flatMap((place) => ["--writable-dir", place]),
    ];
    const { result } = await run(home, workspace, [edit("app.js", "2 *", "3 *"), "Done."], flags);
    expect(result.checks[0]).toMatchObject({ baseline: "passed", broken: ["doubles"] });
    for (const place of places) expect(readFileSync(`${place}/built`, "utf8")).toContain("3 *");
  });
}
