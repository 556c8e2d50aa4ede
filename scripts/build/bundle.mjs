// Bundles each entry point, because loading unbundled modules would be most of the start-up time. Only the packages
// with native parts stay outside the bundles, as `dependencies`.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { LAZY_BUNDLES, PROGRAMS } from "./entry-points.mjs";
import { linkLazyBundles, omitDockerExtras, omitInkDevTools, omitProtoLoader, replacePackage } from "./plugins.mjs";

/** @typedef {{ metafile: import("esbuild").Metafile }} Bundled */

const COMMON_OPTIONS = /** @type {const} */ ({
  bundle: true,
  platform: "node",
  format: "cjs",
  target: "node20",
  minifyWhitespace: true,
  lineLimit: 200,
  metafile: true,
});

/**
 * Bundles each program and each large library as one function, which cli/launch.ts calls. The tests also use this, with
 * a plugin that puts their own failpoints in.
 * @param {string} buildId @param {string} outdir @param {import("esbuild").Plugin[]} [extraPlugins]
 * @returns {Promise<Bundled>}
 */
export async function bundlePrograms(buildId, outdir, extraPlugins = []) {
  const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const entryPoints = { ...PROGRAMS, ...LAZY_BUNDLES, sdk: "cli/sdk/main.ts" };
  const result = await build({
    ...COMMON_OPTIONS,
    entryPoints,
    outdir,
    plugins: [
      ...extraPlugins,
      linkLazyBundles(LAZY_BUNDLES),
      omitDockerExtras(),
      omitProtoLoader(),
      omitInkDevTools(),
      // Yoga awaits its WebAssembly at the top of its module. Ink gets a stand-in that is filled in before it draws.
      replacePackage("yoga-layout", "cli/frontends/terminal/draw/yoga.ts"),
      // This package's main file hides its imports from a bundler.
      replacePackage("jsonc-parser", "node_modules/jsonc-parser/lib/esm/main.js"),
    ],
    external: Object.keys(dependencies),
    supported: { "dynamic-import": false },
    define: {
      QI_BUILD: JSON.stringify(buildId),
      QI_VERSION: JSON.stringify(version),
      "import.meta.url": "qiUrl",
      "process.env.NODE_ENV": '"production"',
    },
    banner: { js: '(function(require,qiUrl,module,exports){"use strict";' },
    footer: { js: "})" },
  });
  for (const name of Object.keys(entryPoints)) {
    const file = join(outdir, `${name}.js`);
    writeFileSync(file, escapeNonAscii(readFileSync(file, "utf8")));
  }
  return result;
}

/** The launcher is CommonJS, because Node's loader of ES modules is slow to start. @returns {Promise<Bundled>} */
export function bundleLauncher() {
  return build({ ...COMMON_OPTIONS, entryPoints: ["cli/launch.ts"], outfile: "dist/launch.cjs" });
}

/**
 * Packages stay out, because a worker has Temporal's bundler join this to the installed SDK.
 * @returns {Promise<Bundled>}
 */
export function bundleFleetWorkflow() {
  return build({
    ...COMMON_OPTIONS,
    entryPoints: ["cli/batch/fleet/workflow.ts"],
    outfile: "dist/fleet-workflow.cjs",
    packages: "external",
  });
}

/** @returns {Promise<Bundled>} */
export function bundleWorkbench() {
  return build({
    ...COMMON_OPTIONS,
    platform: "browser",
    format: "iife",
    target: "es2023",
    minify: true,
    entryPoints: { web: "cli/frontends/web/page/main.tsx" },
    outdir: "dist",
    define: { "process.env.NODE_ENV": '"production"' },
    // The views use Node only to strip a terminal's escape codes, which a page shows as text.
    plugins: [replacePackage("node:util", "cli/frontends/web/page/util.ts")],
  });
}

/**
 * One character outside ASCII doubles the memory that a source takes. esbuild leaves such characters in comments and
 * regular expressions.
 * @param {string} source @returns {string}
 */
function escapeNonAscii(source) {
  return source.replace(/[\x80-\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
