// What the projects of npm, pnpm and Yarn have in common.
import { edit, write } from "../support/model.ts";

export const json = (value: object) => `${JSON.stringify(value, null, 2)}\n`;

export const MANIFEST = {
  name: "sum",
  version: "1.0.0",
  private: true,
  scripts: { test: "node sum.test.js" },
  dependencies: { "is-number": "7.0.0" },
};

export const SOURCE = `const isNumber = require("is-number");

exports.sum = (a, b) => (isNumber(a) && isNumber(b) ? a - b : Number.NaN);
`;

const LAST_TEST = 'test("adds", () => assert.equal(sum(1, 2), 3));\n';

export const TESTS = `const assert = require("node:assert/strict");
const test = require("node:test");
const { sum } = require("./sum.js");

${LAST_TEST}`;

/** The bug and its fix, for a package whose directory is the prefix. */
export function bugIn(prefix: string) {
  return {
    failure: /-1 !== 3/,
    fix: edit(`${prefix}sum.js`, "a - b", "a + b"),
    appendedTest: {
      file: `${prefix}sum.test.js`,
      after: LAST_TEST,
      text: 'test("adds a negative number", () => assert.equal(sum(1, -2), -1));\n',
    },
  };
}

export const NEW_PACKAGE = "ms@2.1.3";
export const writeProgram = (path: string) => write(path, 'console.log("wait", require("ms")(120000));\n');
export const PROGRAM_PRINTS = "wait 2m";

/** Links pnpm and Yarn into ~/.local/bin. Corepack downloads the version that a project names when it is first run. */
export const ENABLE_COREPACK = "mkdir -p ~/.local/bin && corepack enable --install-directory ~/.local/bin";
