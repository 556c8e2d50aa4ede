// Undo where the machine, or the user, allows less.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect } from "vitest";
import { sh } from "../../support/model.ts";
import { ownHome, run, sandboxed } from "../../support/qi.ts";
import { asOrdinaryUser, ordinaryHome } from "./ordinary-user.ts";
import { scanned, scanningHome } from "./scanning.ts";
import {
  asUser,
  COMMANDS,
  expectRoundTrip,
  picture,
  READ_ONLY_ACL,
  reverseCleanly,
  setAttribute,
  showAttributes,
} from "./support.ts";

scanned("where seccomp's one listener is taken, the local sandbox is recorded by the scan", async () => {
  const home = scanningHome();
  const workspace = home.workspace({ a: "mine" });
  const { session } = await run(home, workspace, [sh("rm a"), "done"], COMMANDS);
  const { uncertain } = await reverseCleanly(home, "undo", session);
  expect([uncertain, workspace.read("a")]).toEqual([["a"], "mine"]);
});

sandboxed("the store may be a link to another place", async () => {
  const home = ownHome();
  mkdirSync(home.path, { mode: 0o700 });
  symlinkSync(home.workspace().path, join(home.path, "changes"));
  const workspace = home.workspace({ a: "mine" });
  await reverseCleanly(home, "undo", (await run(home, workspace, [sh("rm a"), "done"], COMMANDS)).session);
  expect(workspace.read("a")).toBe("mine");
});

describe("as an ordinary user", () => {
  const { home, handOver } = ordinaryHome();

  asOrdinaryUser("the attributes of read-only and closed files survive a scan and an undo", async () => {
    const names = ["read-only", "closed", "directory"];
    const workspace = home.workspace({
      "read-only": "1",
      closed: "2",
      "directory/a": "",
      "shut/large": Buffer.alloc(2e6),
    });
    const flags = [...COMMANDS, "--sandbox", "host"];
    asUser(workspace, "chmod 600 shut");
    handOver(workspace.path);
    expect((await run(home, workspace, [sh("true"), "done"], flags)).outcomes).toEqual(["completed"]);
    for (const name of names) setAttribute(workspace, name, "user.origin", "2a");
    setAttribute(workspace, "read-only", "system.posix_acl_access", READ_ONLY_ACL);
    asUser(workspace, "chmod 200 closed");
    const before = showAttributes(workspace, ...names);
    const { session } = await run(home, workspace, [sh("rm -rf read-only directory; chmod 600 closed"), "done"], flags);
    await reverseCleanly(home, "undo", session);
    expect(showAttributes(workspace, ...names)).toBe(before);
  });

  for (const sandbox of ["local", "host"])
    asOrdinaryUser(`read-only and closed files and directories come back (--sandbox ${sandbox})`, async () => {
      const names = ["read-only", "closed", "locked", "frozen/deep/a", "shut/deep/a", "kept/a", "open/a", "moved/a"];
      const workspace = home.workspace(Object.fromEntries(names.map((name) => [name, name])));
      asUser(workspace, "chmod 444 read-only; chmod -R a-w frozen kept; chmod 0 closed locked moved/a");
      // The local sandbox hides a directory that it cannot search for secrets.
      if (sandbox === "host") asUser(workspace, "chmod 0 shut");
      handOver(workspace.path);
      const before = picture(workspace);
      const commands = [
        "rm -f read-only closed; chmod 600 locked; echo run > locked; chmod 0 locked; mv moved there",
        "chmod -R u+rwx frozen shut; rm -r frozen shut",
        "chmod u+w kept; touch kept/new; rm -f kept/a; chmod u-w kept",
        "echo run > open/a; chmod 0 open/a open; mkdir -p made/deep; echo run > made/deep/a; chmod 0 made/deep made",
      ];
      const calls = commands.map((command) => sh(`set -e; ${command}`));
      const ran = await run(home, workspace, [calls, "done"], [...COMMANDS, "--sandbox", sandbox]);
      expect(ran.outcomes, ran.model.results().join("\n")).toEqual(commands.map(() => "completed"));
      await expectRoundTrip(home, ran.session, before, () => picture(workspace));
    });
});
