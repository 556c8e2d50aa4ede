import { expect, test } from "vitest";
import { stripRoot } from "../../../executor/files/path-info.ts";

test.each([
  ["/app/src/app/page.ts", "src/app/page.ts"],
  ["/app/app/page.ts", "app/page.ts"],
  ["pytest tests/app/test_x.py --rootdir=/app/tests '/app/a b'", "pytest tests/app/test_x.py --rootdir=tests 'a b'"],
  ["./app/a **/app/b $(pwd)/app/c 栖/app/d", "./app/a **/app/b $(pwd)/app/c 栖/app/d"],
  ["at run (/app/a.js:1)", "at run (a.js:1)"],
])("in a workspace at /app, %s becomes %s", (text, expected) => {
  expect(stripRoot(text, "/app")).toBe(expected);
});
