// One connection to an MCP server, over a sandboxed process's stdio or over HTTP.

import type {
  Client,
  ElicitRequest,
  ElicitResult,
  OAuthClientProvider,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  Transport,
} from "@modelcontextprotocol/client";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { McpDeclaration } from "../../proto/gen/qi/v1/mcp.ts";
import type { Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { VERSION } from "../../proto/sys/build.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { isLoopback } from "../../proto/sys/loopback.ts";
import { quote } from "../../proto/sys/shell.ts";
import { logIfBug } from "../base/bugs.ts";
import { MAX_MCP_ITEMS } from "../base/limits.ts";
import { HttpClient } from "../network/http-client.ts";
import { routeVariablesOf } from "../network/upstream.ts";
import { type PipedProgram, startPipedProgram } from "../process/piped-program.ts";
import type { IsolatedSandbox, Sandboxes } from "../sandbox/sandboxes.ts";
import { shakeHands } from "./handshake.ts";
import { loadSdk } from "./load-sdk.ts";
import { makeLimitedFetch, makeLineReader } from "./message-limit.ts";

/** Environment variables that make npx and uvx use only their caches, for a server with no network. */
const OFFLINE_VARIABLES = { npm_config_offline: "true", UV_OFFLINE: "1" };
const TERMINATE_TIMEOUT_MS = 1000;

/** Says in which sandbox a stdio server runs. */
export interface ServerSandbox {
  sandboxes: Sandboxes;
  scope: Scope;
  sandbox: Sandbox;
  /** The directory for the server's private caches. */
  store: string;
}

export class Connection {
  readonly client: Client;
  /** The connection was closed because the server sent a message that is too large. */
  hasOverflowed = false;
  /** The HTTP transport. It is undefined for a stdio server. */
  http: StreamableHTTPClientTransport | SSEClientTransport | undefined;
  #local: { isolated: IsolatedSandbox; program: PipedProgram } | undefined;
  /** Sends this connection's HTTP requests, and those of its OAuth login. */
  readonly fetch: typeof fetch;
  readonly #httpClient: HttpClient;

  constructor(scope: Scope) {
    this.#httpClient = new HttpClient(routeVariablesOf(scope));
    this.fetch = makeLimitedFetch(this.#httpClient.fetch, this.#closeOnOverflow);
    this.client = new (loadSdk().Client)(
      { name: "qi", version: VERSION },
      { capabilities: { elicitation: { form: {} } }, listMaxPages: MAX_MCP_ITEMS },
    );
    this.client.setRequestHandler("elicitation/create", ({ params }) => answerWithDefaults(params));
  }

  get isOpen(): boolean {
    return this.client.transport !== undefined;
  }

  async start(
    declaration: McpDeclaration,
    where: ServerSandbox,
    provider: OAuthClientProvider | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const makeTransport = declaration.url
      ? (): Transport => this.#makeHttpTransport(declaration, provider)
      : await this.#spawn(declaration, where);
    await shakeHands(this.client, makeTransport, signal);
  }

  /** Whether the connection is open and, for a stdio server, its sandbox's layout is still up to date. */
  async isUsable(): Promise<boolean> {
    return this.isOpen && (await (this.#local?.isolated.isUpToDate() ?? true));
  }

  /** Closes the connection. For a stdio server, returns the tail of its stderr and its exit status. */
  async close(): Promise<string> {
    const { http, client } = this;
    if (this.isOpen && http && "terminateSession" in http) {
      const timer = setTimeout(() => void client.close(), TERMINATE_TIMEOUT_MS);
      await http.terminateSession().catch(logIfBug);
      clearTimeout(timer);
    }
    await Promise.allSettled([client.close(), this.#local?.program.close()]);
    this.#httpClient.close();
    return this.#local?.program.ended ?? "";
  }

  readonly #closeOnOverflow = (): void => {
    this.hasOverflowed = true;
    void this.client.close();
    void this.#local?.program.close();
  };

  #makeHttpTransport(
    { url: address, headers, sse }: McpDeclaration,
    authProvider: OAuthClientProvider | undefined,
  ): Transport {
    const url = URL.parse(address);
    const isSafe = url?.protocol === "https:" || (url?.protocol === "http:" && isLoopback(url.hostname));
    if (!url || !isSafe) throw new Refusal("Its URL must be https, or http on this machine.");
    const options = { authProvider, requestInit: { headers }, fetch: this.fetch };
    this.http = sse
      ? new (loadSdk().SSEClientTransport)(url, options)
      : this.#closeOnBrokenStream(new (loadSdk().StreamableHTTPClientTransport)(url, options));
    return this.http;
  }

  /**
   * Patches the transport to close the client when a request's stream ends without a response. The SDK would otherwise
   * wait for that request to time out.
   */
  #closeOnBrokenStream(transport: StreamableHTTPClientTransport): StreamableHTTPClientTransport {
    const send = transport.send.bind(transport);
    const unanswered = new Set<unknown>();
    transport.onmessage = (message): void => {
      const isResponse = "id" in message && !("method" in message);
      if (isResponse) unanswered.delete(message.id);
    };
    transport.send = (message, options): Promise<void> => {
      const isRequest = "id" in message && "method" in message;
      // The SDK reads the answer to its handshake request, `server/discover`, by itself, so that answer never passes
      // `onmessage`.
      if (!isRequest || message.method === "server/discover") return send(message, options);
      unanswered.add(message.id);
      const onRequestStreamEnd = (): void => {
        if (unanswered.has(message.id)) void this.client.close();
      };
      return send(message, { ...options, onRequestStreamEnd });
    };
    return transport;
  }

  /** Starts the program once, and returns a function that makes a transport to it. */
  async #spawn(
    { command, env, apart: startsInTmp }: McpDeclaration,
    { sandboxes, scope, sandbox, store }: ServerSandbox,
  ): Promise<() => Transport> {
    // The sandbox shows the paths that the server's command line and variables name.
    const audience = { kind: "server", commands: [...command, ...Object.values(env)].map(quote) } as const;
    const isolated = await sandboxes.openIsolated(withoutPassedVariables(scope), sandbox, { audience, store });
    const isOffline = !sandbox.network && sandbox.kind !== "host";
    const program = startPipedProgram(
      isolated,
      command,
      isOffline ? { ...OFFLINE_VARIABLES, ...env } : env,
      startsInTmp,
    );
    this.#local = { isolated, program };
    return openPipeTransports(program, this.#closeOnOverflow);
  }
}

/** Removes the secret variables that the user passed to commands and checks. A server gets only its own secrets. */
function withoutPassedVariables(scope: Scope): Scope {
  const kept = Object.entries(scope.environment).filter(([name]) => !scope.policy?.passedVariables.includes(name));
  return { ...scope, environment: Object.fromEntries(kept) };
}

/**
 * Returns a function that makes a transport to the program, which gets its output in place of the last one. Closing a
 * transport leaves the program running, since the SDK closes one when a server rejects its first handshake.
 */
function openPipeTransports({ input, output, ended }: PipedProgram, onTooLarge: () => void): () => Transport {
  let current: Transport | undefined;
  const deliverMessage = (line: string): void => {
    try {
      current?.onmessage?.(loadSdk().deserializeMessage(line));
    } catch (error) {
      // Many servers log to stdout, so a line that is not a JSON-RPC message is skipped.
      logIfBug(error);
    }
  };
  output.on("data", makeLineReader(deliverMessage, onTooLarge));
  return (): Transport => {
    const transport: Transport = {
      async start(): Promise<void> {
        current = transport;
        void ended.then(() => transport.close());
      },
      send: async (message): Promise<void> => void input.write(loadSdk().serializeMessage(message)),
      async close(): Promise<void> {
        if (current !== transport) return;
        current = undefined;
        transport.onclose?.();
      },
    };
    return transport;
  };
}

/**
 * Answers an elicitation request without asking the user. It is accepted with the defaults if every field has one, and
 * is otherwise declined.
 */
function answerWithDefaults(request: ElicitRequest["params"]): ElicitResult {
  const fields = "requestedSchema" in request ? Object.entries(request.requestedSchema.properties) : [];
  const defaults = fields.flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]]));
  const hasAllDefaults = fields.length > 0 && defaults.length === fields.length;
  return hasAllDefaults ? { action: "accept", content: Object.fromEntries(defaults) } : { action: "decline" };
}
