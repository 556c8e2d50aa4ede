// The client that the Chat Completions and Responses wires share.
import OpenAI, { APIError, type ClientOptions } from "openai";
import type { Credential } from "../credentials.ts";
import { httpFailure } from "../faults.ts";
import { type Response, SDK_OPTIONS, USER_AGENT } from "../transport.ts";

const clients = new WeakMap<Credential, OpenAI>();

export async function post(credential: Credential, path: string, body: Buffer, signal: AbortSignal): Promise<Response> {
  const client = clients.get(credential) ?? createClient(credential);
  clients.set(credential, client);
  try {
    const sent = client.post(path, { body, headers: { "Content-Type": "application/json" }, signal });
    return (await sent.asResponse()) as unknown as Response;
  } catch (error) {
    throw error instanceof APIError && error.status
      ? httpFailure(error.status, error.error ?? error.message, error.headers)
      : error;
  }
}

function createClient({ provider, key, fetch }: Credential): OpenAI {
  return new OpenAI({
    ...SDK_OPTIONS,
    baseURL: provider.baseUrl,
    apiKey: key || "none",
    defaultHeaders: { "User-Agent": USER_AGENT, ...(key ? {} : { Authorization: null }) },
    fetch: fetch as unknown as ClientOptions["fetch"],
  });
}
