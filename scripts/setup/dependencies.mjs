import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { runQuietly, runVisibly, say } from "./commands.mjs";

/** Installs what the lock file names, unless exactly that is installed. @returns {void} */
export function installDependencies() {
  /** @type {Record<string, { version: string, optional?: boolean }>} */
  const locked = JSON.parse(readFileSync("package-lock.json", "utf8")).packages;
  const isCurrent = Object.entries(locked).every(
    ([directory, { version, optional }]) => optional || readInstalledVersion(directory) === version,
  );
  if (isCurrent) return;
  say("installing dependencies");
  runNpm(["ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
}

/** @returns {boolean} */
export function canLoadSqlite() {
  return runQuietly(process.execPath, ["-e", "new (require('better-sqlite3'))(':memory:')"]);
}

/** @returns {void} */
export function compileSqlite() {
  say("building better-sqlite3; without a prebuilt binary this takes minutes and needs a C++ compiler");
  runNpm(["rebuild", "better-sqlite3", "--ignore-scripts=false"]);
}

/** @param {string} directory @returns {string | undefined} */
function readInstalledVersion(directory) {
  const manifest = join(directory, "package.json");
  return existsSync(manifest) ? JSON.parse(readFileSync(manifest, "utf8")).version : undefined;
}

/** Ends the set-up if npm fails. @param {string[]} args @returns {void} */
function runNpm(args) {
  const env = { ...process.env };
  // Without this, node-gyp downloads Node's headers, which fails offline and behind most mirrors.
  const nodePrefix = dirname(dirname(process.execPath));
  if (existsSync(join(nodePrefix, "include/node/node.h"))) env.npm_config_nodedir ??= nodePrefix;
  // An enclosing `npm install -g` or `npm pack --dry-run` hands its flags down in the environment.
  const overrides = ["--global=false", "--location=project", "--dry-run=false"];
  if (runVisibly("npm", [...args, ...overrides], env)) return;
  say(`\`npm ${args.join(" ")}\` failed; the reason is above.`);
  process.exit(1);
}
