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
