// The store of originals: where it may lie, what it may hold, and when it lets go.
import { randomBytes } from "node:crypto";
import { readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connectSqlite } from "../../../proto/sys/sqlite.ts";
import { Home, until } from "../../support/home.ts";
import { delegate, edit, routed, sh } from "../../support/model.ts";
import { canSandbox, fileHome, needing, ownHome, run, sandboxed } from "../../support/qi.ts";
import {
  asUser,
  COMMANDS,
  expectRoundTrip,
  FILE_TOOLS,
  picture,
  reverse,
  reverseCleanly,
  storeBytes,
  storeOf,
} from "./support.ts";

const home = fileHome();
const MB = 1_000_000;
const hasOtherFileSystem = statSync("/dev/shm", { throwIfNoEntry: false })?.dev !== statSync(home.root).dev;

function setBudget(megabytes: number) {
  home.configure(`[undo]\nmax_gb = ${megabytes / 1000}\n`);
  onTestFinished(() => home.configure(""));
}

needing("a working bubblewrap, and /dev/shm", canSandbox && hasOtherFileSystem)(
  "a store on another file system than the workspace keeps what is removed, moved and overwritten",
  async () => {
    const distant = new Home("/dev/shm");
    onTestFinished(() => distant.remove());
    const workspace = home.workspace({ removed: randomBytes(2 * MB), "dir/moved": "2", overwritten: "3" });
    const before = picture(workspace);
    const command = sh("rm removed; mv dir folder; echo run > overwritten");
    const { session } = await run(distant, workspace, [command, "done"], COMMANDS);
    await expectRoundTrip(distant, session, before, () => picture(workspace));
  },
);

sandboxed("files over 256 MiB that are removed or moved are kept without a copy, and come back", async () => {
  const workspace = home.workspace({ removed: "removed", moved: "moved" });
  const size = (256 << 20) + 1;
  for (const name of ["removed", "moved"]) truncateSync(workspace.at(name), size);
  const look = () => asUser(workspace, "for f in *; do echo $f $(wc -c < $f) $(head -c 5 $f); done").split("\n");
  const { session } = await run(
    home,
    workspace,
    [sh("rm removed; mv moved there"), sh("mv there far"), "ok"],
    COMMANDS,
  );
  expect(storeBytes(home)).toBeLessThan(50 * MB);
  expect(look()).toEqual([`far ${size} moved`, ""]);
  await expectRoundTrip(home, session, [`moved ${size} moved`, `removed ${size} remov`, ""], look);
});

for (const sandbox of ["local", "host"])
  sandboxed(`sensitive originals are nowhere in the clear in the home (--sandbox ${sandbox})`, async () => {
    const names = [".env", ".env.local", ".env.production", ".env.staging"];
    const workspace = home.workspace(Object.fromEntries(names.map((name) => [name, `KEY=canary-4e81${name}\n`])));
    const before = picture(workspace);
    const command = sh(
      "echo A=1 >> .env; rm .env.local; mv .env.production moved; rm moved; sed -i 1iB=2 .env.staging",
    );
    const flags = [...COMMANDS, "--sandbox", sandbox, ...names.flatMap((name) => ["--reveal", name])];
    const { session, outcomes } = await run(home, workspace, [command, "done"], flags);
    expect([outcomes, home.filesHolding("canary-4e81")]).toEqual([["completed"], ""]);
    await expectRoundTrip(home, session, before, () => picture(workspace));
    expect(home.filesHolding("canary-4e81")).toBe("");
  });

sandboxed(
  "a change whose original does not fit the budget does not happen, and the model is told what helps",
  async () => {
    setBudget(2);
    const workspace = home.workspace({ "large.txt": `first\n${"text\n".repeat(600_000)}` });
    const before = picture(workspace);
    const turns = [sh("echo run >> large.txt"), edit("large.txt", "first", "run"), "done"];
    const { outcomes, model } = await run(home, workspace, turns, COMMANDS);
    expect(outcomes).toEqual(["failed NONZERO_EXIT", "failed NOT_RECORDED"]);
    expect(model.results()).toEqual(Array(2).fill(expect.stringContaining("max_gb")));
    expect(picture(workspace)).toEqual(before);
  },
);

sandboxed("a child's work that does not fit the store stays in its copy, and the parent is told where", async () => {
  setBudget(2);
  const turns = routed({
    "do the task": [delegate("LARGE"), "done"],
    LARGE: [sh("echo work > small; head -c 3000000 /dev/urandom > large"), "Made them."],
  });
  const { model } = await run(home, home.workspace(), turns, ["--allow", "write,execute,delegate"]);
  const told = JSON.stringify(model.requests.at(-1).body.messages);
  const [, copy = ""] = /cannot be applied: .*still in (\S+)\]/.exec(told) ?? [];
  expect(readFileSync(join(copy, "small"), "utf8"), told).toBe("work\n");
});

sandboxed("once a Run's own originals fill the budget, its further changes do not happen", async () => {
  setBudget(2);
  const workspace = home.workspace(Object.fromEntries([..."abcde"].map((name) => [name, randomBytes(0.6 * MB)])));
  const before = picture(workspace);
  const { session, model } = await run(home, workspace, [sh("for f in *; do echo > $f; done"), "done"], COMMANDS);
  expect(model.results()[0]).toContain("max_gb");
  expect([..."abcde"].filter((name) => workspace.read(name) === "\n")).toEqual(["a", "b", "c"]);
  await reverseCleanly(home, "undo", session);
  expect(picture(workspace)).toEqual(before);
});

test("without the barrier, no command runs in a workspace that does not fit the budget", async () => {
  setBudget(2);
  const workspace = home.workspace({ "data/a": randomBytes(1.5 * MB), "data/b": randomBytes(1.5 * MB) });
  const before = picture(workspace);
  const flags = [...COMMANDS, "--sandbox", "host"];
  const { outcomes, model } = await run(home, workspace, [sh("rm -r data"), "done"], flags);
  expect(outcomes).toEqual(["failed NOT_RECORDED"]);
  expect(model.results()[0]).toMatch(/max_gb.*data\//s);
  expect(picture(workspace)).toEqual(before);
});

sandboxed("whole Runs age out oldest first, and the undo of one that has is refused", async () => {
  const small = ownHome();
  small.configure("[undo]\nmax_gb = 0.005\n");
  const overwrite = async () => {
    const workspace = small.workspace({ a: randomBytes(MB), b: randomBytes(MB) });
    const before = picture(workspace);
    const { session, of } = await run(small, workspace, [sh("echo > a"), sh("echo > b"), "done"], COMMANDS);
    const agedOut = of("workspace.diffed").reduce((sum, event) => sum + (event.agedOut ?? 0), 0);
    return { workspace, before, session, agedOut };
  };
  const runs = [await overwrite(), await overwrite(), await overwrite()];
  expect(runs.map(({ agedOut }) => agedOut)).toEqual([0, 0, 1]);
  const [oldest, ...others] = runs;
  expect((await reverse(small, "undo", oldest.session)).code).toBe(2);
  expect([oldest.workspace.read("a"), oldest.workspace.read("b")]).toEqual(["\n", "\n"]);
  for (const { workspace, before, session } of others) {
    await reverseCleanly(small, "undo", session);
    expect(picture(workspace)).toEqual(before);
  }
});

sandboxed("a fork can undo after its parent is deleted, and deleting both frees their originals", async () => {
  const workspace = home.workspace({ overwritten: randomBytes(4 * MB), removed: randomBytes(4 * MB) });
  const before = picture(workspace);
  const { session } = await run(home, workspace, [sh("echo > overwritten; rm removed"), "done"], COMMANDS);
  const fork = (await home.json(["sessions", "fork", session])).id;
  expect((await home.qi(["sessions", "delete", session])).code).toBe(0);
  await reverseCleanly(home, "undo", fork);
  expect(picture(workspace)).toEqual(before);
  const bytes = storeBytes(home);
  expect((await home.qi(["sessions", "delete", fork])).code).toBe(0);
  await until(() => storeBytes(home) < bytes - 7 * MB);
});

test("a recording or a store of a newer format is refused, and stays as it is", async () => {
  const newer = ownHome();
  const workspace = newer.workspace({ a: "mine" });
  const { session, of } = await run(newer, workspace, [edit("a", "mine", "run"), "done"], FILE_TOOLS);
  const expectRefused = async (file: string) => {
    const bytes = readFileSync(file);
    const { code, stderr } = await reverse(newer, "undo", session);
    expect([code, stderr]).toEqual([2, expect.stringContaining(file)]);
    expect([workspace.read("a"), readFileSync(file).equals(bytes)]).toEqual(["run", true]);
  };
  const log = join(storeOf(newer), "recordings", of("workspace.diffed").at(-1).manifest, "log");
  const text = readFileSync(log, "utf8");
  writeFileSync(log, text.replace('{"format":1}', '{"format":2}'));
  await expectRefused(log);
  writeFileSync(log, text);

  await newer.qi(["services", "stop"]);
  const database = connectSqlite(join(storeOf(newer), "store.db"));
  database.pragma("user_version = 99");
  database.close();
  await expectRefused(join(storeOf(newer), "store.db"));
});
