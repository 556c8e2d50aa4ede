// The OAuth requests of Sign in with ChatGPT. The library checks the state, the nonce and the ID token.
import * as openid from "openid-client";
import { refusal } from "../proto/domain/problems/index.ts";
import type { Renewal, Route, SignInRegistration } from "../proto/gen/qi/v1/gateway.ts";
import { messageOf } from "../proto/sys/errors.ts";
import { createFetch, USER_AGENT } from "./transport.ts";
import { WireError } from "./wire-error.ts";

const ISSUER = "https://auth.openai.com";
const SERVER: openid.ServerMetadata = {
  issuer: ISSUER,
  authorization_endpoint: `${ISSUER}/api/accounts/authorize`,
  token_endpoint: `${ISSUER}/api/accounts/oauth/token`,
  revocation_endpoint: `${ISSUER}/api/accounts/oauth/revoke`,
  jwks_uri: `${ISSUER}/.well-known/jwks.json`,
};
/** A first sign-in names this OAuth client, and its answer brings the id of a client for this installation alone. */
const REGISTERING_CLIENT = "dynamic_agent_client";
const RESOURCE = { resource: "https://api.openai.com/v1" };
/** This OAuth scope allows the use of the user's subscription. Without it, a sign-in only says who the user is. */
const PLAN_SCOPE = "chatgpt.tokens.use.direct";
const SCOPES = `openid profile email offline_access resource.invoke ${PLAN_SCOPE}`;
const USUAL_LIFETIME_SECONDS = 3600;
const MAX_ANSWER_BYTES: number = 1024 * 1024;

export interface Attempt {
  url: string;
  /** It is empty if this attempt registers a client. */
  clientId: string;
  redirectUri: string;
  state: string;
  nonce: string;
  verifier: string;
  route: Route | undefined;
}

export interface Tokens {
  accessToken: string;
  refreshToken: string;
  expiresAtMs: number;
  email: string;
}

type TokenResponse = Awaited<ReturnType<typeof openid.refreshTokenGrant | typeof openid.authorizationCodeGrant>>;

export async function beginAttempt(
  { hostId, clientId }: SignInRegistration,
  redirectUri: string,
  route: Route | undefined,
): Promise<Attempt> {
  const state = openid.randomState();
  const nonce = openid.randomNonce();
  const verifier = openid.randomPKCECodeVerifier();
  const url = openid.buildAuthorizationUrl(configure(clientId || REGISTERING_CLIENT, route), {
    ...RESOURCE,
    ...(clientId ? {} : { agent_name_hint: "Qi" }),
    ext_agent_host_id: hostId,
    redirect_uri: redirectUri,
    scope: SCOPES,
    state,
    nonce,
    code_challenge: await openid.calculatePKCECodeChallenge(verifier),
    code_challenge_method: "S256",
  });
  return { url: url.href, clientId, redirectUri, state, nonce, verifier, route };
}

/** Returns the client that the browser's answer is for. Refuses an answer that is an error. */
export function findClientId(attempt: Attempt, { searchParams }: URL): string {
  const error = searchParams.get("error");
  if (error) throw refusal("signInFailed", { cause: searchParams.get("error_description") ?? error });
  const clientId = searchParams.get("client_id") ?? attempt.clientId;
  const isExpected = attempt.clientId ? clientId === attempt.clientId : clientId && clientId !== REGISTERING_CLIENT;
  if (!isExpected) throw refusal("signInFailed", { cause: "the answer names no client, or another one" });
  return clientId;
}

export async function finishAttempt(attempt: Attempt, clientId: string, { search }: URL): Promise<Tokens> {
  const checks = { expectedState: attempt.state, expectedNonce: attempt.nonce, pkceCodeVerifier: attempt.verifier };
  const callback = new URL(search, attempt.redirectUri);
  const config = configure(clientId, attempt.route);
  // OpenAI asks clients to verify the ID token's signature.
  openid.enableNonRepudiationChecks(config);
  const response = await openid.authorizationCodeGrant(config, callback, checks, RESOURCE).catch((error) => {
    throw refusal("signInFailed", { cause: describeError(error) });
  });
  if (!response.scope?.split(" ").includes(PLAN_SCOPE) || !response.refresh_token) {
    throw refusal("signInFailed", { cause: "the use of your ChatGPT plan was not allowed" });
  }
  return toTokens(response, response.refresh_token);
}

/** An outage throws an error that is worth another try, and a refusal one that is not. */
export async function refreshTokens({ clientId, refreshToken }: Renewal, route: Route | undefined): Promise<Tokens> {
  const response = await openid.refreshTokenGrant(configure(clientId, route), refreshToken, RESOURCE).catch((error) => {
    const status = error.status ?? error.cause?.status;
    const isRefused = status === 400 || status === 401;
    throw new WireError(`the sign-in was not renewed: ${describeError(error)}`, {
      status: isRefused ? 401 : undefined,
    });
  });
  return toTokens(response, response.refresh_token ?? refreshToken);
}

/** Returns why it failed, or an empty text. */
export function revokeTokens({ clientId, refreshToken }: Renewal, route: Route | undefined): Promise<string> {
  const revocation = openid.tokenRevocation(configure(clientId, route), refreshToken, {
    token_type_hint: "refresh_token",
  });
  return revocation.then(() => "", describeError);
}

function configure(clientId: string, route: Route | undefined): openid.Configuration {
  const config = new openid.Configuration(SERVER, clientId, undefined, openid.None());
  const fetch = createFetch(ISSUER, route, { "user-agent": USER_AGENT });
  config[openid.customFetch] = async (url, { method, headers, body, signal }): Promise<Response> => {
    const answer = await fetch(url, { method, headers, body: body as URLSearchParams, signal, size: MAX_ANSWER_BYTES });
    return new Response((await answer.text()) || null, { status: answer.status, headers: [...answer.headers] });
  };
  return config;
}

function toTokens(response: TokenResponse, refreshToken: string): Tokens {
  return {
    accessToken: response.access_token,
    refreshToken,
    expiresAtMs: Date.now() + (response.expires_in ?? USUAL_LIFETIME_SECONDS) * 1000,
    email: String(response.claims()?.email ?? ""),
  };
}

/** The library's own message says only which step failed. */
function describeError(error: Error): string {
  if (error instanceof openid.ResponseBodyError) return error.error_description ?? error.error;
  return error.cause instanceof Error ? error.cause.message : messageOf(error);
}
