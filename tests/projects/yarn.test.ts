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

const COMMON = { needs: ["corepack --version", "npm --version"], check: "yarn test", ...bugIn("") };
const ADD = [shell(`yarn add ${NEW_PACKAGE}`), writeProgram("wait.js")];
const USE = { command: "yarn node wait.js", prints: PROGRAM_PRINTS };

/** Yarn has a default registry of its own, and is told to use npm's. */
const NPM_REGISTRY = '"$(npm config get registry)"';

/** As root, Yarn 1 writes to /usr/local/share in place of the home. This gives it every other user's cache. */
const CONFIGURE_YARN_1 = `cat > ~/.yarnrc <<END
registry ${NPM_REGISTRY}
cache-folder "$HOME/.cache/yarn"
disable-self-update-check true
END`;

testProject({
  ...COMMON,
  name: "Yarn 1, with node_modules",
  files: {
    ".gitignore": "node_modules/\n",
    "package.json": json({ ...MANIFEST, packageManager: "yarn@1.22.22" }),
    "sum.js": SOURCE,
    "sum.test.js": TESTS,
  },
  setUp: [ENABLE_COREPACK, CONFIGURE_YARN_1, "yarn install"],
  caches: [".cache/node/corepack", ".cache/yarn"],
  dependency: { add: ADD, use: USE },
});

// Plug'n'Play loads each package from the cache in the home, so the user's shell has to fetch a new one.
testProject({
  ...COMMON,
  name: "Yarn 4, with Plug'n'Play",
  files: {
    ".gitignore": ".yarn/\n.pnp.*\n",
    "package.json": json({ ...MANIFEST, packageManager: "yarn@4.19.0" }),
    "sum.js": SOURCE,
    "sum.test.js": TESTS,
  },
  setUp: [ENABLE_COREPACK, `yarn config set --home npmRegistryServer ${NPM_REGISTRY}`, "yarn install"],
  caches: [".cache/node/corepack", ".yarn/berry/cache"],
  dependency: { add: ADD, use: USE, sync: "yarn install" },
});
