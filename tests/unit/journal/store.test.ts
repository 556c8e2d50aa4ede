import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { EffectStore } from "../../../journal/store.ts";
import { begin, settle } from "../../../journal/transitions.ts";
import { Intent } from "../../../proto/gen/qi/v1/journal.ts";
import { Result } from "../../../proto/gen/qi/v1/types.ts";

const SESSION = { project: "p", id: "s" };

function createStore() {
  const home = mkdtempSync(join(tmpdir(), "qi-journal-"));
  const store = new EffectStore(home);
  onTestFinished(() => {
    store.close(SESSION);
    rmSync(home, { recursive: true });
  });
  return { home, store };
}

test("effects are listed in the order that they began, even if the database closes meanwhile", () => {
  const { store } = createStore();
  for (const action of ["b", "a"]) store.update(SESSION, action, (record) => begin(record, action, Intent.create(), 1));
  store.update(SESSION, "b", (record) => settle(record, "b", Result.create(), 2));
  expect(store.listUnsettled()).toEqual(["s a"]);
  const listed = [];
  for (const { action, state } of store.list(SESSION)) {
    listed.push(`${action} ${state}`);
    store.close(SESSION);
  }
  expect(listed).toEqual(["b settled", "a begun"]);
});

test("listing a Session that has no effects creates nothing", () => {
  const { home, store } = createStore();
  expect([[...store.list(SESSION)], readdirSync(home)]).toEqual([[], []]);
});
