import { edit } from "./model.ts";

/** A project whose `npm test` fails until `FIX` is applied. */
export const FAILING = {
  "package.json": JSON.stringify({ name: "sum", type: "module", scripts: { test: "node sum.test.js" } }),
  "sum.js": "export const sum = (a, b) => a - b;\n",
  "sum.test.js":
    'import { sum } from "./sum.js";\nif (sum(1, 2) !== 3) { console.log("sum is wrong"); process.exit(1); }\n',
};
export const FIX = edit("sum.js", "a - b", "a + b");
export const BREAK = edit("sum.js", "a + b", "a * b");
export const MAIN_JOB = ["--allow", "write,execute", "--verify", "npm test"];

/** A monorepo whose checkout test fails, because its total subtracts. */
export const SHOP = {
  "package.json": JSON.stringify({
    type: "module",
    workspaces: ["packages/*"],
    scripts: { test: "node packages/cart/checkout.test.js" },
  }),
  "packages/cart/package.json": '{"name":"cart","type":"module"}',
  "packages/cart/total.js":
    "export function total(prices) {\n  return prices.reduce((sum, price) => sum - price, 0);\n}\n",
  "packages/cart/checkout.test.js":
    'import { total } from "./total.js";\nif (total([1, 2]) !== 3) { console.log("checkout is wrong"); process.exit(1); }\n',
  "db/schema.sql": "create table orders (total integer);\n",
};

const TEST_HEAD =
  'import assert from "node:assert";\nimport { test } from "node:test";\nimport { sum } from "../sum.js";\n';

/** Returns a file for node:test with these statements. */
export const testFile = (...statements: string[]) => `${TEST_HEAD}${statements.join("\n")}\n`;

/** Like `FAILING`, but its runner names each test: "adds" fails until `FIX`, and "keeps zero" passes. */
export const TESTED = {
  "package.json": JSON.stringify({ name: "sum", type: "module", scripts: { test: "node --test" } }),
  "sum.js": FAILING["sum.js"],
  "test/sum.test.js": testFile(
    'test("adds", () => assert.equal(sum(1, 2), 3));',
    'test("keeps zero", () => assert.equal(sum(0, 0), 0));',
  ),
};
export const BEND = edit("test/sum.test.js", "2), 3)", "2), -1)");
