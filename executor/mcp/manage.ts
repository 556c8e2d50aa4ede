// What a person does with a server, outside any Run.
import type {
  DiscoverRequest,
  Discovery,
  ExecutorServiceImplementation,
  PromptRequest,
} from "../../proto/gen/qi/v1/executor.ts";
import type { McpBinding, McpBindRequest, McpCatalog } from "../../proto/gen/qi/v1/mcp.ts";
import { type Empty, type Result, Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../proto/sys/errors.ts";
import { MCP_CALL_MS } from "../base/limits.ts";
import { completed } from "../tools/tool.ts";
import { checkUnchanged, request, textOf } from "./calls.ts";
import { Connection } from "./connection.ts";
import { listItems } from "./items.ts";
import { sdk } from "./library.ts";
import { openLogin, providerOf, savedOf } from "./oauth.ts";
import { catalogOf, declarationOf, keyOf } from "./records.ts";
import type { Servers } from "./servers.ts";

/** A server that keeps asking for more is not going to be content. */
const MAX_LOGINS = 2;

type Managing = Pick<
  ExecutorServiceImplementation,
  "discoverServer" | "getServer" | "bindServer" | "forgetServer" | "getPrompt"
>;

export function managing(servers: Servers): Managing {
  return {
    discoverServer: (request, { signal }) => discover(servers, request, signal),
    getServer: async ({ id }): Promise<McpCatalog> => catalogOf(servers.records.get(id)),
    bindServer: async (request): Promise<McpCatalog> => bind(servers, request),
    forgetServer: ({ id }): Promise<Empty> => servers.records.forget(id).then(() => ({})),
    getPrompt: (request, { signal }): Promise<Result> => prompt(servers, request, signal),
  };
}

/** A stdio server has the network for this, since a first start often downloads it. It cannot write. */
async function* discover(servers: Servers, request: DiscoverRequest, signal: AbortSignal): AsyncGenerator<Discovery> {
  const [{ id, sandbox: kind }, { records }, scope] = [request, servers, required(request.scope, "scope")];
  const variables = { ...records.get(id).variables, ...request.variables };
  const declaration = declarationOf(records.update(id, { declaration: request.declaration, variables }));
  const login = declaration.url ? await openLogin(records, id, declaration, signal) : undefined;
  const provider = login && providerOf(records, id, declaration, login);
  let connection = new Connection();
  try {
    const { discovery, scope: wanted } = savedOf(records, id);
    if (request.login && provider?.redirectUrl && discovery)
      await sdk().auth(provider, { serverUrl: declaration.url, scope: wanted, forceReauthorization: true });
    for (let logins = 0; ; connection = new Connection()) {
      if (login?.url && provider) {
        if (!/^https?:$/.test(login.url.protocol)) throw new Refusal("Its login page is not a web address.");
        const answer = login.answer();
        answer.catch(() => {});
        yield { update: { $case: "loginUrl", value: login.url.href } };
        [login.url, logins] = [undefined, logins + 1];
        const transport = new (sdk().StreamableHTTPClientTransport)(new URL(declaration.url), {
          authProvider: provider,
        });
        await transport.finishAuth(await answer);
      }
      try {
        await servers.start(connection, id, scope, Sandbox.create({ kind, network: true }), signal, provider);
        const items = servers.masked(id, await listItems(connection.client, signal));
        await connection.close();
        return yield {
          update: { $case: "catalog", value: catalogOf(records.update(id, { items, listedAtMs: Date.now() })) },
        };
      } catch (error) {
        if (!login?.url || logins >= MAX_LOGINS) throw error;
        await connection.close();
      }
    }
  } catch (error) {
    throw new Error(await servers.explain(id, connection, error));
  } finally {
    login?.close();
  }
}

function bind({ records }: Servers, { id, fingerprints, capability }: McpBindRequest): McpCatalog {
  const { items, bindings } = records.get(id);
  const chosen = items.filter(({ fingerprint }) => fingerprints.includes(fingerprint));
  if (chosen.length < new Set(fingerprints).size) throw new Refusal("The server has just changed. Look at it again.");
  const made = chosen.map((item): McpBinding => {
    const binding = { item, capability: item.kind === "tool" ? capability : "read", boundAtMs: Date.now() } as const;
    return (
      bindings.find((old) => old.item?.fingerprint === item.fingerprint && old.capability === binding.capability) ??
      binding
    );
  });
  // What the server no longer lists goes too, so that it cannot come back unseen.
  const stay = new Set(items.filter((item) => !chosen.includes(item)).map(keyOf));
  const rest = bindings.filter(({ item }) => stay.has(keyOf(item)));
  return catalogOf(records.update(id, { bindings: capability === "no_capability" ? rest : [...rest, ...made] }));
}

async function prompt(servers: Servers, asked: PromptRequest, signal: AbortSignal): Promise<Result> {
  const server = required(asked.server, "server");
  const { item } =
    servers.bound(server).find((each) => keyOf(each.item) === keyOf({ kind: "prompt", name: asked.name })) ?? {};
  if (!item)
    throw new Refusal(`${server.name} has no bound prompt ${asked.name}. To see them: qi mcp list ${server.name}`);
  const connection = new Connection();
  try {
    await servers.start(
      connection,
      server.id,
      required(asked.scope, "scope"),
      Sandbox.create({ kind: asked.sandbox }),
      signal,
    );
    await checkUnchanged(servers, server, item, connection.client, signal);
    const { content } = await request(connection.client, item, asked.arguments, { signal, timeout: MCP_CALL_MS });
    await connection.close();
    return completed(servers.masked(server.id, content.map(textOf).join("\n\n")));
  } catch (error) {
    throw new Refusal(await servers.explain(server.id, connection, error));
  }
}
