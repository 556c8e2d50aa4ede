// What the set-up makes, from which files, and whether it has to be made again.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/**
 * @typedef {object} Output
 * @property {string[]} inputs The files and directories that it is made from.
 * @property {string} stamp The file that holds the hash of the inputs from which it was last made.
 */

const PROTOCOL_INPUTS = ["package-lock.json", "scripts", "proto/buf.gen.yaml", "proto/qi", "proto/grpc"];
const TOOL_INPUTS = [...PROTOCOL_INPUTS, "proto/domain", "kernel", "executor"];
const DIST_INPUTS = [
  ...TOOL_INPUTS,
  "package.json",
  "proto/rpc",
  "proto/sys",
  "broker",
  "journal",
  "model-gateway",
  "cli",
  "tests/scenarios",
];

/** @satisfies {Record<string, Output>} */
export const OUTPUTS = {
  protocol: { inputs: PROTOCOL_INPUTS, stamp: "proto/gen/protocol.stamp" },
  toolNames: { inputs: TOOL_INPUTS, stamp: "proto/gen/tools.stamp" },
  dist: { inputs: DIST_INPUTS, stamp: "dist/build-id" },
};

/**
 * Calls `make` with the hash of the inputs, unless the output was last made from the same ones. There is no stamp
 * while `make` runs, so an output that it leaves half made is made again.
 * @param {Output} output @param {(hash: string) => Promise<void>} make @returns {Promise<void>}
 */
export async function makeIfStale({ inputs, stamp }, make) {
  const hash = hashFiles(inputs.flatMap(listFiles));
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === hash) return;
  rmSync(stamp, { force: true });
  await make(hash);
  writeFileSync(stamp, hash);
}

/** @param {string} path @returns {string[]} */
function listFiles(path) {
  if (statSync(path).isFile()) return [path];
  return readdirSync(path, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name));
}

/**
 * Node's version counts too, because a code cache serves only the Node that made it.
 * @param {string[]} files @returns {string}
 */
function hashFiles(files) {
  const hash = createHash("sha256").update(process.version);
  for (const file of files.toSorted()) hash.update(file).update(readFileSync(file));
  return hash.digest("hex").slice(0, 12);
}
