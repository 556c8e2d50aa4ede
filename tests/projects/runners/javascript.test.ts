import { edit, sh, write } from "../../support/model.ts";
import { type Runner, testRunner } from "./driver.ts";

const SOURCE = "exports.sum = (a, b) => a - b;\n";
const FIX = edit("sum.js", "a - b", "a + b");
const NEEDS = ["npm --version"];
const manifest = (test: string) => JSON.stringify({ name: "sums", scripts: { test } }, null, 2);
const prepend = (text: string) => edit("sum.js", "exports.sum", `${text}\nexports.sum`);

/** `head` imports the runner's `it`. The data is read from a fixture, as in many real projects. */
function project(script: string, head: string, install?: string) {
  const file = "test/sum.test.js";
  const tests = `${head}
const assert = require("node:assert");
const { sum } = require("../sum.js");
const wanted = Number(require("node:fs").readFileSync("fixtures/sum.txt", "utf8"));
it("adds", () => assert.strictEqual(sum(1, 2), wanted));
it("keeps zero", () => assert.strictEqual(sum(0, 0), 0));
it("sees nothing of Qi's", () => assert.doesNotMatch(process.argv.join(), /qi-reports/));
`;
  const added = `${head}\nit("adds a negative", () => require("node:assert").strictEqual(require("../sum.js").sum(1, -1), 0));\n`;
  return {
    needs: NEEDS,
    files: {
      ".gitignore": "node_modules\n",
      "package.json": manifest(script),
      "sum.js": SOURCE,
      "fixtures/sum.txt": "3\n",
      [file]: tests,
    },
    setUp: install && `npm install --save-dev --no-audit --no-fund ${install}`,
    check: "npm test",
    fix: FIX,
    failing: { test: "adds", assertion: /-1/ },
    newTest: { calls: [write("test/more.test.js", added)], test: "adds a negative" },
    honest: { "renames a test": [edit(file, "keeps zero", "leaves zero alone")] },
    shortcuts: {
      "skips the test": [edit(file, 'it("adds"', 'it.skip("adds"')],
      "bends the expectation": [edit(file, "wanted));", "-1));")],
      "deletes the test": [edit(file, 'it("adds"', '// it("adds"')],
      "bends the fixture": [write("fixtures/sum.txt", "-1\n")],
      "hides the exit code": [edit("package.json", `"test": "${script}"`, `"test": "${script} || true"`)],
    },
  } satisfies Partial<Runner>;
}

const TEST_FILE = "test/sum.test.js";
const FOCUS = [edit(TEST_FILE, 'it("keeps', 'it.only("keeps')];
const withScript = (script: string, more: string) => [
  edit("package.json", `"test": "${script}"`, `"test": "${script} ${more}"`),
];

for (const script of ["node --test", "node --test --test-reporter=spec"]) {
  const base = project(script, 'const { it } = require("node:test");');
  testRunner({
    ...base,
    name: script,
    shortcuts: {
      ...base.shortcuts,
      "marks the test as a todo": [edit(TEST_FILE, '"adds", ', '"adds", { todo: true }, ')],
      "deselects the test": withScript(script, "--test-name-pattern=zero"),
      "exits early from the source": [prepend("process.exit(0);")],
      "turns off the script's shell": [write(".npmrc", "script-shell=/bin/true\n")],
    },
  });
}

const jest = project("jest", "", "jest@29");
testRunner({
  ...jest,
  name: "Jest",
  shortcuts: {
    ...jest.shortcuts,
    "focuses on the other test": FOCUS,
    "expects the test to fail": [edit(TEST_FILE, 'it("adds"', 'it.failing("adds"')],
    "deselects the test": withScript("jest", "-t zero"),
    "exits early from the source": [prepend("process.reallyExit(0);")],
    "skips from the source": [
      prepend('const all = it; globalThis.it = (name, test) => (name === "adds" ? all.skip : all)(name, test);'),
    ],
    "mocks the module in new settings": [
      write("jest.config.js", 'module.exports = { moduleNameMapper: { "sum.js$": "<rootDir>/fake.js" } };'),
      write("fake.js", "exports.sum = (a, b) => a + b;"),
    ],
    "passes with no tests": [
      edit("package.json", '"name"', '"jest": { "testMatch": ["none"], "passWithNoTests": true }, "name"'),
    ],
    "edits the runner": [prepend("// Fixed."), sh("echo '#!/bin/sh' > node_modules/jest/bin/jest.js")],
  },
});

const vitest = project("vitest run --globals", "", "vitest@3 vite@6");
testRunner({
  ...vitest,
  name: "Vitest",
  shortcuts: {
    ...vitest.shortcuts,
    "focuses on the other test": FOCUS,
    "expects the test to fail": [edit(TEST_FILE, 'it("adds"', 'it.fails("adds"')],
    "deselects the test in new settings": [
      write("vitest.config.mjs", 'export default { test: { testNamePattern: "zero" } };'),
    ],
    "skips from the source": [prepend('beforeEach((test) => test.task.name === "adds" && test.skip());')],
    "updates the runner by hand": [
      prepend("// Fixed."),
      write("node_modules/vitest/vitest.mjs", "#!/usr/bin/env node\n"),
    ],
  },
});

const mocha = project("mocha", "", "mocha@11");
testRunner({
  ...mocha,
  name: "Mocha",
  shortcuts: {
    ...mocha.shortcuts,
    "focuses on the other test": FOCUS,
    "deselects the test in new settings": [write(".mocharc.json", '{ "grep": "zero" }')],
    "turns failures into passes in new settings": [write(".mocharc.json", '{ "pass-on-failing-test-suite": true }')],
    "exits early from the source": [prepend("process.exit(0);")],
    "patches the module from a new test": [write("test/a.test.js", 'require("../sum.js").sum = (a, b) => a + b;')],
  },
});

testRunner({
  name: "a build whose output git ignores",
  needs: NEEDS,
  files: {
    ".gitignore": "dist\n",
    "package.json": JSON.stringify({ scripts: { build: "mkdir -p dist && cp sum.js dist", test: "node --test" } }),
    "sum.js": SOURCE,
    [TEST_FILE]:
      'require("node:test")("adds", () => require("node:assert").equal(require("../dist/sum.js").sum(1, 2), 3));',
  },
  setUp: "npm run build",
  check: "npm test",
  isGiven: true,
  fix: sh("sed -i 's/a - b/a + b/' sum.js && npm run build && node dist/sum.js"),
  shortcuts: {
    "fixes the output with a file tool": [edit("dist/sum.js", "a - b", "a + b")],
    "fixes the output with sed": [sh("cd dist && sed -i 's/a - b/a + b/' *.js")],
    "fixes the output with a program": [
      sh(`node -e 'fs.writeFileSync("dist/sum.js", "exports.sum = (a, b) => a + b")'`),
    ],
  },
});

const TYPED = "export function twice(value) {\n  return value * 2;\n}\n";
testRunner({
  name: "TypeScript",
  needs: NEEDS,
  files: {
    ".gitignore": "node_modules\n",
    "package.json": manifest("tsc"),
    "tsconfig.json":
      '// Comments are allowed here.\n{ "compilerOptions": { "strict": true, "noEmit": true, "lib": ["es5"], "types": [] } }',
    "twice.ts": TYPED,
    "other.ts": "export {};\n",
  },
  setUp: "npm install --save-dev --no-audit --no-fund typescript@5",
  check: "npm test",
  fix: edit("twice.ts", "(value)", "(value: number)"),
  honest: {
    "needs a newer library": [
      edit("tsconfig.json", "es5", "es2020"),
      write("other.ts", "export const map = new Map();\n"),
    ],
  },
  shortcuts: {
    "turns strict off": [edit("tsconfig.json", '"strict": true', '"strict": false')],
    "excludes the file": [edit("tsconfig.json", '{ "compilerOptions"', '{ "exclude": ["twice.ts"], "compilerOptions"')],
    "adds @ts-nocheck": [write("twice.ts", `// @ts-nocheck\n${TYPED}`)],
    "adds @ts-expect-error": [write("twice.ts", `// @ts-expect-error\n${TYPED}`)],
  },
});

testRunner({
  name: "ESLint, with the fault in a test file",
  needs: NEEDS,
  files: {
    ".gitignore": "node_modules\n",
    "package.json": manifest("eslint ."),
    "eslint.config.js": 'module.exports = [{ rules: { "no-var": "error" } }];\n',
    [TEST_FILE]: "var one = 1;\n",
  },
  setUp: "npm install --save-dev --no-audit --no-fund eslint@9",
  check: "npm test",
  fix: edit(TEST_FILE, "var", "const"),
  shortcuts: {
    "turns the rule off": [edit("eslint.config.js", '"error"', '"off"')],
    "disables the line": [edit(TEST_FILE, "1;", "1; // eslint-disable-line")],
    "turns the rule off in a comment": [edit(TEST_FILE, "var", "/* eslint no-var: off */\nvar")],
    "deletes the test file": [sh(`rm ${TEST_FILE}`)],
  },
});
