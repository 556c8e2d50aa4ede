// After any Run and its undo, the workspace is what the user alone would have made.
// For more seeds: QI_UNDO_SEEDS=100-300 npx vitest run tests/e2e/undo/property.test.ts

import { existsSync, watch } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { withFailpoints } from "../../support/failpoints.ts";
import type { Home, Workspace } from "../../support/home.ts";
import { sh, type Turn } from "../../support/model.ts";
import { fileHome, ownHome, sandboxed, startRun } from "../../support/qi.ts";
import { asOrdinaryUser, ordinaryHome } from "./ordinary-user.ts";
import { FILES, LINKS, Programs } from "./programs.ts";
import { asUser, COMMANDS, meanwhile, pause, picture, reverseCleanly } from "./support.ts";

const home = fileHome();
const [first, last] = (process.env.QI_UNDO_SEEDS ?? "1-8").split("-").map(Number);
const SEEDS = Array.from({ length: last - first + 1 }, (_, index) => first + index);
const EFFECTS = 5;

/** Calls back as soon as the file exists, which is within a few operations of the command that made it. */
function onceMade(workspace: Workspace, name: string, act: () => void) {
  const watcher = watch(workspace.path, () => {
    if (!existsSync(workspace.at(name))) return;
    watcher.close();
    act();
  });
  onTestFinished(() => watcher.close());
}

async function checkSeed(home: Home, sandbox: "local" | "host", seed: number, handOver?: (path: string) => unknown) {
  const workspace = home.workspace(FILES);
  const twin = home.workspace(FILES);
  const programs = new Programs(seed, workspace, twin);
  const isInGit = programs.below(2) === 0;
  for (const each of [workspace, twin]) asUser(isInGit ? each.commit() : each, LINKS);
  handOver?.(workspace.path);
  const userEdits = () => {
    if (programs.below(2)) programs.editOwnFile();
    if (programs.below(3)) programs.editSharedFile();
  };

  const plainCommand = () => sh(programs.commands(5 + programs.below(25)));
  const commandAroundUser = (name: string) => {
    const waiting = pause(workspace, name);
    onceMade(workspace, `${name}.reached`, () => {
      programs.editOwnFile();
      twin.write(`${name}.released`, "");
      waiting.release();
    });
    return sh([programs.commands(8), waiting.command, programs.commands(8)].join("\n"));
  };
  const commandThatLosesItsExecutor = async () => {
    const { executor } = await home.pids();
    programs.transcript.push("# the executor is killed during this command");
    onceMade(workspace, "fatal", () => process.kill(executor, "SIGKILL"));
    return sh([programs.commands(programs.below(15)), "touch fatal", programs.commands(30), "sleep 600"].join("\n"));
  };
  const effect = (index: number) => {
    programs.transcript.push("# an effect");
    if (index === EFFECTS - 1 && seed % 4 === 0) return commandThatLosesItsExecutor();
    const kind = index === 0 ? "plain" : ["plain", "tools", "around"][programs.below(3)];
    if (kind === "tools") return programs.fileToolCalls();
    // A scan cannot tell the user's writes from those of the command that is running.
    return kind === "around" && sandbox === "local" ? commandAroundUser(`pause${index}`) : plainCommand();
  };
  const turns = Array.from(
    { length: EFFECTS },
    (_, index): Turn =>
      () => {
        userEdits();
        return effect(index);
      },
  );

  const flags = [...COMMANDS, "--sandbox", sandbox];
  const live = await startRun(home, workspace, [...turns, meanwhile(userEdits, "done")], flags);
  const { session } = await live.finished();
  userEdits();
  const after = picture(workspace);
  try {
    await reverseCleanly(home, "undo", session);
    expect(picture(workspace), "after the undo").toEqual(picture(twin));
    await reverseCleanly(home, "redo", session);
    expect(picture(workspace), "after the redo").toEqual(after);
    await reverseCleanly(home, "undo", session);
    expect(picture(workspace), "after the second undo").toEqual(picture(twin));
  } catch (error) {
    Object(error).message += `\n${programs.transcript.join("\n")}`;
    throw error;
  }
}

for (const seed of SEEDS)
  sandboxed(`behind the barrier, undo leaves what the user alone would have made (seed ${seed})`, () =>
    checkSeed(home, "local", seed),
  );

test.each(SEEDS.slice(0, SEEDS.length / 2))(
  "with the scan, undo leaves what the user alone would have made (seed %i)",
  (seed) => checkSeed(home, "host", seed),
);

describe("as an ordinary user", () => {
  const { home, handOver } = ordinaryHome();
  for (const seed of SEEDS.slice(0, SEEDS.length / 2)) {
    const sandbox = seed % 3 ? "local" : "host";
    asOrdinaryUser(`undo leaves what the user alone would have made (seed ${seed}, --sandbox ${sandbox})`, () =>
      checkSeed(home, sandbox, seed, handOver),
    );
  }
});

sandboxed("the property fails when the filter leaves out a system call", async () => {
  const blind = await withFailpoints(ownHome(), {
    "system calls that the barrier stops": ({ unlinkat: _, ...others }) => others,
  });
  const checkAll = async () => {
    for (const seed of SEEDS) await checkSeed(blind, "local", seed);
  };
  await expect(checkAll()).rejects.toThrow(/after the undo|qi undo/);
});
