import assert from "node:assert/strict";
import { capitalize, slug } from "./text.mjs";

assert.equal(slug("Café au lait!"), "cafe-au-lait");
assert.equal(slug("  --Top 10:   Über-tips--  "), "top-10-uber-tips");
assert.equal(slug("?!"), "");
assert.equal(capitalize("qi"), "Qi");
