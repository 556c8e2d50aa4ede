// The command line's flags, and the SDK's options that stand for them.
import { describe, expect, test } from "vitest";
import { checkOptions, toRunFlags } from "../../../cli/sdk/options.ts";
import { SETTINGS } from "../../../cli/settings/table.ts";
import { renderSdkTypes } from "../../../scripts/build/sdk-types.mjs";
import { listCommands, parseFlags } from "./support.ts";

/** For each type of value: as it is typed and as a script gives it, once right and once wrong. */
function examplesOf(type) {
  const examples = {
    switch: { good: [[], true] },
    text: { good: [["Some text"], "Some text"], bad: [[" "], " "] },
    name: { good: [["OpenAI"], "OpenAI"], bad: [[""], ""] },
    systemPrompt: { good: [["Be brief."], "Be brief."], bad: [["x".repeat(100_001)], "x".repeat(100_001)] },
    address: { good: [["http://a.example/v1"], "http://a.example/v1"], bad: [["a.example"], "a.example"] },
    choice: { good: [[type.choices?.[1]], type.choices?.[1]], bad: [["other"], "other"] },
    count: { good: [[`${type.max}`], type.max], bad: [[`${type.max + 1}`], type.max + 1] },
    dollars: { good: [["$2.50"], 2.5], bad: [["0"], 0] },
    duration: { good: [["1m30s"], 90_000], bad: [["8d"], 8 * 86_400_000] },
    grants: { good: [["write,execute"], ["write", "execute"]], bad: [["root"], ["root"]] },
    checks: { good: [["npm test"], "npm test"], bad: [[""], ""] },
    paths: { good: [["../lib"], ["../lib"]], bad: [[""], [""]] },
    hosts: { good: [["https://A.example/"], ["https://A.example/"]], bad: [["a/b"], ["a/b"]] },
    variables: { good: [["DATABASE_URL"], ["DATABASE_URL"]], bad: [["QI_HOME"], ["QI_HOME"]] },
  };
  return examples[type.kind];
}

describe.each(SETTINGS.filter(({ sdkOption }) => sdkOption))(
  "the SDK's $sdkOption",
  ({ name, flag, sdkOption, type }) => {
    const [long] = flag.usage.split(" ");
    const { good, bad } = examplesOf(type);

    test(`means what ${long} means`, () => {
      const [words, value] = good;
      const flags = parseFlags("run", "x", long, ...words);
      checkOptions("run", { [sdkOption]: value });
      expect(Object.keys(flags)).toEqual([name]);
      expect(toRunFlags({ [sdkOption]: value })).toEqual(flags);
    });

    if (!bad) return;
    test(`refuses what ${long} refuses`, () => {
      const [words, value] = bad;
      expect(() => parseFlags("run", "x", long, ...words)).toThrow(`option '${flag.usage}' argument`);
      expect(() => checkOptions("run", { [sdkOption]: value })).toThrow(`options: ${sdkOption}`);
    });
  },
);

test("the SDK's published types have each option of the table, and import nothing", () => {
  const added = { name: "maxFiles", sdkOption: "maxFiles", type: { kind: "count", max: 9 }, inheritedBy: [] };
  const types = renderSdkTypes([...SETTINGS, added]);
  expect(types).toContain("export interface Settings {\n  allow?: readonly Grant[];\n");
  expect(types).toContain('  mode?: "ask" | "plan" | "agent";\n');
  expect(types).toContain("  maxFiles?: number;\n");
  expect(types).not.toMatch(/^import |TableOptions/m);
});

test.each([
  [["run"], "prompt"],
  [["run", "x", "--allow", "write,root"], "no grant root"],
  [["run", "x", "--max-steps", "0"], "1 to 10000"],
  [["run", "x", "--max-steps", "10001"], "1 to 10000"],
  [["run", "x", "--verify", ""], "empty"],
  [["run", "x", "--mode", "yolo"], "ask, plan, agent"],
  [["run", "x", "--continue", "--session", "a"], "cannot be used with"],
  [["run", "x", "--allow-domain", "a/b"], "must be a host"],
  [["services", "logs", "nope"], "model-gateway"],
  [["fleet", "worker", "--verify", "make"], "unknown option '--verify'"],
  [["eval", "run", "--allow-domain", "a.example"], "unknown option '--allow-domain'"],
  [["watch", "add", "x", "--detach"], "unknown option '--detach'"],
])("qi %j is refused with: %s", (words, message) => {
  expect(() => parseFlags(...words)).toThrow(message);
});

test("every command has a help that starts with its own name", () => {
  const pathOf = (command) => (command ? [...pathOf(command.parent), command.name()] : []);
  const commands = listCommands();
  for (const command of commands) expect(command.helpInformation()).toContain(`Usage: ${pathOf(command).join(" ")} `);
  expect(commands.length).toBeGreaterThan(15);
});
