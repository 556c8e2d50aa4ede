import { shell, testProject } from "./driver.ts";
import { bugIn, json, MANIFEST, NEW_PACKAGE, PROGRAM_PRINTS, SOURCE, TESTS, writeProgram } from "./javascript.ts";

testProject({
  name: "npm workspaces",
  needs: ["npm --version"],
  files: {
    ".gitignore": "node_modules/\n",
    "package.json": json({ name: "shop", private: true, workspaces: ["packages/*"] }),
    "packages/sum/package.json": json(MANIFEST),
    "packages/sum/sum.js": SOURCE,
    "packages/sum/sum.test.js": TESTS,
    // This package finds the other through a link in node_modules, which has to lead to the fixed source.
    "packages/cart/package.json": json({
      name: "cart",
      version: "1.0.0",
      private: true,
      scripts: { test: "node cart.test.js" },
      dependencies: { sum: "1.0.0" },
    }),
    "packages/cart/cart.test.js": `const assert = require("node:assert/strict");
const test = require("node:test");
const { sum } = require("sum/sum.js");

test("totals a cart", () => assert.equal([4, 5, 6].reduce(sum), 15));
`,
  },
  setUp: ["npm install"],
  caches: [".npm/_cacache"],
  check: "npm test --workspaces",
  ...bugIn("packages/sum/"),
  dependency: {
    add: [shell(`npm install ${NEW_PACKAGE} --workspace cart`), writeProgram("packages/cart/wait.js")],
    use: { command: "node packages/cart/wait.js", prints: PROGRAM_PRINTS },
  },
});
