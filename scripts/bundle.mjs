// Generates the protocol and bundles each entry point, because loading unbundled modules would be
// most of the start-up time. Only the packages with native parts stay outside, as `dependencies`.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";

const ENTRY_POINTS = {
  supervisor: "cli/supervisor/main.ts",
  kernel: "kernel/main.ts",
  broker: "broker/main.ts",
  executor: "executor/main.ts",
  journal: "journal/main.ts",
  "model-gateway": "model-gateway/main.ts",
};
/**
 * dockerode loads these for ssh:// engines and for building images, and Qi does neither.
 * @type {import("esbuild").Plugin}
 */
const WITHOUT_DOCKER_EXTRAS = {
  name: "without-docker-extras",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^(ssh2|\.\/session|\.\/buildkit)$/ }, ({ path, importer }) =>
      /docker(ode|-modem)/.test(importer) ? { path, namespace: "nothing" } : undefined,
    );
    onLoad({ filter: /./, namespace: "nothing" }, () => ({ contents: "module.exports = {};" }));
  },
};
/** Runs `qi`, and at its end stores the functions that it compiled. */
const WRITE_CODE_CACHE = `const { script } = require("./dist/qi.cjs");
process.on("exit", () => require("node:fs").writeFileSync("dist/client.js.cache", script.createCachedData()));`;

/**
 * A command that calls the kernel compiles what every such command needs. Where the services cannot
 * start yet, as before better-sqlite3 is built, the cache only holds less.
 * @returns {void}
 */
function writeCodeCache() {
  const env = { QI_HOME: mkdtempSync(join(tmpdir(), "qi-build-")) };
  spawnSync(process.execPath, ["-", "sessions", "list"], { env, input: WRITE_CODE_CACHE });
  spawnSync(process.execPath, ["dist/qi.cjs", "services", "stop"], { env });
  rmSync(env.QI_HOME, { recursive: true, force: true });
}

/** @param {string[]} inputs @returns {string} */
function licences(inputs) {
  const packages = new Set(inputs.flatMap((file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  return [...packages]
    .sort()
    .map((directory) => {
      const { name, version, license } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8"));
      const file = readdirSync(directory).find((entry) => /^licen[cs]e/i.test(entry));
      return `${name} ${version} (${license})\n\n${file ? readFileSync(join(directory, file), "utf8") : ""}`;
    })
    .join("\n\n");
}

/** @param {string[]} args @returns {void} */
function buf(...args) {
  execFileSync(process.execPath, ["../node_modules/@bufbuild/buf/bin/buf", ...args], {
    cwd: "proto",
    stdio: ["ignore", 2, 2],
  });
}

/** @param {string} buildId @returns {Promise<void>} */
export async function bundle(buildId) {
  const manifest = JSON.parse(readFileSync("package.json", "utf8"));
  buf("generate");
  rmSync("dist", { recursive: true, force: true });
  const define = { QI_BUILD: JSON.stringify(buildId), QI_VERSION: JSON.stringify(manifest.version) };
  const common = /** @type {const} */ ({
    bundle: true,
    platform: "node",
    target: "node20",
    minifyWhitespace: true,
    lineLimit: 200,
    metafile: true,
  });
  // grpc-js loads proto-loader only for channelz and ORCA, which are off.
  const external = [...Object.keys(manifest.dependencies), "@grpc/proto-loader"];
  const bundles = await Promise.all([
    build({
      ...common,
      entryPoints: ENTRY_POINTS,
      outdir: "dist",
      splitting: true,
      format: "esm",
      plugins: [WITHOUT_DOCKER_EXTRAS],
      external,
      define,
      // The CommonJS packages in the bundle call require for Node's own modules.
      banner: { js: 'import{createRequire as qiRequire}from"node:module";const require=qiRequire(import.meta.url);' },
    }),
    // CommonJS, because Node's loader of ES modules is slow to start.
    build({ ...common, entryPoints: ["cli/launch.ts"], outfile: "dist/qi.cjs", format: "cjs" }),
    // One function, which cli/launch.ts calls.
    build({
      ...common,
      entryPoints: ["cli/main.ts"],
      outfile: "dist/client.js",
      format: "cjs",
      external,
      supported: { "dynamic-import": false },
      define: { ...define, "import.meta.url": "qiUrl" },
      banner: { js: '(function(require,qiUrl){"use strict";' },
      footer: { js: "})" },
    }),
  ]);
  writeCodeCache();
  buf("build", "--as-file-descriptor-set", "--exclude-source-info", "-o", "../dist/protocol.binpb");
  writeFileSync("dist/THIRD-PARTY-LICENSES", licences(bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs))));
  writeFileSync("dist/build-id", buildId);
}
