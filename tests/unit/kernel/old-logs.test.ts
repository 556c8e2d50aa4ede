// A log of format 1 told a Run's kind by which fields were set.
import { expect, test } from "vitest";
import { decodeEvent } from "../../../kernel/store/upgrade.ts";
import { Event } from "../../../proto/gen/qi/v1/events.ts";
import { Format1Event } from "../../../proto/gen/qi/v1/log_format_1.ts";

/** Encodes a Run's start from the fields that both formats have, and those of format 1 alone. */
function decodeStart(common: object, old: object) {
  const payload = (bytes: Uint8Array) => bytes.subarray(3);
  const fields = Buffer.concat([
    payload(Event.encode(Event.create({ body: { $case: "runStarted", value: { run: "r1", ...common } } })).finish()),
    payload(Format1Event.encode(Format1Event.create({ runStarted: old })).finish()),
  ]);
  // Field 20 of an event is `run_started`. Its tag takes two bytes, and a length under 128 takes one.
  return decodeEvent(Buffer.concat([Buffer.from([0xa2, 0x01, fields.length]), fields])).body.value;
}

test.each([
  ["prompted", {}, {}],
  ["goal", { goal: { staleRuns: 2 } }, { staleRuns: 2 }],
  ["workflow", { workflow: { node: "fix", checking: true }, script: {} }, { node: "fix", checking: true }],
  ["bestOf", { script: { calls: [{ tool: "attempts" }] } }, { call: { tool: "attempts" } }],
  ["command", { userOperation: { preface: "The user ran", call: { tool: "shell" } } }, { command: "ls" }],
  ["undo", { userOperation: { reverses: "r1", redo: true } }, { reverses: "r1", redo: true }],
  ["compact", { userOperation: { compact: {} } }, {}],
])("a start of the kind %s is read as that", ($case, old, value) => {
  expect(decodeStart({ prompt: "!ls" }, old)).toMatchObject({ run: "r1", kind: { $case, value } });
});

test("a continuation that had spent nothing is not taken for one whose cost is unknown", () => {
  expect(decodeStart({ continuation: { count: 1 } }, { goal: {} }).continuation.spentUsd).toBe(0);
});
