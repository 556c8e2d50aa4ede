import type { McpCatalog, McpCatalogEntry } from "../../../../proto/gen/qi/v1/mcp.ts";
import { defaultEffect } from "../../../client/mcp.ts";
import type { Server } from "../../../settings/extensions/servers.ts";
import { addressOf, countOf, describeItem } from "../../../view/mcp.ts";
import { oneLine } from "../../../view/text.ts";
import { notice } from "../../../view/timeline.ts";
import type { Client } from "../client.ts";
import type { Option } from "../surface.ts";

export async function mcp(client: Client): Promise<void> {
  const { setup, surface, additions } = client;
  // A person who put off the question of trust is asked again.
  client.declined = "";
  await client.reload();
  const all = await Promise.all(
    setup.found.servers.map(async (server) => ({ server, catalog: await additions.mcp.catalog(server) })),
  );
  if (all.length === 0) return surface.print(notice(["noServers"]));
  const options = all.map((value) => ({
    label: value.server.name,
    detail: `${stateOf(client, value.catalog)} · ${addressOf(value.server)}`,
    value,
  }));
  const chosen = await surface.choose({ title: client.heading("/mcp"), options });
  if (!chosen) return;
  let catalog: McpCatalog | undefined = chosen.catalog.listedAtMs
    ? chosen.catalog
    : await discover(client, chosen.server);
  while (catalog) catalog = await change(client, chosen.server, catalog);
  await additions.notice();
}

/** Nothing, when the person is done. */
async function change(client: Client, server: Server, catalog: McpCatalog): Promise<McpCatalog | undefined> {
  const { entries } = catalog;
  const [open, bound] = [
    entries.filter(({ state }) => state !== "bound"),
    entries.filter(({ state }) => state !== "quarantined"),
  ];
  const options: (Option<() => Promise<McpCatalog | undefined>> | false)[] = [
    open.length > 0 && {
      label: client.say("bindAll", open.length),
      value: () => bind(client, server, open, catalog).then(finished),
    },
    bound.length > 0 && {
      label: client.say("unbindAll"),
      value: () => client.additions.mcp.bind(server, bound).then(finished),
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
    after === catalog
      ? catalog
      : void client.surface.print(notice(`${server.name}: ${stateOf(client, after)}`, "good"));
  const title = `${server.name} · ${stateOf(client, catalog)}`;
  return (
    await client.surface.choose({ title, options: options.filter((each) => each !== false), searchable: true })
  )?.();
}

async function bind(
  client: Client,
  server: Server,
  entries: McpCatalogEntry[],
  before: McpCatalog,
): Promise<McpCatalog> {
  const effect = defaultEffect(server);
  // In the transcript, since a form may have no room for all of it.
  client.surface.print({ kind: "output", text: entries.map(describeItem).join("\n") });
  const chosen = await client.surface.choose<typeof effect | "no_capability">({
    title: client.say("bindThese", entries.length),
    options: [
      { label: client.say("bindEffect", effect), value: effect },
      { label: client.say("bindRead"), value: "read" },
      { label: client.say("leaveUnbound"), value: "no_capability" },
    ],
  });
  return chosen ? client.additions.mcp.bind(server, entries, chosen) : before;
}

/** The form is open while the server starts, so that Esc gives up. */
async function discover(client: Client, server: Server, login = false): Promise<McpCatalog | undefined> {
  const [{ surface }, over] = [client, new AbortController()];
  const { signal } = over;
  if (surface.interactive) {
    const options = [{ label: client.say("notNow"), value: true }];
    void surface.choose({ title: client.say("serverStarts", server.name), options, signal }).then(() => over.abort());
  }
  const onLogin = (url: string): void => surface.print(notice(["openToLogIn"]), { kind: "output", text: url });
  try {
    return await client.additions.mcp.discover(server, { onLogin, login, signal });
  } catch (error) {
    if (signal.aborted) return undefined;
    throw error;
  } finally {
    over.abort();
  }
}

function stateOf(client: Client, catalog: McpCatalog): string {
  return catalog.listedAtMs
    ? client.say("boundOf", countOf(catalog, "bound"), catalog.entries.length)
    : client.say("neverStarted");
}
