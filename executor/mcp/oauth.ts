// Logs in to a server with OAuth. The tokens stay in its encrypted record, and a browser is needed only when a person
// asks for a login.
import { createPrivateKey, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type {
  OAuthClientProvider,
  OAuthDiscoveryState,
  StoredOAuthClientInformation,
  StoredOAuthTokens,
} from "@modelcontextprotocol/client";
import { type McpDeclaration, McpDeclarationOAuth } from "../../proto/gen/qi/v1/mcp.ts";
import { Refusal } from "../../proto/sys/errors.ts";
import { MCP_LOGIN_MS } from "../base/limits.ts";
import { loadSdk } from "./load-sdk.ts";
import type { ServerRecords } from "./records.ts";

interface SavedOAuth {
  client?: StoredOAuthClientInformation;
  tokens?: StoredOAuthTokens;
  discovery?: OAuthDiscoveryState;
  /** The port to which the browser came back. A client that was registered then is tied to it. */
  port?: number;
  /** The scope for whose lack a Run's call was refused. The next login asks for it. */
  scope?: string;
}

/** One login by a person, and the address that their browser comes back to. */
export interface Login {
  port: number;
  state: string;
  /** The login page, once the server has asked for a login. */
  url?: URL;
  /** Resolves with the parameters that the browser comes back with. */
  answer(): Promise<URLSearchParams>;
  close(): void;
}

export function readSavedOAuth(records: ServerRecords, id: string): SavedOAuth {
  return JSON.parse(records.get(id).oauth || "{}");
}

/**
 * Returns undefined for a server with headers of its own, because those would also go to whoever it names as its
 * authorization server.
 */
export function makeAuthProvider(
  records: ServerRecords,
  id: string,
  declaration: McpDeclaration,
  login?: Login,
): OAuthClientProvider | undefined {
  if (Object.keys(declaration.headers).length > 0 && !declaration.oauth) return undefined;
  const { clientId, clientSecret, privateKey, machine } = declaration.oauth ?? McpDeclarationOAuth.create();
  if (privateKey) {
    const algorithm = createPrivateKey(privateKey).asymmetricKeyType === "rsa" ? "RS256" : "ES256";
    return new (loadSdk().PrivateKeyJwtProvider)({ clientId, privateKey, algorithm });
  }
  if (machine) return new (loadSdk().ClientCredentialsProvider)({ clientId, clientSecret });
  return makeBrowserProvider(records, id, { clientId, clientSecret }, login);
}

/** Outside a person's `login`, this provider can only use and refresh the saved tokens. */
function makeBrowserProvider(
  records: ServerRecords,
  id: string,
  { clientId, clientSecret }: Pick<McpDeclarationOAuth, "clientId" | "clientSecret">,
  login: Login | undefined,
): OAuthClientProvider {
  const saved = (): SavedOAuth => readSavedOAuth(records, id);
  const save = (change: SavedOAuth): void =>
    void records.update(id, { oauth: JSON.stringify({ ...saved(), ...change }) });
  const port = login?.port ?? saved().port;
  const redirectUrl = `http://127.0.0.1:${port}/callback`;
  const isMetadataUrl = clientId.startsWith("https://");
  const declaredClient =
    clientId && !isMetadataUrl ? { client_id: clientId, client_secret: clientSecret || undefined } : undefined;
  let verifier = "";
  return {
    redirectUrl,
    clientMetadataUrl: isMetadataUrl ? clientId : undefined,
    clientMetadata: {
      client_name: "Qi",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
    },
    state: (): string => login?.state ?? "",
    clientInformation: (): SavedOAuth["client"] =>
      declaredClient ? { ...saved().client, ...declaredClient } : saved().client,
    saveClientInformation: (client): void => save({ client, port }),
    tokens: (): SavedOAuth["tokens"] => saved().tokens,
    saveTokens: (tokens): void => save(login ? { tokens, scope: undefined } : { tokens }),
    discoveryState: (): SavedOAuth["discovery"] => saved().discovery,
    saveDiscoveryState: (discovery): void => save({ discovery }),
    codeVerifier: (): string => verifier,
    saveCodeVerifier(value): void {
      verifier = value;
    },
    redirectToAuthorization(url): void {
      if (login) login.url = url;
      else save({ scope: url.searchParams.get("scope") ?? undefined });
    },
    invalidateCredentials(what): void {
      for (const part of ["client", "tokens", "discovery"] as const) {
        if (what === part || what === "all") save({ [part]: undefined });
      }
    },
  };
}

/** Listens for the browser on the declared port, or on the last login's port if that is free. */
export async function openLogin(
  records: ServerRecords,
  id: string,
  { oauth }: McpDeclaration,
  signal: AbortSignal,
): Promise<Login> {
  const state = randomUUID();
  const server = createServer((request, response) => {
    const parameters = URL.parse(request.url ?? "", "http://127.0.0.1")?.searchParams;
    const ours = parameters?.get("state") === state;
    response.writeHead(ours ? 200 : 404, { "content-type": "text/plain", connection: "close" });
    response.end(ours ? "You can close this page, and go back to Qi.\n" : "");
    if (ours) server.emit("answer", parameters);
  });
  const listen = (port: number): Promise<unknown> => once(server.listen(port, "127.0.0.1"), "listening");
  const before = readSavedOAuth(records, id);
  await listen(oauth?.callbackPort || before.port || 0).catch(() => {
    if (oauth?.callbackPort) throw new Refusal(`Port ${oauth.callbackPort}, where the login comes back, is in use.`);
    // A client that was registered for the old port is of no use on another, so it is forgotten.
    records.update(id, { oauth: JSON.stringify({ scope: before.scope }) });
    return listen(0);
  });
  return {
    state,
    port: (server.address() as AddressInfo).port,
    async answer(): Promise<URLSearchParams> {
      const timer = setTimeout(
        () => server.emit("error", new Refusal("Nobody logged in within five minutes.")),
        MCP_LOGIN_MS,
      );
      const [parameters] = await once(server, "answer", { signal }).finally(() => clearTimeout(timer));
      return parameters;
    },
    close: (): void => void server.close(),
  };
}
