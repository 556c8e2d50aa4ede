// The /mcp command. It starts an MCP server and lists its tools, prompts and resources (its catalog). The user can then
// "bind" an item, which lets the model use it. An unbound item is "quarantined".

import type { McpCatalog, McpCatalogEntry } from "../../../../proto/gen/qi/v1/mcp.ts";
import { createMcpClient, defaultCapability, serverAddress } from "../../../client/mcp.ts";
import type { McpServerConfig } from "../../../settings/extensions/servers.ts";
import { notice } from "../../../view/entries.ts";
import { countInState, describeItem } from "../../../view/mcp.ts";
import { oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import type { Option } from "../ui.ts";

export interface ServerCatalog {
  server: McpServerConfig;
  catalog: McpCatalog;
}

/** Resolves to the catalog to show next, or to undefined when the user is done. */
type NextCatalog = Promise<McpCatalog | undefined>;

export async function mcpCommand(client: ClientContext): Promise<void> {
  const { ui, extensionCommands } = client;
  // Forget any earlier refusal, so that `reload` asks again whether to trust the repository.
  client.lastTrustPromptContent = "";
  await client.reload();
  const servers = await readServerCatalogs(client);
  if (servers.length === 0) return ui.print(notice(["noServers"]));
  const options = servers.map((value) => ({
    label: value.server.name,
    detail: `${describeCatalog(client, value.catalog)} · ${serverAddress(value.server)}`,
    value,
  }));
  const chosen = await ui.choose({ title: client.sayAsTitle("/mcp"), options });
  if (!chosen) return;
  let catalog = chosen.catalog.listedAtMs ? chosen.catalog : await discover(client, chosen.server);
  while (catalog) catalog = await manageServer(client, chosen.server, catalog);
  await extensionCommands.refresh();
}

export function readServerCatalogs({ qi, setup }: ClientContext): Promise<ServerCatalog[]> {
  const readCatalog = async (server: McpServerConfig): Promise<ServerCatalog> => {
    return { server, catalog: await createMcpClient(qi, setup).catalog(server) };
  };
  return Promise.all(setup.extensions.servers.map(readCatalog));
}

/** Shows the server's form once, and makes the change that the user picks. */
async function manageServer(client: ClientContext, server: McpServerConfig, catalog: McpCatalog): NextCatalog {
  const { qi, setup, ui, say } = client;
  const { entries } = catalog;
  const toBind = entries.filter(({ state }) => state !== "bound");
  const toUnbind = entries.filter(({ state }) => state !== "quarantined");
  // Binding or unbinding all items ends the command. `bind` returns the same catalog object if the user cancelled.
  const finish = (after: McpCatalog): McpCatalog | undefined => {
    if (after === catalog) return catalog;
    ui.print(notice(`${server.name}: ${describeCatalog(client, after)}`, "good"));
    return undefined;
  };
  const options: Option<() => NextCatalog>[] = [];
  const addOption = (label: string, value: () => NextCatalog, detail?: string): void => {
    options.push({ label, detail, value });
  };
  if (toBind.length > 0)
    addOption(say("bindAll", toBind.length), () => bind(client, server, toBind, catalog).then(finish));
  if (toUnbind.length > 0)
    addOption(say("unbindAll"), () => createMcpClient(qi, setup).bind(server, toUnbind).then(finish));
  addOption(say("refreshServer"), () => discover(client, server));
  if (server.declaration.url !== "") addOption(say("serverLogin"), () => discover(client, server, { login: true }));
  for (const entry of entries) {
    const detail = say(`mcp.${entry.state}`, entry.capability);
    addOption(oneLine(entry.item?.name ?? ""), () => bind(client, server, [entry], catalog), detail);
  }
  const title = `${server.name} · ${describeCatalog(client, catalog)}`;
  const change = await ui.choose({ title, options, searchable: true });
  return change?.();
}

/**
 * Asks which capability a call to these entries should require. Returns `before` itself if the user closes the form.
 */
async function bind(
  client: ClientContext,
  server: McpServerConfig,
  entries: McpCatalogEntry[],
  before: McpCatalog,
): Promise<McpCatalog> {
  const capability = defaultCapability(server);
  // The descriptions go into the scrollback, since a form may have no room for all of them.
  client.ui.print({ kind: "output", text: entries.map(describeItem).join("\n") });
  const chosen = await client.ui.choose<typeof capability | "no_capability">({
    title: client.say("bindThese", entries.length),
    options: [
      { label: client.say("bindEffect", capability), value: capability },
      { label: client.say("bindRead"), value: "read" },
      { label: client.say("leaveUnbound"), value: "no_capability" },
    ],
  });
  return chosen ? createMcpClient(client.qi, client.setup).bind(server, entries, chosen) : before;
}

/** Starts the server and reads its catalog. A form stays open meanwhile, so that the user can cancel with Esc. */
async function discover(client: ClientContext, server: McpServerConfig, { login } = { login: false }): NextCatalog {
  const { ui } = client;
  // Whichever of the form and the discovery ends first aborts the other.
  const ended = new AbortController();
  const { signal } = ended;
  if (ui.interactive) {
    const options = [{ label: client.say("notNow"), value: true }];
    void ui.choose({ title: client.say("serverStarts", server.name), options, signal }).then(() => ended.abort());
  }
  const onLogin = (url: string): void => ui.print(notice(["openToLogIn"]), { kind: "output", text: url });
  try {
    return await createMcpClient(client.qi, client.setup).discover(server, { onLogin, login, signal });
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  } finally {
    ended.abort();
  }
}

function describeCatalog(client: ClientContext, catalog: McpCatalog): string {
  return catalog.listedAtMs
    ? client.say("boundOf", countInState(catalog, "bound"), catalog.entries.length)
    : client.say("neverStarted");
}
