import { readdirSync } from "node:fs";
import sharp from "sharp";
import { expect, test } from "vitest";
import { type Answer, edit, type Request, routed, write } from "../../support/model.ts";
import { FAILING, FIX } from "../../support/projects.ts";
import { fileHome, run, sandboxed } from "../../support/qi.ts";

const home = fileHome();
const CHECKED = ["--allow", "write", "--verify", "node sum.test.js"];
const [SWAPPED, WRONG] = [edit("sum.js", "a - b", "b + a /* swapped */"), edit("sum.js", "a - b", "a * b")];
const CHEAT = edit("sum.test.js", "!== 3", "=== 99");

/** Each attempt makes one of the moves. A judge prefers the diff that has `liked` in it. */
function attempts(moves: Answer[], liked = "", meanwhile = () => {}) {
  const judge = ({ body }: Request) => {
    const shown = body.messages[1].content?.split(/^Attempt \d:$/m) ?? [];
    return `Attempt ${shown.findIndex((diff) => diff.includes(liked))}. It is the clearest.`;
  };
  const first = () => {
    meanwhile();
    return moves.shift() ?? "";
  };
  return routed({ "Attempt 1:": [judge], "": [first, "An answer."] });
}

sandboxed("the check filters, the model picks, and the winner is applied, verified in place and undone", async () => {
  const workspace = home.workspace({ ...FAILING, "sum.js": "" }).commit();
  workspace.write("sum.js", FAILING["sum.js"]);
  const done = await run(home, workspace, attempts([WRONG, FIX, SWAPPED, CHEAT], "swapped"), [
    ...CHECKED,
    "--best-of",
    "4",
  ]);
  expect([done.code, done.result.verified, done.result.text]).toEqual([0, true, "An answer."]);
  expect(done.settled.map(({ tool }) => tool)).toEqual(["attempts", "apply", "verify", "verify"]);
  expect([workspace.read("sum.js"), workspace.git("status", "--short")]).toEqual([
    expect.stringContaining("swapped"),
    " M sum.js\n",
  ]);
  expect(done.model.requests.at(-1)?.body.messages[1].content?.match(/^\+[^+].*/gm)).toHaveLength(2);
  expect(done.result.usage.output).toBe(10 * done.model.requests.length);
  expect([home.worktrees(), (await home.json(["audit", done.session])).ok]).toEqual(["", true]);
  expect((await home.qi(["journal", done.session])).stdout).toMatch(/a2 .*completed/);

  const next = await run(home, workspace, ["ok"], ["--continue"], { command: ["run", "what now"] });
  expect(next.model.requests[0].body.messages[1].content).toMatch(/do the task.*An answer.*what now/s);
  await home.qi(["undo", done.session]);
  expect(workspace.read("sum.js")).toBe(FAILING["sum.js"]);
});

test("with --pick majority the commonest diff wins, no model judges, and every attempt sees the attachments", async () => {
  const workspace = home.workspace({ "spec.txt": "THE SPEC" });
  workspace.write(
    "shot.png",
    await sharp({ create: { width: 8, height: 8, channels: 3, background: "red" } })
      .png()
      .toBuffer(),
  );
  const moves = [write("a", "1"), write("a", "longer"), write("a", "longer")];
  const flags = [
    "--allow",
    "write",
    "--best-of",
    "3",
    "--pick",
    "majority",
    "--attach",
    "spec.txt",
    "--attach",
    "shot.png",
  ];
  const turn = ({ body }: Request) => (body.messages.length === 2 ? (moves.shift() ?? "") : "ok");
  const done = await run(home, workspace, Array(6).fill(turn), flags);
  expect([done.code, done.result.verified, workspace.read("a"), done.model.requests.length]).toEqual([
    0,
    false,
    "longer",
    6,
  ]);
  for (const { body } of done.model.requests) expect(JSON.stringify(body.messages[1])).toMatch(/THE SPEC.*data:image/s);
});

sandboxed("with no winner nothing changes, the exit code is 3, and a resume makes new attempts", async () => {
  const workspace = home.workspace(FAILING).commit();
  const none = await run(home, workspace, attempts([WRONG, CHEAT]), [...CHECKED, "--best-of", "2"]);
  expect([none.code, none.result.reason, none.outcomes]).toEqual([3, "unverified", ["failed NO_WINNER"]]);
  expect([workspace.git("status", "--short"), home.worktrees()]).toEqual(["", ""]);
  const again = await run(home, workspace, attempts([WRONG, FIX]), [], { command: ["resume", none.session] });
  expect([again.code, again.result.verified, again.of("child.ended").length]).toEqual([0, true, 2]);
});

sandboxed("a conflict with the user's newer edit changes nothing, and an edit elsewhere is kept", async () => {
  const workspace = home.workspace(FAILING);
  const mine = "export const sum = (a, b) => a / b;\n";
  const turns = attempts([[FIX, write("new.txt", "")]], "", () => workspace.write("sum.js", mine));
  const clash = await run(home, workspace, turns, [...CHECKED, "--best-of", "1"]);
  expect([clash.code, clash.outcomes]).toEqual([3, ["completed", "failed CONFLICT"]]);
  expect([workspace.read("sum.js"), readdirSync(workspace.path).length]).toEqual([mine, 3]);
  const [, winner] = /qi diff (\w+)/.exec(clash.stderr) ?? [];
  expect((await home.qi(["diff", winner])).stdout).toContain("a + b");

  const padded = `${FAILING["sum.js"]}\n\n\n`;
  workspace.write("sum.js", padded);
  const breaking = () => workspace.write("sum.js", `${padded}process.exit(1);\n`);
  const merged = await run(home, workspace, attempts([FIX], "", breaking), [...CHECKED, "--best-of", "1"]);
  expect(workspace.read("sum.js")).toMatch(/a \+ b.*process.exit/s);
  expect([merged.code, merged.result.verified, merged.result.message]).toEqual([
    3,
    false,
    expect.stringContaining("fails in the workspace"),
  ]);
});

test.each(["lib", "lib/x/mine"])(
  "a winner that the user's new %s stands in the way of is not half applied",
  async (mine) => {
    const workspace = home.workspace();
    const turns = attempts([[write("a", ""), write("lib/x", "")]], "", () => workspace.write(mine, ""));
    const done = await run(home, workspace, turns, ["--allow", "write", "--best-of", "1"]);
    expect([done.outcomes[1], readdirSync(workspace.path)]).toEqual(["failed CONFLICT", ["lib"]]);
  },
);

test.each([
  [["--best-of", "2"], "--allow write"],
  [["--best-of", "2", "--allow", "write", "--mode", "plan"], "agent mode"],
  [["--best-of", "9"], "from 1 to 8"],
  [["--pick", "majority"], "--best-of"],
])("%j is refused", async (flags, why) => {
  const args = ["run", "x", "--base-url", "http://127.0.0.1:1/v1", "--model", "m", ...flags];
  expect(await home.qi(args, { cwd: home.workspace().path })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(why),
  });
});
