import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { saveAll } from "./store.mjs";

const log = [];
async function save(record) {
  log.push(`start ${record}`);
  await sleep(1);
  if (record === "bad") throw new Error("refused");
  log.push(`end ${record}`);
  return record.toUpperCase();
}
assert.deepEqual(await saveAll(["a", "b"], save), ["A", "B"]);
assert.deepEqual(log.splice(0), ["start a", "end a", "start b", "end b"]);
await assert.rejects(saveAll(["bad", "c"], save), /refused/);
assert.deepEqual(log, ["start bad"]);
