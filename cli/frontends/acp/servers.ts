// Handles the MCP servers that an editor passes in. As with any MCP server, the model cannot use their tools until the
// user approves ("binds") them.
import type { McpServer } from "@agentclientprotocol/sdk";
import { defaultCapability, type McpClient } from "../../client/mcp.ts";
import { normalizeName } from "../../settings/extensions/places.ts";
import { type McpServerConfig, ServerFile, toServerConfig } from "../../settings/extensions/servers.ts";
import { validate } from "../../settings/file.ts";
import { countInState, describeItem } from "../../view/mcp.ts";
import { codeBlock } from "./content.ts";
import { type EditorTurn, requestPermission } from "./questions.ts";

export function parseEditorServer(server: McpServer): McpServerConfig {
  const toRecord = (pairs: { name: string; value: string }[]): object =>
    Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  const file =
    "url" in server
      ? { type: server.type, url: server.url, headers: toRecord(server.headers) }
      : { command: server.command, args: server.args, env: toRecord(server.env) };
  // There is no config file, so this label takes the place of its path in error messages.
  const path = `The editor's server ${server.name}`;
  return toServerConfig(
    { kind: "mcp", name: normalizeName(server.name), path, scope: "user" },
    validate(ServerFile, file, path),
    "",
  );
}

/** Asks the user to bind the server's unbound items. Skipped if some are already bound and none of those changed. */
export async function offerToBindServer(
  turn: EditorTurn,
  mcp: McpClient,
  server: McpServerConfig,
  onLogin: (url: string) => void,
): Promise<void> {
  const { say, signal } = turn;
  const storedCatalog = await mcp.catalog(server);
  const capability = defaultCapability(server);
  if (countInState(storedCatalog, "bound") > 0 && countInState(storedCatalog, "changed") === 0) return;
  const discovered = await mcp.discover(server, { onLogin, signal });
  const entries = discovered.entries.filter(({ state }) => state !== "bound");
  if (entries.length === 0) return;
  const title = `${server.name}: ${say("bindThese", entries.length)}`;
  const call = { toolCallId: `bind-${server.name}`, title, content: [codeBlock(entries.map(describeItem).join("\n"))] };
  const chosen = await requestPermission(turn, call, [
    { optionId: "bind", kind: "allow_always", name: say("bindEffect", capability) },
    { optionId: "leave", kind: "reject_once", name: say("notNow") },
  ]);
  if (chosen === "bind") await mcp.bind(server, entries, capability);
}
