// The requests with which a person manages a server outside any Run: discover, bind, forget, and get a prompt.

import { refusal } from "../../proto/domain/problems/index.ts";
import type {
  DiscoverRequest,
  Discovery,
  ExecutorServiceImplementation,
  PromptRequest,
} from "../../proto/gen/qi/v1/executor.ts";
import type { McpBinding, McpBindRequest, McpCatalog } from "../../proto/gen/qi/v1/mcp.ts";
import { type Empty, type Result, Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { isProgrammingError, Refusal, required, rethrowIfBug } from "../../proto/sys/errors.ts";
import { MCP_CALL_MS } from "../base/limits.ts";
import { completedResult } from "../base/results.ts";
import { hasItemChanged, sendRequest, textOf } from "./calls.ts";
import { Connection } from "./connection.ts";
import { listItems } from "./items.ts";
import { loadSdk } from "./load-sdk.ts";
import { makeAuthProvider, openLogin, readSavedOAuth } from "./oauth.ts";
import { catalogOf, declarationOf, keyOf } from "./records.ts";
import type { McpServers } from "./servers.ts";

/** A server that asks for a login again after this many will not be satisfied by another. */
const MAX_LOGINS = 2;

type ManagementRpcs = Pick<
  ExecutorServiceImplementation,
  "discoverServer" | "getServer" | "bindServer" | "forgetServer" | "getPrompt"
>;

export function serverManagementRpcs(servers: McpServers): ManagementRpcs {
  return {
    discoverServer: (request, { signal }) => discoverServer(servers, request, signal),
    getServer: async ({ id }): Promise<McpCatalog> => catalogOf(servers.records.get(id)),
    bindServer: async (request): Promise<McpCatalog> => bindItems(servers, request),
    forgetServer: ({ id }): Promise<Empty> => servers.records.forget(id).then(() => ({})),
    getPrompt: (request, { signal }): Promise<Result> => getPrompt(servers, request, signal),
  };
}

/**
 * Starts the server, logs in if it asks, and lists its items. A stdio server cannot write, but has the network, since a
 * first start often downloads it.
 */
async function* discoverServer(
  servers: McpServers,
  request: DiscoverRequest,
  signal: AbortSignal,
): AsyncGenerator<Discovery> {
  const { id, sandbox: kind } = request;
  const { records } = servers;
  const scope = required(request.scope, "scope");
  const variables = { ...records.get(id).variables, ...request.variables };
  const declaration = declarationOf(records.update(id, { declaration: request.declaration, variables }));
  const login = declaration.url ? await openLogin(records, id, declaration, signal) : undefined;
  const provider = login && makeAuthProvider(records, id, declaration, login);
  let connection = new Connection();
  try {
    const { discovery, scope: wanted } = readSavedOAuth(records, id);
    if (request.login && provider?.redirectUrl && discovery) {
      await loadSdk().auth(provider, { serverUrl: declaration.url, scope: wanted, forceReauthorization: true });
    }
    let logins = 0;
    for (;;) {
      if (login?.url && provider) {
        if (!/^https?:$/.test(login.url.protocol)) throw new Refusal("Its login page is not a web address.");
        const answer = login.answer();
        // The login may time out while the caller is still reading its address. The `await` below reports that.
        answer.catch(() => {});
        yield { update: { $case: "loginUrl", value: login.url.href } };
        login.url = undefined;
        logins += 1;
        const transport = new (loadSdk().StreamableHTTPClientTransport)(new URL(declaration.url), {
          authProvider: provider,
        });
        await transport.finishAuth(await answer);
      }
      try {
        await servers.start(connection, id, scope, Sandbox.create({ kind, network: true }), signal, provider);
        const items = servers.maskSecrets(id, await listItems(connection.client, signal));
        await connection.close();
        const catalog = catalogOf(records.update(id, { items, listedAtMs: Date.now() }));
        return yield { update: { $case: "catalog", value: catalog } };
      } catch (error) {
        if (!login?.url || logins >= MAX_LOGINS || isProgrammingError(error)) throw error;
        await connection.close();
        connection = new Connection();
      }
    }
  } catch (error) {
    const failure = await servers.closeAndExplain(id, connection, error);
    rethrowIfBug(error);
    throw failure;
  } finally {
    login?.close();
  }
}

function bindItems({ records }: McpServers, { id, fingerprints, capability }: McpBindRequest): McpCatalog {
  const { items, bindings } = records.get(id);
  const chosen = items.filter(({ fingerprint }) => fingerprints.includes(fingerprint));
  if (chosen.length < new Set(fingerprints).size) throw new Refusal("The server has just changed. Look at it again.");
  const made = chosen.map((item): McpBinding => {
    const granted = item.kind === "tool" ? capability : "read";
    const existing = bindings.find((old) => old.item?.fingerprint === item.fingerprint && old.capability === granted);
    return existing ?? { item, capability: granted, boundAtMs: Date.now() };
  });
  // The binding of an item that the server no longer lists goes too, so that the item cannot come back unseen.
  const otherKeys = new Set(items.filter((item) => !chosen.includes(item)).map(keyOf));
  const others = bindings.filter(({ item }) => otherKeys.has(keyOf(item)));
  const unbinds = capability === "no_capability";
  return catalogOf(records.update(id, { bindings: unbinds ? others : [...others, ...made] }));
}

async function getPrompt(servers: McpServers, asked: PromptRequest, signal: AbortSignal): Promise<Result> {
  const server = required(asked.server, "server");
  const key = keyOf({ kind: "prompt", name: asked.name });
  const item = servers.listBound(server).find((each) => keyOf(each.item) === key)?.item;
  if (!item) throw refusal("mcpPromptNotBound", { server: server.name, prompt: asked.name });
  const scope = required(asked.scope, "scope");
  const connection = new Connection();
  try {
    await servers.start(connection, server.id, scope, Sandbox.create({ kind: asked.sandbox }), signal);
    if (await hasItemChanged(servers, server, item, connection.client, signal)) {
      throw refusal("mcpItemChanged", { server: server.name, item: item.name });
    }
    const { content } = await sendRequest(connection.client, item, asked.arguments, { signal, timeout: MCP_CALL_MS });
    await connection.close();
    return completedResult(servers.maskSecrets(server.id, content.map(textOf).join("\n\n")));
  } catch (error) {
    const { message, problem } = await servers.closeAndExplain(server.id, connection, error);
    rethrowIfBug(error);
    throw new Refusal(message, "other", problem);
  }
}
