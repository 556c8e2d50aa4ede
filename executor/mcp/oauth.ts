// A server's OAuth login. Its tokens stay in its sealed record, and a person's browser is needed only when they ask.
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
import { sdk } from "./library.ts";
import type { Records } from "./records.ts";

interface Saved {
  client?: StoredOAuthClientInformation;
  tokens?: StoredOAuthTokens;
  discovery?: OAuthDiscoveryState;
  /** Where the browser came back, which a client that was registered then is tied to. */
  port?: number;
  /** What a Run's call was refused for want of. The next login asks for it. */
  scope?: string;
}

/** One login by a person, and the address that their browser comes back to. */
export interface Login {
  port: number;
  state: string;
  /** Set when the server has sent them off to log in. */
  url?: URL;
  answer(): Promise<URLSearchParams>;
  close(): void;
}

export function savedOf(records: Records, id: string): Saved {
  return JSON.parse(records.get(id).oauth || "{}");
}

/** Nothing for a server with headers of its own, which would also go to whoever it names as its authority. */
export function providerOf(
  records: Records,
  id: string,
  declaration: McpDeclaration,
  login?: Login,
): OAuthClientProvider | undefined {
  if (Object.keys(declaration.headers).length > 0 && !declaration.oauth) return undefined;
  const { clientId, clientSecret, privateKey, machine } = declaration.oauth ?? McpDeclarationOAuth.create();
  if (privateKey) {
    const algorithm = createPrivateKey(privateKey).asymmetricKeyType === "rsa" ? "RS256" : "ES256";
    return new (sdk().PrivateKeyJwtProvider)({ clientId, privateKey, algorithm });
  }
  if (machine) return new (sdk().ClientCredentialsProvider)({ clientId, clientSecret });
  const saved = (): Saved => savedOf(records, id);
  const save = (change: Saved): void => void records.update(id, { oauth: JSON.stringify({ ...saved(), ...change }) });
  const port = login?.port ?? saved().port;
  const redirectUrl = `http://127.0.0.1:${port}/callback`;
  const documented = clientId.startsWith("https://");
  const given = clientId && !documented ? { client_id: clientId, client_secret: clientSecret || undefined } : undefined;
  let verifier = "";
  return {
    redirectUrl,
    clientMetadataUrl: documented ? clientId : undefined,
    clientMetadata: {
      client_name: "Qi",
      redirect_uris: [redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      response_types: ["code"],
    },
    state: (): string => login?.state ?? "",
    clientInformation: (): Saved["client"] => (given ? { ...saved().client, ...given } : saved().client),
    saveClientInformation: (client): void => save({ client, port }),
    tokens: (): Saved["tokens"] => saved().tokens,
    saveTokens: (tokens): void => save({ tokens, ...(login && { scope: undefined }) }),
    discoveryState: (): Saved["discovery"] => saved().discovery,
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
      for (const part of ["client", "tokens", "discovery"] as const)
        if (what === part || what === "all") save({ [part]: undefined });
    },
  };
}

/** On the declared port, or the one that it had before if that is free. */
export async function openLogin(
  records: Records,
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
  const before = savedOf(records, id);
  await listen(oauth?.callbackPort || before.port || 0).catch(() => {
    if (oauth?.callbackPort) throw new Refusal(`Port ${oauth.callbackPort}, where the login comes back, is in use.`);
    records.update(id, { oauth: JSON.stringify({ scope: before.scope }) });
    return listen(0);
  });
  return {
    state,
    port: (server.address() as AddressInfo).port,
    async answer(): Promise<URLSearchParams> {
      const patience = setTimeout(
        () => server.emit("error", new Refusal("Nobody logged in within five minutes.")),
        MCP_LOGIN_MS,
      );
      return (await once(server, "answer", { signal }).finally(() => clearTimeout(patience)))[0];
    },
    close: (): void => void server.close(),
  };
}
