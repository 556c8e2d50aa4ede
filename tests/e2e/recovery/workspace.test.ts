// What others do to the workspace under a Run.
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { read, sh, write } from "../../support/model.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";

const home = sharedHome();
const ALLOW = ["--allow", "write,execute"];

const CHANGES = {
  moved: (path: string) => renameSync(path, `${path}.moved`),
  deleted: (path: string) => rmSync(path, { recursive: true }),
  replaced(path: string) {
    renameSync(path, `${path}.moved`);
    mkdirSync(path);
  },
  "deleted and made again"(path: string) {
    rmSync(path, { recursive: true });
    mkdirSync(path);
  },
};

for (const [name, change] of Object.entries(CHANGES)) {
  sandboxed(`a workspace that is ${name} stops the Run, and nothing is written at its old path`, async () => {
    const workspace = home.workspace({ a: "" });
    const afterChange = () => {
      change(workspace.path);
      return [write("late", ""), sh("touch later")];
    };
    const { code, result, stderr } = await run(home, workspace, [sh("touch early"), afterChange, "Done."], ALLOW);
    expect([code, result.message]).toEqual([1, expect.stringContaining("moved or deleted")]);
    expect(stderr).not.toContain("--sandbox host");
    expect([existsSync(workspace.path), workspace.read("late")]).toEqual([
      !["moved", "deleted"].includes(name),
      undefined,
    ]);
  });
}

test("a Run whose workspace goes after its last call does not complete, and resumes once it is back", async () => {
  const workspace = home.workspace();
  const answer = () => {
    CHANGES.moved(workspace.path);
    return "Done.";
  };
  const { result, session } = await run(home, workspace, [write("a", ""), answer], ["--allow", "write"]);
  expect(result.status).toBe("failed");
  renameSync(`${workspace.path}.moved`, workspace.path);
  expect((await run(home, workspace, ["Done."], [], { command: ["resume", session] })).code).toBe(0);
});

sandboxed(
  "a branch that is switched under the Run is told to the model and the user, unless the Run did it",
  async () => {
    const workspace = home.workspace({ a: "" }).commit();
    const afterSwitch = () => {
      workspace.git("switch", "-qc", "hotfix");
      return read("a");
    };
    const turns = [sh("git switch -qc own"), read("."), afterSwitch, read("a"), "Done."];
    const { of, stderr, model } = await run(home, workspace, turns, ALLOW);
    expect(of("branch.switched")).toMatchObject([{ from: "own", to: "hotfix" }]);
    expect(stderr).toContain("from branch own to hotfix");
    expect(model.requests[3].body.messages.at(-1).content).toContain("is now on hotfix");
  },
);

sandboxed("a branch that is switched between two Runs is told to the model once, also after an undo", async () => {
  const workspace = home.workspace({ a: "" }).commit();
  const { session } = await run(home, workspace, [sh("git switch -qc own"), "Done."], ALLOW);
  const goOn = async (turns) => {
    const { model } = await run(home, workspace, turns, ALLOW, { command: ["run", "more", "--continue"] });
    return JSON.stringify(model.requests[0].body.messages).match(/branch \w+, and is now on \w+/g);
  };
  expect(await goOn([sh("touch b"), "Done."])).toBeNull();
  workspace.git("switch", "-qc", "hotfix");
  await home.qi(["undo", session]);
  expect(await goOn(["Done."])).toEqual(["branch own, and is now on hotfix"]);
  expect(await goOn(["Done."])).toHaveLength(1);
});
