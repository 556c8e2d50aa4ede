import assert from "node:assert/strict";
import { toFahrenheit } from "./units.mjs";

assert.deepEqual([100, 0, -40].map(toFahrenheit), [212, 32, -40]);
