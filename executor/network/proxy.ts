// Qi's own HTTP proxy for a sandbox's commands. allow-list-proxy.ts and login-proxy.ts each say which requests it
// admits. It sends those on through the user's upstream proxy, if there is one, and never shows that proxy's login.

import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import { connect, type LookupFunction, type Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import type { Route } from "../../proto/gen/qi/v1/gateway.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { logIfBug } from "../base/bugs.ts";
import { MAX_PROXY_CONNECTIONS } from "../base/limits.ts";
import { ToolFailure } from "../base/results.ts";
import { bareHost } from "./addresses.ts";
import { admitResponseBody, createAgent, hasLogin, openTunnel, UpstreamFailure } from "./upstream.ts";

export interface ProxyServer {
  /** The path of its Unix socket, or its loopback port. */
  address: string | number;
  /** Returns why the upstream proxy could not be used, if that has happened since the last call. */
  takeUpstreamFailure(): string | undefined;
  close(): void;
}

/** How to reach a URL that has been admitted. A direct connection uses `lookup`, if there is one. */
export interface Destination {
  route: Route;
  lookup?: LookupFunction;
}

/** Throws if the request is not allowed. */
export type Admit = (url: URL, incoming: IncomingMessage) => Promise<Destination>;

/** The client has not given this proxy's own login. */
export class LoginRequired extends Error {}

const LOGIN_CHALLENGE = 'Basic realm="Qi"';

/** Without a `socket`, the proxy listens on a loopback port. */
export async function startProxyServer(admit: Admit, socket?: string): Promise<ProxyServer> {
  let upstreamFailure: string | undefined;
  const noteFailure = (error: unknown): void => {
    logIfBug(error);
    // A Refusal says that one of the terminal's variables cannot be used.
    if (error instanceof UpstreamFailure || error instanceof Refusal) upstreamFailure = error.message;
  };
  const connections = new Set<Duplex>();
  const server = createServer({ requestTimeout: 0 });
  server.on("request", (incoming, response) =>
    forward(admit, incoming, response).catch((error: unknown) => {
      if (response.destroyed) return logIfBug(error);
      noteFailure(error);
      if (!response.headersSent) response.writeHead(statusOf(error), headersOf(error));
      response.end(`Qi's proxy: ${messageOf(error)}\n`);
    }),
  );
  server.on("connect", (incoming, client, head) =>
    tunnel(admit, incoming, client, head).catch((error: unknown) => {
      if (client.destroyed) return logIfBug(error);
      noteFailure(error);
      const headers = Object.entries(headersOf(error)).map(([name, value]) => `${name}: ${value}\r\n`);
      client.end(`HTTP/1.1 ${statusOf(error)} Refused by Qi\r\n${headers.join("")}\r\n${messageOf(error)}\n`);
    }),
  );
  server.on("connection", (client) => {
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
    takeUpstreamFailure(): string | undefined {
      const failure = upstreamFailure;
      upstreamFailure = undefined;
      return failure;
    },
    close(): void {
      server.close();
      for (const client of connections) client.destroy();
    },
  };
}

async function tunnel(admit: Admit, incoming: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
  const clientGone = new AbortController();
  client.on("close", () => clientGone.abort());
  const url = new URL(`https://${incoming.url}`);
  const { route, lookup } = await admit(url, incoming);
  const { signal } = clientGone;
  const server = route.proxy ? await openTunnel(url, route, signal) : await connectDirectly(url, lookup, signal);
  client.write("HTTP/1.1 200 Connected\r\n\r\n");
  server.write(head);
  pipeline(client, server, client, () => server.destroy());
}

async function connectDirectly(url: URL, lookup: LookupFunction | undefined, signal: AbortSignal): Promise<Socket> {
  const server = connect({ host: bareHost(url), port: Number(url.port || 443), lookup, allowHalfOpen: true });
  await once(server, "connect", { signal }).catch((error: unknown) => {
    server.on("error", () => {}).destroy();
    throw error;
  });
  return server;
}

async function forward(admit: Admit, incoming: IncomingMessage, response: ServerResponse): Promise<void> {
  const url = new URL(incoming.url ?? "");
  const { route, lookup } = await admit(url, incoming);
  // A proxy may answer TRACE itself, by sending the request back with its Proxy-Authorization header.
  if (incoming.method === "TRACE" && hasLogin(route)) {
    throw new ToolFailure("URL_NOT_ALLOWED", "TRACE is not sent through a proxy with a login.", { outcome: "denied" });
  }
  const kept = Object.entries(incoming.headers).filter(([name]) => !/^(proxy-.*|connection|expect)$/.test(name));
  // The Host header is overwritten, so that a client cannot reach another virtual host on an allowed server.
  const headers = { ...Object.fromEntries(kept), host: url.host };
  const agent = createAgent(url, route, { lookup });
  response.on("close", () => agent.destroy());
  const outgoing = request(url, { method: incoming.method, headers, agent }).on("error", () => {});
  incoming.pipe(outgoing);
  const [answer] = (await once(outgoing, "response")) as [IncomingMessage];
  const status = answer.statusCode ?? 502;
  if (admitResponseBody(url, route, status)) {
    pipeline(answer, response.writeHead(status, answer.rawHeaders), () => {});
    return;
  }
  // A client needs this header to log in to the server.
  const challenge = answer.headers["www-authenticate"];
  if (challenge) response.setHeader("www-authenticate", challenge);
  response.writeHead(status).end();
}

function statusOf(error: unknown): number {
  if (error instanceof LoginRequired) return 407;
  return error instanceof ToolFailure && error.result.outcome === "denied" ? 403 : 502;
}

function headersOf(error: unknown): Record<string, string> {
  const headers = { "content-type": "text/plain", connection: "close" };
  return error instanceof LoginRequired ? { ...headers, "proxy-authenticate": LOGIN_CHALLENGE } : headers;
}
