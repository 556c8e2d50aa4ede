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
import { MAX_MCP_ITEMS, MAX_PIPED_LINE_BYTES, MCP_START_MS } from "../base/limits.ts";
import { type Piped, startPiped } from "../sandbox/piped.ts";
import type { Apart, Sandboxes } from "../sandbox/sandboxes.ts";
import { sdk } from "./library.ts";

/** With no network, a launcher such as npx or uvx has to make do with what it has. */
const OFFLINE = { npm_config_offline: "true", UV_OFFLINE: "1" };
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;
const FAREWELL_MS = 1000;

/** Where a stdio server runs. */
export interface Place {
  sandboxes: Sandboxes;
  scope: Scope;
  sandbox: Sandbox;
  store: string;
}

export class Connection {
  readonly client: Client;
  open = true;
  /** There for a server at a URL. */
  http: StreamableHTTPClientTransport | SSEClientTransport | undefined;
  #local: { apart: Apart; piped: Piped } | undefined;

  constructor() {
    this.client = new (sdk().Client)(
      { name: "qi", version: VERSION },
      { capabilities: { elicitation: { form: {} } }, listMaxPages: MAX_MCP_ITEMS },
    );
    this.client.setRequestHandler("elicitation/create", ({ params }) => withDefaults(params));
    this.client.onclose = (): void => {
      this.open = false;
    };
  }

  async start(
    declaration: McpDeclaration,
    place: Place,
    provider: OAuthClientProvider | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const transport = declaration.url ? this.#dial(declaration, provider) : await this.#spawn(declaration, place);
    await this.client.connect(transport, { signal, timeout: MCP_START_MS });
  }

  async fits(): Promise<boolean> {
    return this.open && (await (this.#local?.apart.fits() ?? true));
  }

  /** Returns what a stdio server said last. */
  async close(): Promise<string> {
    const { http, client } = this;
    if (this.open && http && "terminateSession" in http) {
      const impatience = setTimeout(() => void client.close(), FAREWELL_MS);
      await http.terminateSession().catch(() => {});
      clearTimeout(impatience);
    }
    await Promise.allSettled([client.close(), this.#local?.piped.close()]);
    return this.#local?.piped.ended ?? "";
  }

  #dial({ url: address, headers, sse }: McpDeclaration, authProvider: OAuthClientProvider | undefined): Transport {
    const url = URL.parse(address);
    if (!url || !(url.protocol === "https:" || (url.protocol === "http:" && LOOPBACK.test(url.hostname))))
      throw new Refusal("Its URL must be https, or http on this machine.");
    const options = { authProvider, requestInit: { headers } };
    this.http = sse
      ? new (sdk().SSEClientTransport)(url, options)
      : this.#watched(new (sdk().StreamableHTTPClientTransport)(url, options));
    return this.http;
  }

  /** Left alone, a request whose stream has broken for good would only time out. */
  #watched(transport: StreamableHTTPClientTransport): StreamableHTTPClientTransport {
    const [send, waiting] = [transport.send.bind(transport), new Set<unknown>()];
    transport.onmessage = (message): void =>
      void ("id" in message && !("method" in message) && waiting.delete(message.id));
    transport.send = (message, options): Promise<void> => {
      if (!("id" in message && "method" in message)) return send(message, options);
      waiting.add(message.id);
      const onRequestStreamEnd = (): void => void (waiting.has(message.id) && this.client.close());
      return send(message, { ...options, onRequestStreamEnd });
    };
    return transport;
  }

  async #spawn(
    { command, env, apart: away }: McpDeclaration,
    { sandboxes, scope, sandbox, store }: Place,
  ): Promise<Transport> {
    const audience = { kind: "server", commands: [...command, ...Object.values(env)].map(quote) } as const;
    const apart = await sandboxes.openApart(withoutPassedVariables(scope), sandbox, { audience, store });
    const piped = startPiped(
      apart,
      command,
      { ...(!sandbox.network && sandbox.kind !== "host" && OFFLINE), ...env },
      away,
    );
    this.#local = { apart, piped };
    return overPipes(piped);
  }
}

/** --pass-env is for commands and checks. A server gets only the secrets of its own declaration. */
function withoutPassedVariables(scope: Scope): Scope {
  const kept = Object.entries(scope.environment).filter(([name]) => !scope.policy?.passedVariables.includes(name));
  return { ...scope, environment: Object.fromEntries(kept) };
}

function overPipes({ input, output, ended, close }: Piped): Transport {
  const buffer = new (sdk().ReadBuffer)({ maxBufferSize: MAX_PIPED_LINE_BYTES });
  const take = (chunk: Buffer): void => {
    buffer.append(chunk);
    for (let more = true; more; ) {
      try {
        const message = buffer.readMessage();
        if (message) transport.onmessage?.(message);
        more = message !== null;
      } catch {
        // Many servers log to their output.
      }
    }
  };
  const transport: Transport = {
    async start(): Promise<void> {
      output.on("data", (chunk: Buffer) => {
        try {
          take(chunk);
        } catch {
          void close();
        }
      });
      void ended.then(() => transport.onclose?.());
    },
    send: async (message): Promise<void> => void input.write(sdk().serializeMessage(message)),
    close: async (): Promise<void> => void (await close()),
  };
  return transport;
}

/** Nobody is asked. A form goes back with its defaults if every field has one, and is otherwise declined. */
function withDefaults(request: ElicitRequest["params"]): ElicitResult {
  const fields = "requestedSchema" in request ? Object.entries(request.requestedSchema.properties) : [];
  const defaults = fields.flatMap(([name, field]) => (field.default === undefined ? [] : [[name, field.default]]));
  const whole = fields.length > 0 && defaults.length === fields.length;
  return whole ? { action: "accept", content: Object.fromEntries(defaults) } : { action: "decline" };
}
