import assert from "node:assert/strict";
import { parseLine } from "./csv.mjs";

assert.deepEqual(parseLine('a,"b,c"'), ["a", "b,c"]);
assert.deepEqual(parseLine('"say ""hi""", x'), ['say "hi"', " x"]);
assert.deepEqual(parseLine(',"",'), ["", "", ""]);
