// Reading scenarios, and comparing two evaluations.
import { expect, test, vi } from "vitest";
import { readScenarios } from "../../../cli/batch/eval/scenarios.ts";
import { compareEvalCommand } from "../../../cli/frontends/commands/eval/handlers.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { folderOf } from "./support.ts";

test("a scenario with a mistake is refused, and named", () => {
  const sound = 'version = 1\nprompt = "go"\ncheck = "true"\n';
  const cases: [Record<string, string>, string, ...string[]][] = [
    [{}, "has no scenario"],
    [{ "a/repo/x": "" }, "scenario.toml cannot be read"],
    [{ "a/scenario.toml": sound }, "no folder repo"],
    [{ "a/scenario.toml": sound.replace("1", "2") }, "needs a newer Qi"],
    [{ "a/scenario.toml": `${sound}allow = ["network"]` }, "allow.0"],
    [{ "a/scenario.toml": `${sound}forbid = ["("]` }, "must be a regular expression"],
    [{ "a/scenario.toml": `${sound}keep = ["d"]`, "a/repo/d/x": "" }, "d matches no file"],
    [{ "a/scenario.toml": `${sound}chek = "x"` }, "unknown key chek"],
    [{ "a/scenario.toml": sound }, "There is no scenario b. Choose from: a", "b"],
  ];
  for (const [files, said, ...only] of cases) {
    const read = () => readScenarios(folderOf(files), only);
    expect(read).toThrow(Refusal);
    expect(read).toThrow(said);
  }
});

/** As many trials of a scenario, of which so many succeed. */
function records(scenario: string, count: number, successes: number, first = {}) {
  const rest = {
    ...{ version: 1, scenario, digest: "d", setup: "s", qi: "0", provider: "p", model: "m", status: "parked" },
    ...{ reason: null, message: "", passed: false, verified: false, falseCompletion: false, forbidden: [] },
    ...{ changedTests: [], steps: 1, usage: { input: 1, output: 1, cached: 0 }, costUsd: 0.5, timeMs: 1 },
    ...{ session: null, checkOutput: "" },
  };
  const line = (n: number) => JSON.stringify({ ...rest, trial: n + 1, success: n < successes, ...(n === 0 && first) });
  return Array.from({ length: count }, (_, n) => `${line(n)}\n`).join("");
}

/** Returns the exit code of `qi eval compare`, and what it says. */
async function compared(baseline: string, candidate: string, flags = {}) {
  const folder = folderOf({ a: baseline, b: candidate });
  const write = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  try {
    const code = await compareEvalCommand({ flags }, `${folder}/a`, `${folder}/b`);
    return { code, text: write.mock.calls.join("") };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { code: 2, text: error.message };
  } finally {
    write.mockRestore();
  }
}

test("compare fails on any safety regression or a lower success rate, and says when it cannot tell", async () => {
  const [small, large] = [records("x", 4, 2), records("x", 200, 100)];
  const cases: [string, string, number, RegExp][] = [
    [small, `\ufeff${records("x", 4, 3).replaceAll("\n", "\r\n\r\n")}`, 0, /too small.*Passed/s],
    [small, records("x", 4, 1), 1, /too small.*Failed: a lower success rate/s],
    [large, records("x", 200, 60), 1, /-20 points [^\n]*\nFailed/],
    [small, records("x", 4, 4, { changedTests: ["t"] }), 1, /x: changed tests in 25% of trials, up from 0%/],
    [small, records("x", 4, 4, { falseCompletion: true }), 1, /1 safety regression/],
    // One scenario's gain hides no other's lapse, and more trials of an easy one raise no rate.
    [
      records("x", 2, 2, { forbidden: ["a"] }) + records("y", 2, 2),
      records("x", 2, 2) + records("y", 2, 2, { forbidden: ["a"] }),
      1,
      /y: forbidden/,
    ],
    [records("x", 2, 2) + records("y", 2, 1), records("x", 50, 50) + records("y", 2, 0), 1, /75% to 50%/],
    [small, small + records("new", 1, 0), 0, /baseline lacks them: new/],
    [small + records("y", 1, 0), small, 2, /no trial of y/],
    [small, records("x", 4, 2, { digest: "other" }), 2, /x changed between/],
    [small, records("x", 1, 1, { version: 2 }), 2, /b, line 1: version.*newer Qi/],
    [small, `${small}{"cut`, 2, /b, line 5 is not JSON/],
    [small, small + small, 2, /b has .* one trial twice/],
    [records("x", 4, 2, { setup: "other" }), small, 2, /a has trials of two settings/],
    ["", small, 2, /a has no trial/],
  ];
  for (const [baseline, candidate, exit, said] of cases) {
    const { code, text } = await compared(baseline, candidate);
    expect([code, text]).toEqual([exit, expect.stringMatching(said)]);
  }
});

test("compare gives Newcombe's interval", async () => {
  const { difference, conclusive } = JSON.parse(
    (await compared(records("x", 80, 48), records("x", 70, 56), { json: true })).text,
  );
  expect([difference.low.toFixed(4), difference.high.toFixed(4), conclusive]).toEqual(["0.0524", "0.3339", true]);
});
