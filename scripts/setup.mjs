// Brings a checkout to a working `dist/qi.cjs`, doing only what is missing. It runs before any
// dependency exists, so it imports none, and it leaves stdout to the command that follows it.
// `--bundle-only` stops at what `npm pack` needs.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmSync,
  unlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const SOURCES = [
  "proto/qi",
  "proto/grpc",
  "proto/domain",
  "proto/rpc",
  "proto/sys",
  "kernel",
  "broker",
  "executor",
  "journal",
  "model-gateway",
  "cli",
  "tests/scenarios",
];
const BUILD_INPUTS = ["package.json", "proto/buf.gen.yaml", "scripts/bundle.mjs", "scripts/train.mjs"];
const BUBBLEWRAP_INSTALLERS = {
  "apt-get": "apt-get update -qq && apt-get install -y -qq bubblewrap",
  dnf: "dnf install -y bubblewrap",
  pacman: "pacman -S --noconfirm bubblewrap",
  zypper: "zypper --non-interactive install bubblewrap",
  apk: "apk add bubblewrap",
};

/** @param {string} message @returns {void} */
function say(message) {
  process.stderr.write(`qi set-up: ${message}\n`);
}

/** @param {string} command @param {string[]} args @param {NodeJS.ProcessEnv} [env] @returns {boolean} */
function run(command, args, env = process.env) {
  return spawnSync(command, args, { env, stdio: ["ignore", 2, 2] }).status === 0;
}

/** @param {string} command @param {string[]} args @returns {boolean} */
function works(command, args) {
  return spawnSync(command, args, { stdio: "ignore" }).status === 0;
}

/** @param {string[]} args @returns {void} */
function npm(args) {
  const env = { ...process.env };
  // Without this node-gyp downloads the headers, which fails offline and behind most mirrors.
  const prefix = dirname(dirname(process.execPath));
  if (existsSync(join(prefix, "include/node/node.h"))) env.npm_config_nodedir ??= prefix;
  // An enclosing `npm install -g` or `npm pack --dry-run` hands its flags down in the environment.
  if (run("npm", [...args, "--global=false", "--location=project", "--dry-run=false"], env)) return;
  say(`\`npm ${args.join(" ")}\` failed; the reason is above.`);
  process.exit(1);
}

/** @param {string} file @returns {string | undefined} */
function read(file) {
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

/** @returns {void} */
function installDependencies() {
  /** @type {Record<string, { version: string, optional?: boolean }>} */
  const locked = JSON.parse(readFileSync("package-lock.json", "utf8")).packages;
  const current = Object.entries(locked).every(
    ([path, { version, optional }]) =>
      optional || JSON.parse(read(join(path, "package.json")) ?? "{}").version === version,
  );
  if (current) return;
  say("installing dependencies");
  npm(["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
}

/** @returns {void} */
function compileSqlite() {
  if (works(process.execPath, ["-e", "new (require('better-sqlite3'))(':memory:')"])) return;
  say("building better-sqlite3; without a prebuilt binary this takes minutes and needs a C++ compiler");
  npm(["rebuild", "better-sqlite3", "--ignore-scripts=false"]);
  // A build from before could not start the services, and so left their code caches empty.
  rmSync("dist/build-id", { force: true });
}

/** @returns {void} */
function installBubblewrap() {
  if (process.platform !== "linux" || works("sh", ["-c", "command -v bwrap"])) return;
  const line = Object.entries(BUBBLEWRAP_INSTALLERS).find(([tool]) => works("sh", ["-c", `command -v ${tool}`]))?.[1];
  if (!line) {
    say("commands run in a sandbox: install your system's bubblewrap package.");
    return;
  }
  const root = process.getuid?.() === 0;
  if (root || works("sudo", ["-n", "true"])) {
    say("installing bubblewrap, the sandbox");
    if (root ? run("sh", ["-c", line]) : run("sudo", ["-n", "sh", "-c", line])) return;
  }
  say(`commands run in a sandbox. To install it, run: sudo sh -c '${line}'`);
}

/**
 * For `npm install -g git+URL`, npm prepares a temporary clone with an inner `npm install` that
 * inherits the -g. That one moves the half-made global package aside and links the clone in its
 * place, so the install breaks when the clone is deleted. This puts the package back.
 * @returns {void}
 */
function undoGlobalLink() {
  const { _PACOTE_NO_PREPARE_: inner, npm_config_global: global, npm_config_global_prefix: prefix } = process.env;
  if (!inner || global !== "true" || !prefix) return;
  const modules = join(prefix, "lib/node_modules");
  const link = join(modules, "qi");
  if (!existsSync(link) || realpathSync(link) !== process.cwd()) return;
  const aside = readdirSync(modules).find((name) => name.startsWith(".qi-"));
  unlinkSync(link);
  if (aside) renameSync(join(modules, aside), link);
  else mkdirSync(link);
}

/** @returns {string} */
function hashSources() {
  const files = SOURCES.flatMap((root) =>
    readdirSync(root, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => join(parentPath, name)),
  );
  // The code caches are for this Node alone.
  const hash = createHash("sha256").update(process.version);
  for (const file of [...files.sort(), ...BUILD_INPUTS, "package-lock.json"])
    hash.update(file).update(readFileSync(file));
  return hash.digest("hex").slice(0, 12);
}

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
undoGlobalLink();
installDependencies();
if (!process.argv.includes("--bundle-only")) {
  compileSqlite();
  installBubblewrap();
}
const build = hashSources();
if (read("dist/build-id") !== build || !existsSync("proto/gen")) {
  say("building");
  const { bundle } = await import("./bundle.mjs");
  await bundle(build);
}
