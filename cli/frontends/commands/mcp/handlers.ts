// The handlers of `qi mcp`. A server's catalog lists its tools, prompts and resources. Each item is "quarantined"
// (hidden from the model) until the user approves ("binds") it, and is "changed" if its definition has changed since.
// An item's "effect" here is the capability that calling it needs.

import { existsSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { stringify } from "smol-toml";
import type { McpCatalog, McpCatalogEntry } from "../../../../proto/gen/qi/v1/mcp.ts";
import { writeDurably } from "../../../../proto/sys/disk.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import {
  createMcpClient,
  type DiscoveryOptions,
  defaultCapability,
  type MCP_CAPABILITIES,
  type McpClient,
  serverAddress,
} from "../../../client/mcp.ts";
import { type FoundExtensions, listUntrustedFiles } from "../../../settings/extensions/found.ts";
import { checkNoLinks } from "../../../settings/extensions/links.ts";
import { normalizeName, userFolder } from "../../../settings/extensions/places.ts";
import { type McpServerConfig, parseServer } from "../../../settings/extensions/servers.ts";
import { pathsOf, resolveWorkspace } from "../../../settings/flags.ts";
import { recordTrust } from "../../../settings/trust.ts";
import { countInState, describeItem, serverJson } from "../../../view/mcp.ts";
import { formatTable, json, oneLine } from "../../../view/text.ts";
import { confirm, EXIT, type Invocation, print, warn, withConnection, withStopSignals } from "../invocation.ts";
import { readHeadlessSetup } from "../local-settings.ts";
import { buildDeclaration, type DeclarationFlags } from "./declaration.ts";

const COUNTED_STATES = ["bound", "quarantined", "changed"] as const;

interface McpContext {
  mcp: McpClient;
  extensions: FoundExtensions;
  discoveryOptions: DiscoveryOptions;
}

interface McpFlags extends DeclarationFlags {
  effect?: (typeof MCP_CAPABILITIES)[number];
  yes?: boolean;
}

export function addServerCommand(
  invocation: Invocation<McpFlags>,
  typedName: string,
  urlOrCommand: string[],
): Promise<number> {
  const { flags, home } = invocation;
  const workspace = resolveWorkspace(invocation);
  const name = typedName.toLowerCase();
  if (normalizeName(name) !== name || name.includes(":"))
    throw new Refusal(
      "A server's name is up to 64 letters, digits, _ and -. Give it first: qi mcp add NAME -- COMMAND",
    );
  const scope = flags.scope === "project" ? "project" : "user";
  const path = join(scope === "project" ? join(workspace, ".qi/mcp") : userFolder(home, "mcp"), `${name}.toml`);
  if (existsSync(path))
    throw new Refusal(`There is already a server ${name}, in ${path}. To replace it, first: qi mcp remove ${name}`);
  if (scope === "project") checkNoLinks(workspace, path);
  const { file, variables } = buildDeclaration(name, urlOrCommand, flags, workspace);
  const text = `${stringify(file).trim()}\n`;
  const server = parseServer({ kind: "mcp", name, path, scope }, text, workspace);
  return withMcpContext(invocation, async ({ mcp, extensions, discoveryOptions }) => {
    const catalog = await mcp.discover(server, { ...discoveryOptions, variables }).catch(async (error: unknown) => {
      // Delete the secrets that discovery stored, unless an existing server has the same id and still needs them.
      if (!extensions.servers.some(({ id }) => id === server.id)) await mcp.forget(server);
      warn("Nothing was added.");
      throw error;
    });
    writeDurably(path, Buffer.from(text));
    if (scope === "project") recordTrust(pathsOf(invocation, workspace), { name: relative(workspace, path), text });
    return showCatalog(invocation, server, catalog);
  });
}

export function listServersCommand(invocation: Invocation<McpFlags>, name?: string): Promise<number> {
  return withMcpContext(invocation, async ({ mcp, extensions }) => {
    if (name) {
      const server = findServer(extensions, name);
      return showCatalog(invocation, server, await mcp.catalog(server));
    }
    const listings = await Promise.all(
      extensions.servers.map(async (server) => ({ server, catalog: await mcp.catalog(server) })),
    );
    return showServers(invocation, listings);
  });
}

function showServers({ flags }: Invocation, listings: { server: McpServerConfig; catalog: McpCatalog }[]): undefined {
  if (flags.json) return print(json(listings.map(({ server, catalog }) => serverJson(server, catalog))));
  if (listings.length === 0)
    return print("No MCP servers. To add one: qi mcp add NAME -- COMMAND, or qi mcp add NAME URL");
  const rows = listings.map(({ server, catalog }) => {
    const counts = COUNTED_STATES.map((state) => (catalog.listedAtMs ? String(countInState(catalog, state)) : "-"));
    return [server.name, server.package ?? server.scope, ...counts, serverAddress(server)];
  });
  print(formatTable([["SERVER", "FROM", "BOUND", "QUARANTINED", "CHANGED", "ADDRESS"], ...rows]));
  const hasUnbound = listings.some(
    ({ catalog }) => !catalog.listedAtMs || countInState(catalog, "bound") < catalog.entries.length,
  );
  return print(`To see what one offers: qi mcp list SERVER${hasUnbound ? ". To allow it: qi mcp bind SERVER" : ""}`);
}

export function refreshCommand(invocation: Invocation<McpFlags>, name: string): Promise<number> {
  return rediscover(invocation, name, { login: false });
}

export function serverLoginCommand(invocation: Invocation<McpFlags>, name: string): Promise<number> {
  return rediscover(invocation, name, { login: true });
}

function rediscover(invocation: Invocation<McpFlags>, name: string, { login }: { login: boolean }): Promise<number> {
  return withMcpContext(invocation, async ({ mcp, extensions, discoveryOptions }) => {
    const server = findServer(extensions, name);
    if (login && !server.declaration.url)
      throw new Refusal(`${server.name} is a program, and has no login. Give it a secret with --env.`);
    let wasLoginRequested = false;
    const onLogin = (url: string): void => {
      wasLoginRequested = true;
      discoveryOptions.onLogin(url);
    };
    const catalog = await mcp.discover(server, { ...discoveryOptions, login, onLogin });
    if (login && !wasLoginRequested) warn(`${server.name} let Qi in without asking you to log in.`);
    return showCatalog(invocation, server, catalog);
  });
}

/**
 * Binds items from the stored catalog, which the user has seen. It starts the server only if there is no catalog yet.
 */
export function bindCommand(invocation: Invocation<McpFlags>, name: string, names: string[]): Promise<number> {
  const { flags } = invocation;
  return withMcpContext(invocation, async ({ mcp, extensions, discoveryOptions }) => {
    const server = findServer(extensions, name);
    const effect = flags.effect ?? defaultCapability(server);
    if (effect === "network" && !server.declaration.url)
      throw new Refusal(`${server.name} is a program, so its effect is execute or read.`);
    if (effect === "execute" && server.declaration.url)
      throw new Refusal(`${server.name} is at a URL, so its effect is network or read.`);
    const storedCatalog = await mcp.catalog(server);
    const catalog = storedCatalog.listedAtMs ? storedCatalog : await mcp.discover(server, discoveryOptions);
    // Items that are already bound are bound again only to change the capability that they need (--effect).
    const chosen = pickEntries(server, catalog, names).filter(({ state }) => flags.effect || state !== "bound");
    const requirement = effect === "read" ? "need no grant, and may be repeated" : `need the ${effect} grant`;
    const question = `${chosen.map(describeItem).join("\n")}\nBind these ${chosen.length}? A tool's call will ${requirement}.`;
    if (chosen.length > 0 && !(await confirm(invocation, question))) return EXIT.cancelled;
    return showCatalog(invocation, server, await mcp.bind(server, chosen, effect));
  });
}

export function unbindCommand(invocation: Invocation<McpFlags>, name: string, names: string[]): Promise<number> {
  return withMcpContext(invocation, async ({ mcp, extensions }) => {
    const server = findServer(extensions, name);
    const chosen = pickEntries(server, await mcp.catalog(server), names);
    // Calling `bind` without an `effect` removes the bindings.
    return showCatalog(invocation, server, await mcp.bind(server, chosen));
  });
}

export function removeServerCommand(invocation: Invocation<McpFlags>, name: string): Promise<number> {
  return withMcpContext(invocation, async ({ mcp, extensions }) => {
    const untrusted = extensions.declared.flatMap(({ servers }) => servers);
    const server = findServer({ ...extensions, servers: [...extensions.servers, ...untrusted] }, name);
    const isOwnFile = !server.package && server.path.endsWith(".toml");
    if (isOwnFile && server.scope === "project") checkNoLinks(resolveWorkspace(invocation), server.path);
    await mcp.forget(server);
    if (isOwnFile) rmSync(server.path);
    if (invocation.flags.json) return print(json({ name: server.name, declared: !isOwnFile }));
    const declarer = server.package ? `The package ${server.package}` : server.path;
    const note = isOwnFile ? "" : ` ${declarer} still declares it.`;
    return print(oneLine(`${server.name}: its bindings, secrets and login are deleted.${note}`, 600));
  });
}

async function withMcpContext(
  invocation: Invocation<McpFlags>,
  work: (context: McpContext) => Promise<number | undefined>,
): Promise<number> {
  const setup = await readHeadlessSetup(invocation);
  const { extensions } = setup;
  const onLogin = (url: string): void => warn(`To log in, open this address, if your browser has not:\n${url}`);
  return withConnection(invocation, (qi) =>
    withStopSignals(async (signal) => {
      const mcp = createMcpClient(qi, setup);
      // `lent` names the environment variables that the user lets a package's server have.
      const discoveryOptions = { onLogin, signal, lent: invocation.flags.env };
      const exitCode = await work({ mcp, extensions, discoveryOptions });
      return exitCode ?? EXIT.completed;
    }),
  );
}

function findServer(extensions: FoundExtensions, name: string): McpServerConfig {
  const isNamed = (server: McpServerConfig): boolean => server.name === normalizeName(name);
  const server = extensions.servers.find(isNamed);
  if (server) return server;
  const file = listUntrustedFiles(extensions).find(({ servers }) => servers.some(isNamed));
  if (file) throw new Refusal(`${name} is declared in ${file.name}. Review that first: qi trust`);
  throw new Refusal(`There is no MCP server ${name}. To see them: qi mcp list`);
}

/** Returns the named entries, or all of them if none is named. */
function pickEntries(server: McpServerConfig, { entries }: McpCatalog, names: string[]): McpCatalogEntry[] {
  const unknown = names.find((name) => !entries.some(({ item }) => item?.name === name));
  if (unknown)
    throw new Refusal(
      `${server.name} has listed nothing named ${unknown}. To ask it again: qi mcp refresh ${server.name}`,
    );
  return entries.filter(({ item }) => names.length === 0 || names.includes(item?.name ?? ""));
}

function showCatalog({ flags }: Invocation<McpFlags>, server: McpServerConfig, catalog: McpCatalog): undefined {
  if (flags.json) return print(json(serverJson(server, catalog)));
  if (!catalog.listedAtMs)
    return print(`${server.name} has never been started. To see what it offers: qi mcp refresh ${server.name}`);
  const rows = catalog.entries.map(({ item, state, capability }) => [
    item?.name ?? "",
    item?.kind ?? "",
    state === "bound" ? `bound: ${capability}` : state,
    oneLine(item?.description ?? "", 60),
  ]);
  print(formatTable([["NAME", "KIND", "STATE", "DESCRIPTION"], ...rows]));
  const bound = countInState(catalog, "bound");
  const advice = bound < rows.length ? ` To allow ${bound ? "more" : "them"}: qi mcp bind ${server.name} [NAME…]` : "";
  return print(`${server.name}: ${bound} of ${rows.length} bound.${advice}`);
}
