import { expect, test } from "vitest";
import { parseDiffLines } from "../../../cli/view/diff.ts";

test.each([
  ["--- /dev/null\n+++ b/src/dev/null.ts\n", "src/dev/null.ts"],
  ["--- a/gone.ts\n+++ /dev/null\n", "gone.ts"],
])("the diff %j is headed by its file's name", (diff, name) => {
  expect(parseDiffLines(diff)[0].text).toBe(name);
});
