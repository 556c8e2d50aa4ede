// Generates the protocol and bundles each entry point, because loading unbundled modules would be
// most of the start-up time. Only the packages with native parts stay outside, as `dependencies`.
import { execFileSync } from "node:child_process";
import { copyFileSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { build } from "esbuild";
import { tsImport } from "tsx/esm/api";
import { train } from "./train.mjs";

const SERVICES = {
  kernel: "kernel/main.ts",
  broker: "broker/main.ts",
  executor: "executor/main.ts",
  journal: "journal/main.ts",
  "model-gateway": "model-gateway/main.ts",
};
const PROGRAMS = {
  ...SERVICES,
  client: "cli/main.ts",
  supervisor: "cli/supervisor/main.ts",
  converter: "executor/media/convert/main.ts",
  documents: "executor/media/convert/worker.ts",
  changes: "executor/changes/thread-main.ts",
  spawner: "executor/changes/barrier/spawner-main.ts",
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
/** Large libraries, and modules that have them. A process keeps all the source of a bundle in memory, so it loads these only when it needs them. */
const PARTS = {
  drawing: "cli/frontends/terminal/draw/index.ts",
  parsers: "executor/syntax/parsers.ts",
  mcp: "executor/mcp/sdk.ts",
  formats: "cli/settings/extensions/formats.ts",
  tar: "cli/settings/packages/tar.ts",
  ajv: "kernel/step/ajv.ts",
  hono: "cli/frontends/server/hono.ts",
  acp: "cli/frontends/acp/library.ts",
  html: "executor/network/html.ts",
  traces: "proto/rpc/trace-export.ts",
  anthropic: "@anthropic-ai/sdk",
  gemini: "@google/genai",
  "google-account": "google-auth-library",
  prices: "@pydantic/genai-prices",
  docker: "dockerode",
  "toml-patch": "@decimalturn/toml-patch",
};
/** @type {import("esbuild").Plugin} */
const WITHOUT_PARTS = {
  name: "without-parts",
  setup({ onResolve }) {
    onResolve({ filter: /^[^.]|\.ts$/ }, ({ kind, path, resolveDir }) => {
      const [name] =
        Object.entries(PARTS).find(([, part]) => part === path || resolve(part) === resolve(resolveDir, path)) ?? [];
      return name && kind !== "entry-point" ? { path: `bundle:${name}`, external: true } : undefined;
    });
  },
};
const CMAPS = "node_modules/pdfjs-dist/cmaps";
/**
 * A bundle that is one function cannot await at its top, as Ink does for its developer tools and Yoga for
 * its WebAssembly. So Ink goes without the tools, and gets a Yoga that the drawing fills in.
 * @type {import("esbuild").Plugin}
 */
const WITH_INK = {
  name: "with-ink",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^yoga-layout$/ }, () => ({ path: resolve("cli/frontends/terminal/draw/yoga.ts") }));
    onLoad({ filter: /ink\/build\/reconciler\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replaceAll("isDev()", "false"),
    }));
  },
};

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

/** PDF.js's tables for Chinese, Japanese and Korean fonts, as one file. @returns {string} */
function cmaps() {
  const names = readdirSync(CMAPS).filter((name) => name.endsWith(".bcmap"));
  return JSON.stringify(
    Object.fromEntries(names.map((name) => [basename(name, ".bcmap"), readFileSync(join(CMAPS, name), "base64")])),
  );
}

/**
 * One other character doubles the memory that a source takes. esbuild escapes all but those in comments and regular expressions.
 * @param {string} source @returns {string}
 */
function ascii(source) {
  return source.replace(/[\x80-\uffff]/g, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @param {string[]} args @returns {void} */
function buf(...args) {
  execFileSync(process.execPath, ["../node_modules/@bufbuild/buf/bin/buf", ...args], {
    cwd: "proto",
    stdio: ["ignore", 2, 2],
  });
}

/**
 * The CLI checks the tools that a hook, an agent or a workflow names, and imports no service.
 * @returns {Promise<void>}
 */
async function listTools() {
  Object.assign(globalThis, { QI_BUILD: "", QI_VERSION: "" });
  const indexes = ["../executor/tools/index.ts", "../kernel/tools/index.ts"];
  /** @type {{ TOOLS: { name: string, internal?: boolean }[] }[]} */
  const loaded = await Promise.all(indexes.map((index) => tsImport(index, import.meta.url)));
  const names = loaded.flatMap(({ TOOLS }) => TOOLS.flatMap(({ name, internal }) => (internal ? [] : name)));
  writeFileSync("proto/gen/tools.ts", `export const TOOLS = ${JSON.stringify(names)} as const;\n`);
}

const COMMON = /** @type {const} */ ({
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
 * @param {string} buildId @param {string} outdir @param {import("esbuild").Plugin[]} [plugins]
 * @returns {Promise<{ metafile: import("esbuild").Metafile }>}
 */
export async function bundlePrograms(buildId, outdir, plugins = []) {
  const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const entryPoints = { ...PROGRAMS, ...PARTS, sdk: "cli/sdk/main.ts" };
  const result = await build({
    ...COMMON,
    entryPoints,
    outdir,
    plugins: [...plugins, WITHOUT_DOCKER_EXTRAS, WITHOUT_PARTS, WITH_INK],
    // Its main file hides its imports from a bundler.
    alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
    // grpc-js loads proto-loader only for channelz and ORCA, which are off.
    external: [...Object.keys(dependencies), "@grpc/proto-loader"],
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
    writeFileSync(file, ascii(readFileSync(file, "utf8")));
  }
  return result;
}

/** @param {string} buildId @returns {Promise<void>} */
export async function bundle(buildId) {
  buf("generate");
  await listTools();
  rmSync("dist", { recursive: true, force: true });
  const bundles = await Promise.all([
    // CommonJS, because Node's loader of ES modules is slow to start.
    build({ ...COMMON, entryPoints: ["cli/launch.ts"], outfile: "dist/launch.cjs" }),
    // A worker has Temporal's own bundler join this to the SDK that is installed.
    build({
      ...COMMON,
      entryPoints: ["cli/batch/fleet/workflow.ts"],
      outfile: "dist/fleet-workflow.cjs",
      packages: "external",
    }),
    build({
      ...COMMON,
      ...{ platform: "browser", format: "iife", target: "es2023", minify: true },
      entryPoints: { web: "cli/frontends/web/page/main.tsx" },
      outdir: "dist",
      define: { "process.env.NODE_ENV": '"production"' },
      // Of Node, the views use only a terminal's escape codes, which a page shows as text.
      alias: { "node:util": "./cli/frontends/web/page/util.ts" },
    }),
    bundlePrograms(buildId, "dist"),
  ]);
  for (const name of Object.keys(PROGRAMS)) {
    const starter = `#!/usr/bin/env node\nrequire("./launch.cjs").${name in SERVICES ? "launchService" : "launch"}("${name}");\n`;
    writeFileSync(`dist/${name === "client" ? "qi" : name}.cjs`, starter, { mode: 0o755 });
  }
  writeFileSync("dist/sdk.cjs", 'module.exports = require("./launch.cjs").launch("sdk");\n');
  writeFileSync("dist/sdk.mjs", 'import sdk from "./sdk.cjs";\nexport const { run, session, QiError } = sdk;\n');
  for (const ending of ["cts", "mts"]) copyFileSync("cli/sdk/api.d.ts", `dist/sdk.d.${ending}`);
  writeFileSync("dist/cmaps.json", cmaps());
  cpSync("tests/scenarios", "dist/scenarios", { recursive: true });
  await train([...Object.keys(PARTS), "sdk"]);
  buf("build", "--as-file-descriptor-set", "--exclude-source-info", "-o", "../dist/protocol.binpb");
  const texts = licences(bundles.flatMap(({ metafile }) => Object.keys(metafile.inputs)));
  writeFileSync(
    "dist/THIRD-PARTY-LICENSES",
    `${texts}\n\ncmaps.json\n\n${readFileSync(join(CMAPS, "LICENSE"), "utf8")}`,
  );
  writeFileSync("dist/build-id", buildId);
}
