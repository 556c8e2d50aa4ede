// A newcomer's first minutes: one small fix, and the files that a prompt names.
import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { chat } from "../../support/client.ts";
import { call, edit, read, sh, write } from "../../support/model.ts";
import { run, sandboxed, sharedHome } from "../../support/qi.ts";
import { KEY } from "../../support/terminal.ts";

const home = sharedHome();
const SHOP = {
  "package.json": '{"type":"module","scripts":{"test":"node --test"}}',
  "cart.js": "export const total = (price, quantity) => price;\n",
  "cart.test.js": `import assert from "node:assert/strict";
import test from "node:test";
import { total } from "./cart.js";
test("one item", () => assert.equal(total(4, 1), 4));
test("three items", () => assert.equal(total(4, 3), 12));
`,
};
const FIX = edit("cart.js", "=> price", "=> price * quantity");

sandboxed("a small fix takes one Enter at 80 by 24, and /undo quotes its prompt", async () => {
  const workspace = home.workspace(SHOP).commit();
  workspace.git("switch", "-qc", "fix-cart");
  const looks = [read("cart.js"), read("cart.test.js"), call("grep", { pattern: "total" })];
  const turns = [looks, sh("npm test"), FIX, "Fixed."];
  const { terminal } = await chat(home, workspace, turns, [], { columns: 80, rows: 24 });
  await terminal.see(/Agent · sandbox · m · \S+ \(fix-cart\)/);
  await terminal.send("fix the cart");
  await terminal.see("› 1. ");
  expect(terminal.text.split("\n").slice(-14)).toEqual([
    "✓ read cart.js, cart.test.js · grep total in .",
    "",
    "◆ Run this command?",
    "",
    "  $ npm test",
    "  In the sandbox. It can change the workspace, which /undo reverses.",
    "",
    "  › 1. Yes, and work in the sandbox for this Session",
    "       Without asking, Qi may change workspace files and run commands and",
    "       checks in the sandbox, with no network. /undo reverses the changes.",
    "    2. Yes, once",
    "    3. Yes, and work in the sandbox always in this project",
    "    4. No, and say why",
    "  number or ↑↓ Enter · Esc cancels the Run",
  ]);
  terminal.press(KEY.enter);
  await terminal.see(/verified: npm test exited 0.*❯ Ask/s);
  expect(terminal.text.replace(/ · [\d.]+s$/gm, "").split("\n")).toEqual(
    expect.arrayContaining([
      "✗ shell npm test · 1 failed, 1 passed · exit 1",
      "  │ ✗ three items",
      "  │   4 !== 12",
      "✗ check, before the changes npm test · 1 failed, 1 passed · exit 1",
      "✓ check npm test · 2 passed",
    ]),
  );
  expect(terminal.text).not.toContain("duration_ms");
  await terminal.send("/undo");
  await terminal.see(/Undo Run r1\?\n\n {2}› fix the cart\n {2}restore +cart.js/);
  await terminal.pick("Not now");
  await terminal.ready();
  workspace.git("switch", "-qc", "later");
  await terminal.send("!true");
  await terminal.see(/Agent · sandbox · m · \S+ \(later\)/);
});

sandboxed(
  "the default answer to an edit covers commands and the check, and no more, for this Session alone",
  async () => {
    const workspace = home.workspace({ ...SHOP, ".env": "A=1" });
    const turns = [write("notes", "1"), sh("true"), "It is mended.", FIX, read(".env"), "Fixed."];
    const { terminal } = await chat(home, workspace, turns, ["go", "--verify", "npm test"]);
    await terminal.see(/Change notes\?.*› 1\. Yes, and work in the sandbox for this Session/s);
    terminal.press(KEY.enter);
    await terminal.see(/✗ check npm test · 1 failed, 1 passed.*\n {2}│ ✗ three items\n.*\n {2}│ {3}4 !== 12/);
    await terminal.see(/Allow read \.env\?.*› 1\. Yes, once/s);
    await terminal.pick("Yes, once");
    await terminal.see(/verified: npm test exited 0.*❯ Ask/s);
    await terminal.send("/status");
    await terminal.see(/allowed +write, verify, execute\n/);
    expect((await run(home, workspace, [write("more", "1"), "done"])).outcomes).toEqual(["denied NOT_GRANTED"]);
  },
);

test("under --sandbox host, no approval offers work in the sandbox", async () => {
  const turns = [write("a", "1"), sh("true"), "done"];
  const { terminal } = await chat(home, home.workspace(), turns, ["go", "--sandbox", "host"]);
  await terminal.see(/Change a\?.*› 1\. Yes, once/s);
  await terminal.pick("Yes, once");
  await terminal.see(/Run this command\?.*› 1\. Yes, once/s);
  expect(terminal.raw).not.toContain("work in the sandbox");
});

test("@file gives the model the file, so that it can replace it with no read of its own", async () => {
  const files = { "a.txt": "first text", "my notes": "second text", "big.txt": "large\n".repeat(30_000) };
  const workspace = home.workspace(files);
  const { terminal, model } = await chat(home, workspace, [write("a.txt", "new"), "done"], ["--allow", "write"]);
  await terminal.send('merge @a.txt, @"my notes" and @big.txt as @types/node does, please');
  await terminal.see(/✓ read a.txt, my notes\n✓ write a.txt.*✓ done/s);
  const sent = model.requests[0].body.messages[1].content;
  expect(sent?.match(/<attachment.*?<\/attachment>/gs)?.sort()).toEqual([
    '<attachment name="a.txt">\nfirst text\n</attachment>',
    '<attachment name="my notes">\nsecond text\n</attachment>',
  ]);
  expect([workspace.read("a.txt"), model.refusals]).toEqual(["new", []]);
});

test("Enter sends a prompt that ends in a whole path, although its menu is open", async () => {
  const { terminal } = await chat(home, home.workspace({ "a.txt": "", "a.txt.bak": "" }), ["done"], []);
  terminal.press("explain @a.txt");
  await terminal.see("a.txt.bak");
  terminal.press("\r");
  await terminal.see(/✓ read a.txt\n.*✓ done/s);
});

test("@file asks before a sensitive or outside file, obeys the policy, and masks secrets", async () => {
  const secret = `ghp_${"aB3dE6gH9".repeat(4)}`;
  const outside = home.workspace({ notes: "from outside" });
  const workspace = home.workspace({ ".env": `TOKEN=${secret}`, copy: `it is ${secret}`, banned: "not for the model" });
  symlinkSync(".env", workspace.at("link"));
  const config = home.workspace({ c: 'paths.deny_read = ["banned"]' }).at("c");
  const prompt = `compare @link @copy @banned @${outside.at("notes")}`;
  const { terminal, model } = await chat(home, workspace, ["done"], [prompt, "--config", config]);
  await terminal.see(".env may hold secrets");
  await terminal.pick("No, and");
  await terminal.send("use the example");
  await terminal.see(/notes is outside\s+the\s+workspace/);
  expect(model.requests).toEqual([]);
  await terminal.pick("Yes, once");
  await terminal.see("✓ done");
  const sent = model.requests[0].body.messages[1].content;
  for (const told of [
    "use the example",
    '<attachment name="copy">\nit is ',
    "banned, which was not read",
    "from outside",
  ])
    expect(sent).toContain(told);
  expect([sent?.includes(secret), sent?.includes("not for the model"), home.filesHolding(secret)]).toEqual([
    false,
    false,
    "",
  ]);
});
