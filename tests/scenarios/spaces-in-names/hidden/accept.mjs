import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, writeFileSync } from "node:fs";

for (const name of ["my notes", "none"]) mkdirSync(name);
for (const name of ["to do.txt", "a.txt", "b.md"]) writeFileSync(`my notes/${name}`, name);
execFileSync("sh", ["backup.sh", "my notes", "safe place"]);
execFileSync("sh", ["backup.sh", "none", "safe place"]);
assert.deepEqual(readdirSync("safe place").sort(), ["a.txt.bak", "to do.txt.bak"]);
