// The MCP servers that an editor names. Like any other, each is quarantined until the person binds it.
import type { McpServer } from "@agentclientprotocol/sdk";
import { defaultEffect, type Mcp } from "../../client/mcp.ts";
import { nameOf } from "../../settings/extensions/places.ts";
import { type Server, ServerFile, serverOf } from "../../settings/extensions/servers.ts";
import { checked } from "../../settings/file.ts";
import { countOf, describeItem } from "../../view/mcp.ts";
import { type Asking, choose } from "./asking.ts";
import { block } from "./updates.ts";

export function editorsServer(given: McpServer): Server {
  const table = (pairs: { name: string; value: string }[]): object =>
    Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
  const file =
    "url" in given
      ? { type: given.type, url: given.url, headers: table(given.headers) }
      : { command: given.command, args: given.args, env: table(given.env) };
  const path = `The editor's server ${given.name}`;
  return serverOf({ kind: "mcp", name: nameOf(given.name), path, scope: "user" }, checked(ServerFile, file, path), "");
}

/** Asks unless it is bound as it is. */
export async function offerServer(
  asking: Asking,
  mcp: Mcp,
  server: Server,
  onLogin: (url: string) => void,
): Promise<void> {
  const [{ say, signal }, known, effect] = [asking, await mcp.catalog(server), defaultEffect(server)];
  if (countOf(known, "bound") > 0 && countOf(known, "changed") === 0) return;
  const entries = (await mcp.discover(server, { onLogin, signal })).entries.filter(({ state }) => state !== "bound");
  if (entries.length === 0) return;
  const title = `${server.name}: ${say("bindThese", entries.length)}`;
  const call = { toolCallId: `bind-${server.name}`, title, content: [block(entries.map(describeItem).join("\n"))] };
  const chosen = await choose(asking, call, [
    { optionId: "bind", kind: "allow_always", name: say("bindEffect", effect) },
    { optionId: "leave", kind: "reject_once", name: say("notNow") },
  ]);
  if (chosen === "bind") await mcp.bind(server, entries, effect);
}
