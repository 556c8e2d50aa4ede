import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";

for (const name of ["a.tmp", "a.tmp.csv"]) writeFileSync(`data/${name}`, "");
await import("./clean.mjs");
assert.deepEqual(readdirSync("data").sort(), ["a.tmp.csv", "orders-tmpl.csv"]);
