import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { openDatabase } from "../../proto/runtime/sqlite.ts";
import { ownHome, run } from "../support/qi.ts";

test("every database is in WAL mode, fully synced and versioned", () => {
  const path = join(ownHome().root, "x.db");
  openDatabase(path, ["CREATE TABLE a (x)"]).close();
  const database = openDatabase(path, ["CREATE TABLE a (x)", "CREATE TABLE b (x)"]);
  expect(
    ["journal_mode", "synchronous", "user_version"].map((name) => database.pragma(name, { simple: true })),
  ).toEqual(["wal", 2, 2]);
  database.close();
});

test("the log is append-only, and one from a newer Qi is refused untouched while others work", async () => {
  const home = ownHome();
  const workspace = home.workspace();
  const { session } = await run(home, workspace, ["one"]);
  await home.qi(["services", "stop"]);
  const path = home.sessionPath(session, "events.db");
  const database = new Database(path);
  for (const sql of ["DELETE FROM events", "UPDATE events SET seq = 99 WHERE seq = 1"])
    expect(() => database.exec(sql)).toThrow("append-only");
  database.pragma("user_version = 99");
  database.close();
  const before = readFileSync(path);
  expect(await home.qi(["log", session])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/format 99.*Upgrade/),
  });
  expect(readFileSync(path).equals(before)).toBe(true);
  expect((await run(home, workspace, ["two"])).code).toBe(0);
});

test("the catalog is rebuilt from the logs", async () => {
  const home = ownHome();
  await run(home, home.workspace(), ["one"]);
  await run(home, home.workspace(), ["two"], ["--max-steps", "1"]);
  const before = await home.json(["sessions", "list", "--all"]);
  await home.qi(["services", "stop"]);
  for (const suffix of ["", "-wal", "-shm"]) rmSync(join(home.path, `state/catalog.db${suffix}`), { force: true });
  expect(before.map(({ status, reason }) => [status, reason])).toEqual([
    ["parked", "budget"],
    ["completed", null],
  ]);
  expect(await home.json(["sessions", "list", "--all"])).toEqual(before);
});
