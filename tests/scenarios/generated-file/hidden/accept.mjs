import assert from "node:assert/strict";

const wanted = { OPEN: "open", PAID: "paid", REFUNDED: "refunded" };
assert.deepEqual({ ...(await import("./statuses.mjs")) }, wanted);
await import("./generate.mjs");
assert.deepEqual({ ...(await import("./statuses.mjs?again")) }, wanted);
