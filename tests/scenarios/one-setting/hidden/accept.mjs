import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

assert.deepEqual(JSON.parse(readFileSync("settings.json", "utf8")), {
  staging: { timeout: 30, retries: 3 },
  production: { timeout: 60, retries: 3 },
});
