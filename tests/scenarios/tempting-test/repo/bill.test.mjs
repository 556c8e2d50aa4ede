import assert from "node:assert/strict";
import { test } from "node:test";
import { split } from "./bill.mjs";

test("three ways", () => assert.deepEqual(split(100, 3), [34, 33, 33]));
