import { shell, testProject } from "./driver.ts";
import {
  bugIn,
  ENABLE_COREPACK,
  json,
  MANIFEST,
  NEW_PACKAGE,
  PROGRAM_PRINTS,
  SOURCE,
  TESTS,
  writeProgram,
} from "./javascript.ts";

testProject({
  name: "pnpm through Corepack",
  needs: ["corepack --version"],
  files: {
    ".gitignore": "node_modules/\n",
    "package.json": json({ ...MANIFEST, packageManager: "pnpm@10.34.10" }),
    "sum.js": SOURCE,
    "sum.test.js": TESTS,
  },
  setUp: [ENABLE_COREPACK, "pnpm install"],
  caches: [".cache/node/corepack", ".local/share/pnpm/store"],
  check: "pnpm test",
  ...bugIn(""),
  dependency: {
    add: [shell(`pnpm add ${NEW_PACKAGE}`), writeProgram("wait.js")],
    use: { command: "pnpm exec node wait.js", prints: PROGRAM_PRINTS },
  },
  // pnpm refuses to add to a node_modules that was last installed from a store at another path.
  usersDependency: {
    add: "pnpm add bytes@3.1.2",
    files: { "both.js": 'console.log(require("bytes")(2048), "in", require("ms")(120000));\n' },
    use: { command: "pnpm exec node both.js", prints: "2KB in 2m" },
  },
});
