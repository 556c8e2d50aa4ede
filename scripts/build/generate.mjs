// Writes the files that are generated from the protocol and from the tools' definitions.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { tsImport } from "tsx/esm/api";

const TOOL_INDEXES = ["../../executor/tools/index.ts", "../../kernel/tools/index.ts"];

/** Empties proto/gen, and writes the protocol's TypeScript there. @returns {void} */
export function generateProtocol() {
  runBuf(["generate"]);
}

/** Writes the descriptors that gRPC's reflection serves. @param {string} file @returns {void} */
export function writeDescriptors(file) {
  runBuf(["build", "--as-file-descriptor-set", "--exclude-source-info", "-o", resolve(file)]);
}

/**
 * The client checks the tools that a hook, an agent or a workflow names. It may import no service, so it gets a list.
 * @returns {Promise<void>}
 */
export async function generateToolNames() {
  // In a bundle, esbuild fills these in.
  Object.assign(globalThis, { QI_BUILD: "", QI_VERSION: "" });
  /** @type {{ TOOLS: { name: string, internal?: boolean }[] }[]} */
  const indexes = await Promise.all(TOOL_INDEXES.map((index) => tsImport(index, import.meta.url)));
  const tools = indexes.flatMap(({ TOOLS }) => TOOLS);
  const names = tools.filter(({ internal }) => !internal).map(({ name }) => name);
  writeFileSync("proto/gen/tools.ts", `export const TOOLS = ${JSON.stringify(names)} as const;\n`);
}

/** @param {string[]} args @returns {void} */
function runBuf(args) {
  const buf = resolve("node_modules/.bin/buf");
  execFileSync(process.execPath, [buf, ...args], { cwd: "proto", stdio: ["ignore", 2, 2] });
}
