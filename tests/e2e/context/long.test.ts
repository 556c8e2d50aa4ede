import { expect, test } from "vitest";
import { run, sharedHome } from "../../support/qi.ts";
import { FACT, FIRST_INSTRUCTION, longRun } from "../../support/window.ts";

const home = sharedHome();

test("2,000 Steps in a 32,000-token window keep the first instruction, an early fact and the cache", async () => {
  home.configure("context_window_tokens = 32000\n");
  const { files, turns, seen, text } = longRun(2000);
  const { code, result, of } = await run(home, home.workspace(files), turns, ["--max-steps", "3000"], {
    command: ["run", FIRST_INSTRUCTION],
  });
  expect([code, result.steps, seen.overflows]).toEqual([0, 2000, 0]);
  expect(text()).toContain(`status="open">\n${FIRST_INSTRUCTION}\n`);
  expect(seen.last.messages.findLast(({ role }) => role === "tool")?.content).toMatch(
    new RegExp(`^\\[e\\d+: result of read .*src/p3\\.js[^]*${FACT}`),
  );
  expect(JSON.stringify(seen.last.messages.slice(0, -2))).not.toContain(FACT);
  expect(seen.unchanged / seen.bytes).toBeGreaterThan(0.9);
  // No summary is written from another, and the first is still there as it was.
  expect(seen.summaries.length).toBeGreaterThan(3);
  expect(JSON.stringify(seen.summaries)).not.toContain("choice-");
  expect(text()).toContain("Decisions: choice-1.");
  expect(of("step.reminded").map(({ topic }) => topic)).toContain("context");
  const compactions = of("context.compacted");
  expect(compactions.filter(({ stubs, summary }) => stubs.length > 0 && !summary).length).toBeGreaterThan(0);
  expect(result.usage.output).toBe(10 * (2000 + seen.summaries.length));
}, 300_000);
