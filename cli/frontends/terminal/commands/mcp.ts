import type { McpCatalog, McpCatalogEntry } from "../../../../proto/gen/qi/v1/mcp.ts";
import { createMcpClient, defaultEffect, serverAddress } from "../../../client/mcp.ts";
import type { McpServerConfig } from "../../../settings/extensions/servers.ts";
import { notice } from "../../../view/entries.ts";
import { countInState, describeItem } from "../../../view/mcp.ts";
import { oneLine } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import type { Option } from "../ui.ts";

export async function mcpCommand(client: ClientContext): Promise<void> {
  const { qi, setup, ui, extensionCommands } = client;
  // A person who put off the question of trust is asked again.
  client.declinedTrust = "";
  await client.reload();
  const all = await Promise.all(
    setup.extensions.servers.map(async (server) => ({
      server,
      catalog: await createMcpClient(qi, setup).catalog(server),
    })),
  );
  if (all.length === 0) return ui.print(notice(["noServers"]));
  const options = all.map((value) => ({
    label: value.server.name,
    detail: `${stateOf(client, value.catalog)} · ${serverAddress(value.server)}`,
    value,
  }));
  const chosen = await ui.choose({ title: client.heading("/mcp"), options });
  if (!chosen) return;
  let catalog: McpCatalog | undefined = chosen.catalog.listedAtMs
    ? chosen.catalog
    : await discover(client, chosen.server);
  while (catalog) catalog = await change(client, chosen.server, catalog);
  await extensionCommands.refresh();
}

/** Nothing, when the person is done. */
async function change(
  client: ClientContext,
  server: McpServerConfig,
  catalog: McpCatalog,
): Promise<McpCatalog | undefined> {
  const { entries } = catalog;
  const open = entries.filter(({ state }) => state !== "bound");
  const bound = entries.filter(({ state }) => state !== "quarantined");
  const options: (Option<() => Promise<McpCatalog | undefined>> | false)[] = [
    open.length > 0 && {
      label: client.say("bindAll", open.length),
      value: () => bind(client, server, open, catalog).then(finished),
    },
    bound.length > 0 && {
      label: client.say("unbindAll"),
      value: () => createMcpClient(client.qi, client.setup).bind(server, bound).then(finished),
    },
    { label: client.say("refreshServer"), value: () => discover(client, server) },
    server.declaration.url !== "" && { label: client.say("serverLogin"), value: () => discover(client, server, true) },
    ...entries.map((entry) => ({
      label: oneLine(entry.item?.name ?? ""),
      detail: client.say(`mcp.${entry.state}`, entry.capability),
      value: () => bind(client, server, [entry], catalog),
    })),
  ];
  const finished = (after: McpCatalog): McpCatalog | undefined =>
    after === catalog ? catalog : void client.ui.print(notice(`${server.name}: ${stateOf(client, after)}`, "good"));
  const title = `${server.name} · ${stateOf(client, catalog)}`;
  return (await client.ui.choose({ title, options: options.filter((each) => each !== false), searchable: true }))?.();
}

async function bind(
  client: ClientContext,
  server: McpServerConfig,
  entries: McpCatalogEntry[],
  before: McpCatalog,
): Promise<McpCatalog> {
  const effect = defaultEffect(server);
  // In the transcript, since a form may have no room for all of it.
  client.ui.print({ kind: "output", text: entries.map(describeItem).join("\n") });
  const chosen = await client.ui.choose<typeof effect | "no_capability">({
    title: client.say("bindThese", entries.length),
    options: [
      { label: client.say("bindEffect", effect), value: effect },
      { label: client.say("bindRead"), value: "read" },
      { label: client.say("leaveUnbound"), value: "no_capability" },
    ],
  });
  return chosen ? createMcpClient(client.qi, client.setup).bind(server, entries, chosen) : before;
}

/** The form is open while the server starts, so that Esc gives up. */
async function discover(
  client: ClientContext,
  server: McpServerConfig,
  login = false,
): Promise<McpCatalog | undefined> {
  const { ui } = client;
  const over = new AbortController();
  const { signal } = over;
  if (ui.interactive) {
    const options = [{ label: client.say("notNow"), value: true }];
    void ui.choose({ title: client.say("serverStarts", server.name), options, signal }).then(() => over.abort());
  }
  const onLogin = (url: string): void => ui.print(notice(["openToLogIn"]), { kind: "output", text: url });
  try {
    return await createMcpClient(client.qi, client.setup).discover(server, { onLogin, login, signal });
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  } finally {
    over.abort();
  }
}

function stateOf(client: ClientContext, catalog: McpCatalog): string {
  return catalog.listedAtMs
    ? client.say("boundOf", countInState(catalog, "bound"), catalog.entries.length)
    : client.say("neverStarted");
}
