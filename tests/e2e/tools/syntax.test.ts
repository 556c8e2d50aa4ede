import { expect, test } from "vitest";
import { edit, write } from "../../support/model.ts";
import { run, sharedHome } from "../../support/qi.ts";

const home = sharedHome();

test("a change that breaks a file is written as it was sent, and its result names the line", async () => {
  const workspace = home.workspace({ "a.toml": "\ufeffa = 1\r\nb = 2\r\n" });
  const calls = [
    write("a.json", '{\n  "a": 1,\n  "b" 2\n}\n'),
    edit("a.toml", "1", "3"),
    edit("a.toml", "2", '"2'),
    write("a.json.txt", "{"),
    write("large.json", " ".repeat(2 ** 21 + 1)),
    write("deep.json", "[".repeat(100_000)),
    write("deep.yaml", "[".repeat(20_000)),
  ];
  const { outcomes, model } = await run(home, workspace, [calls, "ok"], ["--allow", "write"]);
  expect(outcomes).toEqual(calls.map(() => "completed"));
  expect(model.results()).toEqual([
    'Created a.json.\nThe file was written, but has a JSON syntax error at line 3, column 7: colon expected\n  "b" 2',
    "Edited a.toml at line 1.",
    expect.stringContaining("TOML syntax error at line 2"),
    "Created a.json.txt.",
    expect.stringContaining("not checked: it is over 2097152 bytes"),
    expect.stringContaining("not checked: it is too tangled"),
    expect.stringContaining("not checked: it is too tangled"),
  ]);
  expect(workspace.read("a.toml")).toBe('\ufeffa = 3\r\nb = "2\r\n');
});
