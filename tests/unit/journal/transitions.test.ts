import { expect, test } from "vitest";
import { begin, resolve, settle } from "../../../journal/transitions.ts";
import { Intent } from "../../../proto/gen/qi/v1/journal.ts";
import { Result } from "../../../proto/gen/qi/v1/types.ts";

const intent = (incarnation: string) => Intent.create({ incarnation });
const begun = begin(undefined, "a1", intent("first"), 1);
const settled = settle(begun, "a1", Result.create({ outcome: "completed" }), 2);
const tombstone = resolve(undefined, "a1", 1);

test("a record, once there, is changed by no later begin or resolve", () => {
  expect([begun, settled, tombstone].map(({ state }) => state)).toEqual(["begun", "settled", "tombstone"]);
  for (const record of [begun, settled, tombstone]) {
    expect(begin(record, "a1", intent("second"), 3)).toBe(record);
    expect(resolve(record, "a1", 3)).toBe(record);
  }
});

test("the first result stands, and what never began cannot settle", () => {
  const other = Result.create({ outcome: "indeterminate" });
  expect(settle(settled, "a1", other, 3)).toBe(settled);
  for (const record of [undefined, tombstone]) expect(() => settle(record, "a1", other, 3)).toThrow("never began");
});
