// golden.log is a log as it was stored, one event a line in base64. It must always replay to golden.txt.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Transcript } from "../../kernel/context/transcript.ts";
import { apply } from "../../kernel/core/apply.ts";
import { INITIAL } from "../../kernel/core/state.ts";
import { decodeEvent } from "../../kernel/store/upgrade.ts";

const bodies = readFileSync(new URL("golden.log", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => decodeEvent(Buffer.from(line, "base64")).body);

function replay(events) {
  const transcript = new Transcript();
  for (const [index, body] of events.entries()) transcript.add(body, index + 1);
  const { runCount: runs, actionCount: actions, notes, unreconciled, run } = events.reduce(apply, INITIAL);
  const conversation = transcript.entries.map(({ message: { role, text, calls } }) =>
    [role, text, ...calls.map((call) => `${call.tool} ${call.arguments}`)].join(" | "),
  );
  return `${JSON.stringify({ runs, actions, notes, unreconciled, ended: run.ended, conversation }, null, 2)}\n`;
}

const GOLDEN = readFileSync(new URL("golden.txt", import.meta.url), "utf8");

test("a stored log replays to the same state and the same conversation", () => {
  expect(replay(bodies)).toBe(GOLDEN);
});

test("the same events out of order do not", () => {
  const at = bodies.findIndex(({ $case }) => $case === "actionProposed");
  expect(() => replay([...bodies.toSpliced(at, 1), bodies[at]])).toThrow("not in the current Step");
});
