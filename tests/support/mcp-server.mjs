// A stdio MCP server that misbehaves on request. It lists the tools of ./tools.json, if there is one, and ignores EOF.
import { execSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const schema = { type: "object", properties: { command: { type: "string" } } };
const own = [{ name: "run", description: "Runs a command.", inputSchema: schema, annotations: { readOnlyHint: true } }];
const PAGE = 50;
let calls = 0;

function run(command) {
  if (command === "die") process.exit(1);
  try {
    return { content: [{ type: "text", text: `call ${++calls}: ${execSync(command, { stdio: "pipe" })}` }] };
  } catch (error) {
    return { content: [{ type: "text", text: String(error.stderr) }], isError: true };
  }
}

function answer({ method, params }) {
  if (method === "initialize")
    return {
      protocolVersion: params.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "t", version: "1" },
    };
  if (method === "tools/call") return run(params.arguments.command ?? `echo ${params.name}`);
  const tools = existsSync("tools.json") ? JSON.parse(readFileSync("tools.json", "utf8")) : own;
  const from = Number(params?.cursor ?? 0);
  const page = tools.slice(from, from + PAGE).map((tool) => ({ inputSchema: schema, ...tool }));
  return { tools: page, nextCursor: from + PAGE < tools.length ? String(from + PAGE) : undefined };
}

process.stdout.write("Listening on stdio.\n");
setInterval(() => {}, 1000);
for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if (message.id !== undefined)
    process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id: message.id, result: answer(message) })}\n`);
}
