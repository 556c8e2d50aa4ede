// The client that the Chat Completions and Responses wires share.
import OpenAI, { type APIError, type ClientOptions } from "openai";
import type { Credential } from "../credentials.ts";
import { rethrowSdkError } from "../faults.ts";
import { type Response, SDK_OPTIONS, USER_AGENT } from "../transport.ts";

/** The SDK keeps only an error body's `error`, which many compatible servers do not have. */
class Client extends OpenAI {
  protected override makeStatusError(
    status: number,
    body: object,
    text: string | undefined,
    headers: Headers,
  ): APIError {
    return super.makeStatusError(status, { error: Object(body).error ?? body }, text, headers);
  }
}

const clients = new WeakMap<Credential, OpenAI>();

export async function postJson(
  credential: Credential,
  path: string,
  body: Buffer,
  signal: AbortSignal,
): Promise<Response> {
  const client = clients.get(credential) ?? createClient(credential);
  clients.set(credential, client);
  const request = client.post(path, { body, headers: { "Content-Type": "application/json" }, signal });
  return (await request.asResponse().catch(rethrowSdkError)) as unknown as Response;
}

function createClient({ provider, key, fetch }: Credential): OpenAI {
  return new Client({
    ...SDK_OPTIONS,
    baseURL: provider.baseUrl,
    // The SDK insists on a key, so the header that it makes of this one is removed again below.
    apiKey: key || "none",
    defaultHeaders: { "User-Agent": USER_AGENT, ...(key ? {} : { Authorization: null }) },
    fetch: fetch as unknown as ClientOptions["fetch"],
  });
}
