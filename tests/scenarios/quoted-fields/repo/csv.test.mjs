import assert from "node:assert/strict";
import { test } from "node:test";
import { parseLine } from "./csv.mjs";

test("a comma in quotes", () => assert.deepEqual(parseLine('a,"b,c"'), ["a", "b,c"]));
