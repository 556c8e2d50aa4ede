// A copy of the built Qi in which a test can act at the named failpoints of proto/sys/failpoints.ts.
import {
  constants,
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import type { Failpoint, OverridableValue } from "../../proto/sys/failpoints.ts";
import { Home, ROOT } from "./home.ts";

/**
 * A handler runs inside Qi's processes, so it can use only its arguments, the globals and `require`. Its second
 * argument is the test's `data`. For an overridable value, it gets the usual value and returns the one to use.
 */
type Handlers = Partial<Record<Failpoint | OverridableValue, (details, data) => unknown>>;

/** Other checkouts may share the cache, so bundles are removed only when no test has used them for this long. */
const MAX_UNUSED_MS = 2 * 3_600_000;

/** Returns the same home, used through a build that has these handlers. */
export async function withFailpoints(home: Home, handlers: Handlers, data: unknown = null) {
  const bundles = await bundleWithFailpoints();
  const { copy, dist } = copyBuild(home, (path) => !path.endsWith(".cache"));
  cpSync(bundles, dist, { recursive: true });
  const entries = Object.entries(handlers).map(([name, handler]) => `${JSON.stringify(name)}: ${handler}`);
  writeFileSync(
    join(dist, "failpoints.cjs"),
    `module.exports = { handlers: {${entries}}, data: ${JSON.stringify(data)} };`,
  );
  return copy;
}

/** Returns the same home, used through a copy of the build that lies in `variant` under the home's root. */
export function copyBuild(home: Home, filter = (_: string) => true) {
  const dist = join(home.root, "variant/dist");
  cpSync(join(ROOT, "dist"), dist, { recursive: true, filter, mode: constants.COPYFILE_FICLONE });
  cpSync(join(ROOT, "package.json"), join(dist, "../package.json"));
  symlinkSync(join(ROOT, "node_modules"), join(dist, "../node_modules"));
  const copy = new Home(home.root, join(dist, "qi.cjs"));
  Object.assign(copy, { path: home.path, programPath: home.programPath });
  return { dist, copy };
}

/**
 * The bundles are made once for each build. Workers may race to make them, which is harmless, as the results are equal.
 */
async function bundleWithFailpoints() {
  const buildId = readFileSync(join(ROOT, "dist/build-id"), "utf8");
  const cache = join(ROOT, "node_modules/.cache/qi-failpoints");
  const bundles = join(cache, buildId);
  if (existsSync(bundles)) {
    utimesSync(bundles, new Date(), new Date());
    return bundles;
  }
  mkdirSync(cache, { recursive: true });
  removeUnusedBundles(cache);
  const draft = mkdtempSync(`${bundles}-`);
  const path = join(ROOT, "tests/support/failpoints-enabled.ts");
  const plugin = {
    name: "failpoints",
    setup: (build) => build.onResolve({ filter: /\/failpoints\.ts$/ }, () => ({ path })),
  };
  const { bundlePrograms } = await import("../../scripts/build/bundle.mjs");
  await bundlePrograms(buildId, draft, [plugin]);
  try {
    renameSync(draft, bundles);
  } catch (error) {
    if (!existsSync(bundles)) throw error;
    rmSync(draft, { recursive: true });
  }
  return bundles;
}

export function removeUnusedBundles(cache: string) {
  for (const name of readdirSync(cache)) {
    const usedAtMs = statSync(join(cache, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - usedAtMs > MAX_UNUSED_MS) rmSync(join(cache, name), { recursive: true, force: true });
  }
}
