// Fills the bundles' code caches, by putting each program through small Runs. Where there is no sandbox,
// or the services cannot start yet, as before better-sqlite3 is built, the caches only hold less.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

const CALLS = [
  { name: "write", arguments: '{"path":"a.txt","content":"a"}' },
  { name: "shell", arguments: '{"command":"echo a"}' },
  { name: "read", arguments: '{"path":"a.txt"}' },
];
const STEP_TIMEOUT_MS = 60_000;

/** @param {string[]} libraries Bundles that are only loaded. @returns {Promise<void>} */
export async function train(libraries) {
  const calls = { tool_calls: CALLS.map((call, index) => ({ index, id: `c${index}`, function: call })) };
  const deltas = [calls, undefined, calls];
  const model = createServer((request, response) => {
    const chunk = { choices: [{ index: 0, delta: deltas.shift() ?? { content: "done" }, finish_reason: "stop" }] };
    request.resume().on("end", () => response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`));
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (model.address());
  const root = mkdtempSync(join(tmpdir(), "qi-build-"));
  const [workspace, config] = [join(root, "workspace"), join(root, "config.toml")];
  mkdirSync(workspace);
  writeFileSync(
    config,
    `model = "m"\nproviders.m.api_key_env = "KEY"\nproviders.m.base_url = "http://127.0.0.1:${port}"\n`,
  );
  const env = { QI_HOME: join(root, "home"), PATH: process.env.PATH, KEY: "sk-training-0123456789abcdef" };
  /** @param {string[]} words @returns {Promise<unknown>} */
  const node = (...words) =>
    once(spawn(process.execPath, words, { env, stdio: "ignore", timeout: STEP_TIMEOUT_MS }), "exit");
  writeFileSync("dist/training", "");
  try {
    await node("-e", `${JSON.stringify(libraries)}.forEach(require("./dist/launch.cjs").launch)`);
    // A cache serves only under the flags that it was made with, and the converter has this one.
    await node("--disallow-code-generation-from-strings", "dist/documents.cjs");
    for (const args of [
      ["run", "go", "--allow", "write", "--config", config],
      ["run", "go", "--allow", "write,execute,verify", "--verify", "true", "--json", "--config", config],
      ["chat", "--continue", "--config", config],
      ["sessions", "list"],
      ["services", "restart"],
      ["run", "go", "--continue", "--config", config],
      ["services", "stop"],
    ])
      await node("dist/qi.cjs", "-C", workspace, ...args);
  } finally {
    rmSync("dist/training");
    model.close();
    model.closeAllConnections();
    rmSync(root, { recursive: true, force: true });
  }
}
