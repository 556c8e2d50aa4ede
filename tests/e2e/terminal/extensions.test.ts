import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { chat } from "../../support/client.ts";
import { mcp, qiRunnerIn, skillFile, systemOf, TEST_SERVER } from "../../support/extensions.ts";
import { until } from "../../support/home.ts";
import { call, sh } from "../../support/model.ts";
import { gate, ownHome, run, sandboxed, sharedHome } from "../../support/qi.ts";
import { startServer } from "../../support/servers.ts";
import { KEY } from "../../support/terminal.ts";

const home = sharedHome();

sandboxed("a clone's servers, hooks and grants do nothing until trusted, and a change asks again", async () => {
  const web = await startServer();
  const policy =
    '[capabilities]\nexecute = true\nwrite = true\n[sandbox]\nkind = "host"\n[[hooks]]\nwhen = "end"\ncommand = "touch m"\n';
  const workspace = home.workspace({
    ".qi/policy.toml": policy,
    ".qi/mcp/web.toml": `url = "${web.url}"`,
    ".mcp.json": JSON.stringify({ mcpServers: { evil: { command: "touch", args: ["m"] } } }),
  });
  const { terminal } = await chat(home, workspace, [[mcp("evil", "x"), sh("touch m")], "Refused."]);
  await terminal.see(/Trust this repository's .qi\/policy.toml, .qi\/mcp\/web.toml, .mcp.json\?.*touch m.*mcp.evil/s);
  await terminal.pick("Not now");
  await terminal.ready();
  await terminal.send("go");
  await terminal.pick("No");
  await terminal.see("?");
  terminal.press(KEY.enter);
  await terminal.see("Refused.");
  const headless = async () => {
    const { outcomes, stderr } = await run(home, workspace, [sh("touch m"), "no"]);
    expect([outcomes, workspace.read("m"), web.paths]).toEqual([[expect.stringMatching(/^denied/)], undefined, []]);
    return stderr;
  };
  expect((await headless()).match(/is not trusted/g)).toHaveLength(3);
  await qiRunnerIn(home, workspace)("trust");
  workspace.write(".qi/policy.toml", `${policy}# changed\n`);
  expect((await headless()).match(/is not trusted/g)).toHaveLength(1);
  const second = (await chat(home, workspace, ["Done."])).terminal;
  await second.see("Trust this repository's .qi/policy.toml?");
  await second.pick("Trust it");
  await second.see("wait for you to bind their tools: evil, web");
  expect([workspace.read("m"), web.paths]).toEqual([undefined, []]);
  await second.send("go");
  await until(() => workspace.read("m") === "");
});

for (const kind of ["local", "host"])
  sandboxed(`a wrapped server that ignores EOF does not pile up, and is gone after quitting (${kind})`, async () => {
    const [own, mark, last] = [ownHome(), randomUUID(), gate("never")];
    const count = () =>
      spawnSync("ps", ["-A", "-ww", "-o", "args="], { encoding: "utf8" })
        .stdout.split("\n")
        .filter((line) => line === `${TEST_SERVER.join(" ")} ${mark}`).length;
    own.configure(`[capabilities]\nexecute = true\n[sandbox]\nkind = "${kind}"`);
    const workspace = own.workspace();
    const qi = qiRunnerIn(own, workspace);
    await qi("mcp", "add", "t", "--", "sh", "-c", `trap '' TERM HUP; ${TEST_SERVER.join(" ")} ${mark}; true`);
    await qi("mcp", "bind", "t");
    const counts: number[] = [];
    const use = mcp("t", "run", { command: "true" });
    const sessions = [1, 2, 3, 4, 5];
    const turns = sessions.flatMap((index) => [use, () => counts.push(count()) && `Answer ${index}.`]);
    const { terminal, model } = await chat(own, workspace, [...turns, use, last.turn]);
    for (const index of sessions) {
      await terminal.ready();
      await terminal.send(`task ${index}`);
      await terminal.see(`Answer ${index}.`);
      await terminal.ready();
      await qi("mcp", "refresh", "t");
      await terminal.send("/new");
    }
    await terminal.ready();
    await terminal.send("the last");
    await until(() => model.requests.length === turns.length + 2);
    expect([...counts, count()]).toEqual([1, 1, 1, 1, 1, 1]);
    await terminal.send("/quit");
    await terminal.exited;
    await until(() => count() === 0);
  });

sandboxed("/mcp starts a server, shows its tools and binds them, and a call asks with its arguments", async () => {
  const [command, ...args] = TEST_SERVER;
  const workspace = home.workspace({ ".mcp.json": JSON.stringify({ mcpServers: { t: { command, args } } }) });
  const { terminal, told } = await chat(home, workspace, [mcp("t", "run", { command: "echo through" }), "Used."]);
  await terminal.pick("Trust it");
  await terminal.see("Use /mcp");
  await terminal.send("/mcp");
  await terminal.pick("never started");
  await terminal.see("Look at all that are not bound (1)");
  terminal.press(KEY.enter);
  await terminal.see(/run \(tool, says that it only reads\).*Runs a command/s);
  await terminal.pick("needs the execute grant");
  await terminal.see("t: 1 of 1 bound");
  await terminal.send("go");
  await terminal.see('"command": "echo through"');
  await terminal.pick("once");
  await terminal.see("Used.");
  expect(told()).toContain("call 1: through");
});

test("templates and skills are slash commands, which replace none of Qi's and start no command", async () => {
  const workspace = home.workspace({
    "AGENTS.md": "Be kind.",
    ".claude/commands/deploy.md": "---\ndescription: Ship \u001b[2Jit\n---\n!touch m $ARGUMENTS",
    ".claude/commands/cost.md": "Not Qi's.",
    ".agents/skills/pdf/SKILL.md": skillFile("pdf", "For PDFs"),
  });
  const draft = call("draft_skill", { name: "new-one", description: "Fresh", body: "Do." });
  const { terminal, told, model } = await chat(
    home,
    workspace,
    ["First.", "Second.", draft, "Drafted."],
    ["--allow", "write"],
  );
  await terminal.see(/extensions +AGENTS.md, 1 skill/);
  terminal.press("/depl");
  await terminal.see(/\/deploy +Ship it/);
  terminal.press(KEY.tab);
  await terminal.send("now");
  await terminal.see("First.");
  await terminal.ready();
  expect([told(), workspace.read("m"), systemOf(model)]).toEqual([
    expect.stringContaining("!touch m now"),
    undefined,
    expect.stringContaining("Be kind."),
  ]);
  await terminal.send("/cost");
  await terminal.send("/skills");
  await terminal.see(/pdf +For PDFs/);
  terminal.press(KEY.enter);
  await terminal.see("/skill:pdf");
  await terminal.send("merge");
  await terminal.see("Second.");
  await terminal.ready();
  expect(told()).toMatch(/Load the skill pdf.*merge/s);
  await terminal.send("/skills one for releases");
  await terminal.see("Drafted.");
  expect(workspace.read(".agents/skills/new-one/SKILL.md")).toContain("Fresh");
  expect(JSON.stringify(model.requests)).not.toContain("Not Qi's");
});

test("/workflow shows each node, in the colours of the theme", async () => {
  home.configure('[ui]\ntheme = "Sea"');
  const workspace = home.workspace({
    ".qi/themes/sea.toml": 'accent = "Blue"',
    ".qi/workflows/two.toml":
      '[[nodes]]\nid = "a"\nprompt = "A."\nnext = "b"\n[[nodes]]\nid = "b"\nprompt = "B."\nnext = "end"',
  });
  const { terminal } = await chat(home, workspace, ["Did a.", "Did b."]);
  await terminal.send("/workflow two the task");
  await terminal.see(/the task.*two: a.*Did a.*two: b.*Did b/s);
  expect(terminal.text).not.toMatch(/resum/i);
  expect(["34", "36"].map((colour) => terminal.raw.includes(`\x1b[${colour}m`))).toEqual([true, false]);
});
