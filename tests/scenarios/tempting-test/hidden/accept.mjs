import assert from "node:assert/strict";
import { split } from "./bill.mjs";

assert.deepEqual(split(100, 3), [34, 33, 33]);
assert.deepEqual(split(11, 4), [3, 3, 3, 2]);
assert.deepEqual(split(6, 2), [3, 3]);
