// An HTTP proxy that connects only to the hosts on an allow-list. It is the only network access of a sandbox whose
// network grant has such a list.

import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { connect, isIP, type LookupFunction } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { findHostEntry } from "../../proto/domain/path-patterns.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import { logIfBug } from "../base/bugs.ts";
import { MAX_PROXY_CONNECTIONS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { type AddressClass, bareHost, pinAddress, type Resolver, systemResolver } from "./addresses.ts";

export interface AllowListProxy {
  address: string | number;
  /** Returns the hosts that were asked for since the last call, and are not on the list. */
  takeRefused(): string[];
  close(): void;
}

/** Checks a URL against the allow-list and resolves its host. Throws if it is not allowed. */
type Admit = (address: string) => Promise<{ url: URL; lookup: LookupFunction }>;

const MAX_REFUSED_HOSTS = 8;

/**
 * Returns the classes of address that a host may resolve to, given the allow-list entry that matched it. An exact name
 * may resolve to a private address, since package mirrors often have one. A wildcard match must be public, since anyone
 * might control such a name. Only "localhost" or an IP address may reach this machine.
 */
export function allowedClassesFor(entry: string, url: URL): AddressClass[] {
  if (entry.startsWith("*")) return ["public"];
  return isIP(bareHost(url)) || url.hostname === "localhost" ? ["public", "private", "local"] : ["public", "private"];
}

/** Without a `socket`, the proxy listens on a loopback port. */
export async function startProxy(
  hosts: readonly string[],
  socket?: string,
  resolve: Resolver = systemResolver,
): Promise<AllowListProxy> {
  const refused = new Set<string>();
  const admit: Admit = async (address) => {
    const url = new URL(address);
    const entry = findHostEntry(hosts, url);
    if (entry) return { url, lookup: await pinAddress(url, allowedClassesFor(entry, url), resolve) };
    if (refused.size < MAX_REFUSED_HOSTS) refused.add(url.host);
    throw new ToolFailure("HOST_NOT_ALLOWED", `${url.host} is not on the allow-list.`, { outcome: "denied" });
  };
  const connections = new Set<Duplex>();
  const server = createServer({ requestTimeout: 0 }, (incoming, response) => void forward(admit, incoming, response))
    .on("connect", (incoming, client, head) => void tunnel(admit, incoming, client, head))
    .on("connection", (client) => {
      connections.add(client);
      // Errors from a client that disconnects are ignored.
      client.on("error", () => {});
      client.on("close", () => connections.delete(client));
    });
  server.maxConnections = MAX_PROXY_CONNECTIONS;
  await once(socket ? server.listen(socket) : server.listen(0, "127.0.0.1"), "listening");
  const address = server.address();
  return {
    address: typeof address === "string" ? address : (address?.port ?? 0),
    takeRefused(): string[] {
      const all = [...refused];
      refused.clear();
      return all;
    },
    close(): void {
      server.close();
      for (const client of connections) client.destroy();
    },
  };
}

async function tunnel(admit: Admit, incoming: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  try {
    const { url, lookup } = await admit(`https://${incoming.url}`);
    const server = connect({ host: bareHost(url), port: Number(url.port || 443), lookup, allowHalfOpen: true });
    client.on("close", () => server.destroy());
    await once(server, "connect");
    client.write("HTTP/1.1 200 Connected\r\n\r\n");
    server.write(head);
    pipeline(client, server, client, () => server.destroy());
  } catch (error) {
    logIfBug(error);
    client.end(`HTTP/1.1 ${statusOf(error)} Refused by Qi\r\nConnection: close\r\n\r\n${messageOf(error)}\n`);
  }
}

async function forward(admit: Admit, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  try {
    const { url, lookup } = await admit(incoming.url ?? "");
    const headers = Object.entries(incoming.headers).filter(([name]) => !/^(proxy-.*|connection|expect)$/.test(name));
    // The Host header is overwritten, so that a client cannot reach another virtual host on an allowed server.
    const options = { method: incoming.method, headers: { ...Object.fromEntries(headers), host: url.host }, lookup };
    const outgoing = request(url, { ...options, agent: false }).on("error", () => {});
    response.on("close", () => outgoing.destroy());
    incoming.pipe(outgoing);
    const [answer]: IncomingMessage[] = await once(outgoing, "response");
    if (answer) pipeline(answer, response.writeHead(answer.statusCode ?? 502, answer.rawHeaders), () => {});
  } catch (error) {
    logIfBug(error);
    if (!response.headersSent) response.writeHead(statusOf(error), { "content-type": "text/plain" });
    response.end(`Qi's proxy: ${messageOf(error)}\n`);
  }
}

function statusOf(error: unknown): number {
  return error instanceof ToolFailure && error.result.outcome === "denied" ? 403 : 502;
}
