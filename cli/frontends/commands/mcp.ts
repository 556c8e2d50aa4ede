// qi mcp: declaring servers, looking at what they offer, and binding it.
import { existsSync, rmSync } from "node:fs";
import { join, relative } from "node:path";
import { stringify } from "smol-toml";
import type { McpCatalog, McpCatalogEntry } from "../../../proto/gen/qi/v1/mcp.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { type Discovering, defaultEffect, Mcp } from "../../client/mcp.ts";
import { type Found, untrustedOf } from "../../settings/extensions/discover.ts";
import { checkNoLinks } from "../../settings/extensions/links.ts";
import { nameOf, userFolder } from "../../settings/extensions/places.ts";
import { parseServer, type Server } from "../../settings/extensions/servers.ts";
import { pathsOf, workspaceOf } from "../../settings/flags.ts";
import { trust } from "../../settings/trust.ts";
import { addressOf, countOf, describeItem, serverJson } from "../../view/mcp.ts";
import { json, oneLine, table } from "../../view/text.ts";
import { surroundings } from "./extensions.ts";
import { cancellable, confirm, EXIT, type Invocation, print, warn, withQi } from "./invocation.ts";
import { declare } from "./mcp-flags.ts";

interface Desk {
  mcp: Mcp;
  found: Found;
  discovering: Discovering;
}

export function addServerCommand(invocation: Invocation, given: string, words: string[]): Promise<number> {
  const [{ flags, home }, workspace, name] = [invocation, workspaceOf(invocation), given.toLowerCase()];
  if (nameOf(name) !== name || name.includes(":"))
    throw new Refusal(
      "A server's name is up to 64 letters, digits, _ and -. Give it first: qi mcp add NAME -- COMMAND",
    );
  const scope = flags.scope === "project" ? "project" : "user";
  const path = join(scope === "project" ? join(workspace, ".qi/mcp") : userFolder(home, "mcp"), `${name}.toml`);
  if (existsSync(path))
    throw new Refusal(`There is already a server ${name}, in ${path}. To replace it, first: qi mcp remove ${name}`);
  if (scope === "project") checkNoLinks(workspace, path);
  const { file, variables } = declare(name, words, flags, workspace);
  const text = `${stringify(file).trim()}\n`;
  const server = parseServer({ kind: "mcp", name, path, scope }, text, workspace);
  return atDesk(invocation, async ({ mcp, found, discovering }) => {
    const catalog = await mcp.discover(server, { ...discovering, variables }).catch(async (error: unknown) => {
      if (!found.servers.some(({ id }) => id === server.id)) await mcp.forget(server);
      warn("Nothing was added.");
      throw error;
    });
    writeDurably(path, Buffer.from(text));
    if (scope === "project") trust(pathsOf(invocation, workspace), { name: relative(workspace, path), text });
    return show(invocation, server, catalog);
  });
}

export function listServersCommand(invocation: Invocation, name?: string): Promise<number> {
  return atDesk(invocation, async ({ mcp, found }) => {
    if (name) return show(invocation, named(found, name), await mcp.catalog(named(found, name)));
    const all = await Promise.all(found.servers.map(async (server) => [server, await mcp.catalog(server)] as const));
    if (invocation.flags.json) return print(json(all.map((each) => serverJson(...each))));
    if (all.length === 0)
      return print("No MCP servers. To add one: qi mcp add NAME -- COMMAND, or qi mcp add NAME URL");
    const rows = all.map(([server, catalog]) => [
      server.name,
      server.package ?? server.scope,
      ...(["bound", "quarantined", "changed"] as const).map((state) =>
        catalog.listedAtMs ? String(countOf(catalog, state)) : "-",
      ),
      addressOf(server),
    ]);
    print(table([["SERVER", "FROM", "BOUND", "QUARANTINED", "CHANGED", "ADDRESS"], ...rows]));
    const open = all.some(([, catalog]) => !catalog.listedAtMs || countOf(catalog, "bound") < catalog.entries.length);
    return print(`To see what one offers: qi mcp list SERVER${open ? ". To allow it: qi mcp bind SERVER" : ""}`);
  });
}

export function refreshCommand(invocation: Invocation, name: string, login = false): Promise<number> {
  return atDesk(invocation, async ({ mcp, found, discovering }) => {
    const server = named(found, name);
    if (login && !server.declaration.url)
      throw new Refusal(`${server.name} is a program, and has no login. Give it a secret with --env.`);
    let asked = false;
    const onLogin = (url: string): void => {
      asked = true;
      discovering.onLogin(url);
    };
    const catalog = await mcp.discover(server, { ...discovering, login, onLogin });
    if (login && !asked) warn(`${server.name} let Qi in without asking you to log in.`);
    return show(invocation, server, catalog);
  });
}

/** It binds the listing that the person has been shown, and starts the server only if there is none. */
export function bindCommand(invocation: Invocation, name: string, names: string[]): Promise<number> {
  const { flags } = invocation;
  return atDesk(invocation, async ({ mcp, found, discovering }) => {
    const server = named(found, name);
    const effect = flags.effect ?? defaultEffect(server);
    if (effect === "network" && !server.declaration.url)
      throw new Refusal(`${server.name} is a program, so its effect is execute or read.`);
    if (effect === "execute" && server.declaration.url)
      throw new Refusal(`${server.name} is at a URL, so its effect is network or read.`);
    const known = await mcp.catalog(server);
    const catalog = known.listedAtMs ? known : await mcp.discover(server, discovering);
    const chosen = among(server, catalog, names).filter(({ state }) => flags.effect || state !== "bound");
    const question = `${chosen.map(describeItem).join("\n")}\nBind these ${chosen.length}? A tool's call will ${effect === "read" ? "need no grant, and may be repeated" : `need the ${effect} grant`}.`;
    if (chosen.length > 0 && !(await confirm(invocation, question))) return EXIT.cancelled;
    return show(invocation, server, await mcp.bind(server, chosen, effect));
  });
}

export function unbindCommand(invocation: Invocation, name: string, names: string[]): Promise<number> {
  return atDesk(invocation, async ({ mcp, found }) => {
    const server = named(found, name);
    return show(invocation, server, await mcp.bind(server, among(server, await mcp.catalog(server), names)));
  });
}

export function removeServerCommand(invocation: Invocation, name: string): Promise<number> {
  return atDesk(invocation, async ({ mcp, found }) => {
    const untrusted = found.declared.flatMap(({ servers }) => servers);
    const server = named({ ...found, servers: [...found.servers, ...untrusted] }, name);
    const own = !server.package && server.path.endsWith(".toml");
    if (own && server.scope === "project") checkNoLinks(workspaceOf(invocation), server.path);
    await mcp.forget(server);
    if (own) rmSync(server.path);
    const rest = own
      ? ""
      : server.package
        ? ` The package ${server.package} still declares it.`
        : ` ${server.path} still declares it.`;
    return print(
      invocation.flags.json
        ? json({ name: server.name, declared: !own })
        : oneLine(`${server.name}: its bindings, secrets and login are deleted.${rest}`, 600),
    );
  });
}

async function atDesk(invocation: Invocation, work: (desk: Desk) => Promise<number | undefined>): Promise<number> {
  const { workspace, settings, found } = await surroundings(invocation);
  const onLogin = (url: string): void => warn(`To log in, open this address, if your browser has not:\n${url}`);
  return withQi(invocation, (qi) =>
    cancellable(async (signal) => {
      const mcp = new Mcp(qi, workspace, settings, invocation.environment);
      return (
        (await work({ mcp, found, discovering: { onLogin, signal, lent: invocation.flags.env } })) ?? EXIT.completed
      );
    }),
  );
}

function named(found: Found, name: string): Server {
  const server = found.servers.find((each) => each.name === nameOf(name));
  if (server) return server;
  const file = untrustedOf(found).find(({ servers }) => servers.some((each) => each.name === nameOf(name)));
  throw new Refusal(
    file
      ? `${name} is declared in ${file.name}. Review that first: qi trust`
      : `There is no MCP server ${name}. To see them: qi mcp list`,
  );
}

/** All of them, if none is named. */
function among(server: Server, { entries }: McpCatalog, names: string[]): McpCatalogEntry[] {
  const unknown = names.find((name) => !entries.some(({ item }) => item?.name === name));
  if (unknown)
    throw new Refusal(
      `${server.name} has listed nothing named ${unknown}. To ask it again: qi mcp refresh ${server.name}`,
    );
  return entries.filter(({ item }) => names.length === 0 || names.includes(item?.name ?? ""));
}

function show({ flags }: Invocation, server: Server, catalog: McpCatalog): undefined {
  if (flags.json) return print(json(serverJson(server, catalog)));
  if (!catalog.listedAtMs)
    return print(`${server.name} has never been started. To see what it offers: qi mcp refresh ${server.name}`);
  const rows = catalog.entries.map(({ item, state, capability }) => [
    item?.name ?? "",
    item?.kind ?? "",
    state === "bound" ? `bound: ${capability}` : state,
    oneLine(item?.description ?? "", 60),
  ]);
  print(table([["NAME", "KIND", "STATE", "DESCRIPTION"], ...rows]));
  const bound = countOf(catalog, "bound");
  const advice = bound < rows.length ? ` To allow ${bound ? "more" : "them"}: qi mcp bind ${server.name} [NAME…]` : "";
  return print(`${server.name}: ${bound} of ${rows.length} bound.${advice}`);
}
