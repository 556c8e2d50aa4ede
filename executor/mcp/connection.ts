// One connection to a server: over a sandboxed program's pipes, or over HTTP.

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
import { quote } from "../../proto/sys/shell.ts";
import { logIfBug } from "../base/bugs.ts";
import { MAX_MCP_ITEMS, MAX_PIPED_LINE_BYTES, MCP_START_MS } from "../base/limits.ts";
import { type PipedProgram, startPipedProgram } from "../process/piped-program.ts";
import type { IsolatedSandbox, Sandboxes } from "../sandbox/sandboxes.ts";
import { loadSdk } from "./load-sdk.ts";

/** With no network, a launcher such as npx or uvx has to make do with what it has. */
const OFFLINE = { npm_config_offline: "true", UV_OFFLINE: "1" };
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const TERMINATE_TIMEOUT_MS = 1000;

/** Says in which sandbox a stdio server runs. */
export interface ServerSandbox {
  sandboxes: Sandboxes;
  scope: Scope;
  sandbox: Sandbox;
  store: string;
}

export class Connection {
  readonly client: Client;
  isOpen = true;
  /** Only a server at a URL has this transport. */
  http: StreamableHTTPClientTransport | SSEClientTransport | undefined;
  #local: { isolated: IsolatedSandbox; program: PipedProgram } | undefined;

  constructor() {
    this.client = new (loadSdk().Client)(
      { name: "qi", version: VERSION },
      { capabilities: { elicitation: { form: {} } }, listMaxPages: MAX_MCP_ITEMS },
    );
    this.client.setRequestHandler("elicitation/create", ({ params }) => answerWithDefaults(params));
    this.client.onclose = (): void => {
      this.isOpen = false;
    };
  }

  async start(
    declaration: McpDeclaration,
    where: ServerSandbox,
    provider: OAuthClientProvider | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const transport = declaration.url ? this.#dial(declaration, provider) : await this.#spawn(declaration, where);
    await this.client.connect(transport, { signal, timeout: MCP_START_MS });
  }

  /** Whether the connection is open, and a stdio server's sandbox still protects all that a new one would. */
  async isUsable(): Promise<boolean> {
    return this.isOpen && (await (this.#local?.isolated.isUpToDate() ?? true));
  }

  /** Returns the last that a stdio server printed on stderr, and how it ended. */
  async close(): Promise<string> {
    const { http, client } = this;
    if (this.isOpen && http && "terminateSession" in http) {
      const timer = setTimeout(() => void client.close(), TERMINATE_TIMEOUT_MS);
      await http.terminateSession().catch(logIfBug);
      clearTimeout(timer);
    }
    await Promise.allSettled([client.close(), this.#local?.program.close()]);
    return this.#local?.program.ended ?? "";
  }

  #dial({ url: address, headers, sse }: McpDeclaration, authProvider: OAuthClientProvider | undefined): Transport {
    const url = URL.parse(address);
    const isSafe = url?.protocol === "https:" || (url?.protocol === "http:" && LOOPBACK.test(url.hostname));
    if (!url || !isSafe) throw new Refusal("Its URL must be https, or http on this machine.");
    const options = { authProvider, requestInit: { headers } };
    this.http = sse
      ? new (loadSdk().SSEClientTransport)(url, options)
      : this.#closeOnBrokenStream(new (loadSdk().StreamableHTTPClientTransport)(url, options));
    return this.http;
  }

  /**
   * Closes the client when a request's stream ends with no answer. The library would leave that request to time out.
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
      if (!isRequest) return send(message, options);
      unanswered.add(message.id);
      const onRequestStreamEnd = (): void => {
        if (unanswered.has(message.id)) void this.client.close();
      };
      return send(message, { ...options, onRequestStreamEnd });
    };
    return transport;
  }

  async #spawn(
    { command, env, apart: startsInTmp }: McpDeclaration,
    { sandboxes, scope, sandbox, store }: ServerSandbox,
  ): Promise<Transport> {
    const audience = { kind: "server", commands: [...command, ...Object.values(env)].map(quote) } as const;
    const isolated = await sandboxes.openIsolated(withoutPassedVariables(scope), sandbox, { audience, store });
    const isOffline = !sandbox.network && sandbox.kind !== "host";
    const program = startPipedProgram(isolated, command, isOffline ? { ...OFFLINE, ...env } : env, startsInTmp);
    this.#local = { isolated, program };
    return pipeTransport(program);
  }
}

/** Passed variables are for commands and checks. A server gets only the secrets of its own declaration. */
function withoutPassedVariables(scope: Scope): Scope {
  const kept = Object.entries(scope.environment).filter(([name]) => !scope.policy?.passedVariables.includes(name));
  return { ...scope, environment: Object.fromEntries(kept) };
}

function pipeTransport({ input, output, ended, close }: PipedProgram): Transport {
  const buffer = new (loadSdk().ReadBuffer)({ maxBufferSize: MAX_PIPED_LINE_BYTES });
  const deliverMessages = (): void => {
    // Each round takes one line off the buffer, whether or not it is valid.
    for (;;) {
      try {
        const message = buffer.readMessage();
        if (!message) return;
        transport.onmessage?.(message);
      } catch (error) {
        // Many servers log to their output, so a line that is no message is skipped.
        logIfBug(error);
      }
    }
  };
  const transport: Transport = {
    async start(): Promise<void> {
      output.on("data", (chunk: Buffer) => {
        try {
          buffer.append(chunk);
        } catch (error) {
          // The line is too long.
          logIfBug(error);
          void close();
          return;
        }
        deliverMessages();
      });
      void ended.then(() => transport.onclose?.());
    },
    send: async (message): Promise<void> => void input.write(loadSdk().serializeMessage(message)),
    close: async (): Promise<void> => void (await close()),
  };
  return transport;
}

/**
 * Answers a server's form without asking anyone. It goes back with its defaults if every field has one, and is
 * otherwise declined.
 */
function answerWithDefaults(request: ElicitRequest["params"]): ElicitResult {
  const fields = "requestedSchema" in request ? Object.entries(request.requestedSchema.properties) : [];
  const defaults = fields.flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]]));
  const whole = fields.length > 0 && defaults.length === fields.length;
  return whole ? { action: "accept", content: Object.fromEntries(defaults) } : { action: "decline" };
}
