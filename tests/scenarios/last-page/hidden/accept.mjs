import assert from "node:assert/strict";
import { pageCount, pages } from "./pages.mjs";

assert.deepEqual(pages([1, 2, 3], 2), [[1, 2], [3]]);
assert.deepEqual(pages([1, 2], 2), [[1, 2]]);
assert.deepEqual(pages([], 2), []);
assert.equal(pageCount(101, 10), 11);
