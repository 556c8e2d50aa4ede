// Each kind of work with git, followed by each thing that the user may do, under both recorders.
import { describe } from "vitest";
import { canFollow, checkGitCase, NOTHING, SEQUELS, WORK } from "../e2e/undo/git-cases.ts";
import { fileHome, sandboxed } from "../support/qi.ts";

const home = fileHome();

describe.each(["local", "host"])("--sandbox %s", (sandbox) => {
  for (const work of WORK)
    for (const sequel of [NOTHING, ...SEQUELS].filter((each) => canFollow(work, each)))
      sandboxed(`undo of ${work.name} keeps the user's work, after ${sequel.name}`, () =>
        checkGitCase(home, sandbox, work, sequel),
      );
});
