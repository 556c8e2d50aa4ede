// How requests leave. The gateway has no environment of its own, so the proxy and the authorities
// are those of the terminal that started the Run, and no SDK has an ambient key or header to find.
import { Agent as HttpAgent, request } from "node:http";
import { Agent as HttpsAgent, request as secureRequest } from "node:https";
import type { Socket } from "node:net";
import { rootCertificates } from "node:tls";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";
import { Headers, type RequestInit, Response } from "node-fetch";
import type { Route } from "../proto/gen/qi/v1/gateway.ts";
import { VERSION } from "../proto/sys/build.ts";

export type { Response };
export type Fetch = (url: string, init?: RequestInit) => Promise<Response>;

export const USER_AGENT: string = `qi/${VERSION}`;
/** Retries are the kernel's, and the timeouts are the gateway's. */
export const SDK_OPTIONS = { maxRetries: 0, timeout: 2_147_483_647 } as const;
/** With the kernel's retries, a host that never answers is given up within a minute. */
const CONNECT_TIMEOUT_MS = 5000;
const IDLE_CONNECTION_MS = 30_000;
const NO_ANSWER = "no answer came";

/**
 * Node's own fetch spends milliseconds a call on web streams, and gives up after five silent minutes;
 * node-fetch's spends one. The key is for this origin alone, and this follows no redirect.
 */
export function createFetch(baseUrl: string, route: Route | undefined): Fetch {
  const agent = createAgent(baseUrl.startsWith("https:"), route);
  return (address, { method, headers, body, signal, size } = {}) =>
    new Promise((resolve, reject) => {
      if (signal?.aborted) throw new Error(NO_ANSWER);
      const url = new URL(address);
      const sent = { ...Object.fromEntries(new Headers(headers)), "accept-encoding": "identity" };
      const outgoing = (url.protocol === "https:" ? secureRequest : request)(url, { agent, method, headers: sent });
      // Node's own `signal` does not end a wait for a proxy, and can raise an error on a socket that nobody listens to.
      const giveUp = (): void => {
        reject(new Error(NO_ANSWER));
        outgoing.destroy();
      };
      signal?.addEventListener("abort", giveUp);
      outgoing
        .on("response", (incoming) => {
          const answer = { status: incoming.statusCode, headers: incoming.headers as Record<string, string>, size };
          resolve(new Response(incoming, answer));
        })
        .on("error", reject)
        .on("close", () => {
          signal?.removeEventListener("abort", giveUp);
          reject(new Error(NO_ANSWER));
        })
        .end(body instanceof URLSearchParams ? String(body) : body);
    });
}

function createAgent(secure: boolean, { proxy, authorities }: Partial<Route> = {}): HttpAgent {
  const trust = authorities ? { ca: [...rootCertificates, authorities] } : {};
  const options = { keepAlive: true, timeout: IDLE_CONNECTION_MS, ...trust };
  if (!proxy) {
    const agent = new (secure ? HttpsAgent : HttpAgent)(options) as HttpAgent & {
      createConnection(...args: unknown[]): Socket;
    };
    const create = agent.createConnection.bind(agent);
    return Object.assign(agent, { createConnection: (...args: unknown[]): Socket => impatient(create(...args)) });
  }
  const agent = secure ? new HttpsProxyAgent(proxy, options) : new HttpProxyAgent(proxy, options);
  const connect = agent.connect.bind(agent) as (request: unknown, target: object) => Promise<Socket>;
  // The agent's own options serve only the connection to the proxy.
  return Object.assign(agent, {
    connect: (request: unknown, target: object) => connect(request, { ...target, ...trust }),
  });
}

function impatient(socket: Socket): Socket {
  const timer = setTimeout(
    () => socket.destroy(new Error(`no connection within ${CONNECT_TIMEOUT_MS} ms`)),
    CONNECT_TIMEOUT_MS,
  );
  socket.once("lookup", () => timer.refresh());
  return socket.once("connect", () => clearTimeout(timer)).once("close", () => clearTimeout(timer));
}
