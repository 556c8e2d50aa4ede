import assert from "node:assert/strict";
import { test } from "node:test";
import { pages } from "./pages.mjs";

test("a short last page", () => assert.deepEqual(pages([1, 2, 3], 2), [[1, 2], [3]]));
