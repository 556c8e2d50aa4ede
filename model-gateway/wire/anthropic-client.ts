// Sends a request of the Messages wire: to Anthropic or a compatible server, to Vertex, or to Bedrock.
import { Readable } from "node:stream";
import { Anthropic, type ClientOptions } from "@anthropic-ai/sdk";
import { Response } from "node-fetch";
import type { Credential } from "../credentials.ts";
import { createAgent, SDK_OPTIONS, USER_AGENT } from "../transport.ts";
import { rethrowSdkError, WireError } from "../wire-error.ts";
import type { GetAwsCredentials } from "./bedrock-sdk.ts";

type Client = Pick<Anthropic, "post">;

interface MessagesRequest {
  body: object;
  headers: Record<string, string>;
  signal: AbortSignal;
}

const awsSources = new WeakMap<Credential, GetAwsCredentials>();

export async function postMessages(credential: Credential, request: MessagesRequest): Promise<Response> {
  const client = await createClient(credential);
  const response = await client.post("/v1/messages", request).asResponse().catch(rethrowSdkError);
  // Bedrock's SDK translates its binary stream, and gives that as a web stream. The others give the transport's own.
  if (!(response.body instanceof ReadableStream)) return response as unknown as Response;
  return new Response(Readable.from(response.body), { headers: [...response.headers] });
}

function createClient(credential: Credential): Client | Promise<Client> {
  const options: ClientOptions = {
    ...SDK_OPTIONS,
    // The SDK adds the version itself, but many a reseller's instructions give its address with it.
    baseURL: credential.provider.baseUrl.replace(/(\/v1)?\/?$/, ""),
    openTelemetry: false,
    defaultHeaders: { "User-Agent": USER_AGENT },
    fetch: credential.fetch as unknown as ClientOptions["fetch"],
  };
  if (credential.provider.dialect === "vertex") return createVertexClient(options, credential);
  if (credential.provider.dialect === "bedrock") return createBedrockClient(options, credential);
  return createDirectClient(options, credential);
}

function createDirectClient(options: ClientOptions, { provider, key }: Credential): Client {
  const isBearerToken = key && provider.tokenEnv && provider.apiKeyEnv === provider.tokenEnv;
  if (isBearerToken) return new Anthropic({ ...options, apiKey: null, authToken: key });
  if (key) return new Anthropic({ ...options, apiKey: key });
  // With no key at all, the SDK would look for a profile on disk.
  return new Anthropic({ ...options, apiKey: "none", defaultHeaders: { "User-Agent": USER_AGENT, "X-Api-Key": null } });
}

async function createVertexClient(options: ClientOptions, credential: Credential): Promise<Client> {
  const { project, location } = credential.provider;
  const { AnthropicVertex } = await import("@anthropic-ai/vertex-sdk");
  const { getGoogleHeaders } = await import("./google-account.ts");
  const headers = new Headers(await getGoogleHeaders(credential));
  return new AnthropicVertex({
    ...options,
    baseURL: `${options.baseURL}/v1`,
    projectId: project,
    region: location || "global",
    // The SDK is handed the headers, and never left to look for an account.
    authClient: { getRequestHeaders: async (): Promise<Headers> => headers } as never,
  });
}

async function createBedrockClient(options: ClientOptions, credential: Credential): Promise<Client> {
  const { provider, key, account, route } = credential;
  const { AnthropicBedrock, findAwsCredentials } = await import("./bedrock-sdk.ts");
  const common = { ...options, awsRegion: provider.location, apiKey: key || undefined };
  if (!account) return new AnthropicBedrock({ ...common, skipAuth: !key });
  const getCredentials =
    awsSources.get(credential) ?? findAwsCredentials(JSON.parse(account), provider.location, createAgent(true, route));
  awsSources.set(credential, getCredentials);
  const { accessKeyId, secretAccessKey, sessionToken } = await getCredentials().catch(rethrowAwsError);
  return new AnthropicBedrock({
    ...common,
    awsAccessKey: accessKeyId,
    awsSecretKey: secretAccessKey,
    awsSessionToken: sessionToken,
  });
}

/** An outage of AWS's token services is waited for, and any other failure is a refused key. */
function rethrowAwsError(error: Error & { $metadata?: { httpStatusCode?: number } }): never {
  const isOutage =
    (error.$metadata?.httpStatusCode ?? 0) >= 500 || /\bE(CONN|NOTFOUND|AI_|TIMEDOUT)/.test(error.message);
  throw new WireError(`AWS gave no credentials: ${error.message}`, { status: isOutage ? undefined : 401 });
}
