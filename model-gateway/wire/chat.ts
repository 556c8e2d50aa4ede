// The Chat Completions wire. The SDK sends the request and nothing more: it retries nothing, and its
// stream helper, which drops parts of other vendors' replies and hides a missing [DONE], is not used.
import type { Readable } from "node:stream";
import { createParser } from "eventsource-parser";
import fetch from "node-fetch";
import OpenAI, { APIError, type ClientOptions } from "openai";
import type {
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import type { ConverseResponse, Generate, Message, Opening } from "../../proto/gen/qi/v1/gateway.ts";
import { VERSION } from "../../proto/runtime/build.ts";
import type { Credential } from "../credentials.ts";
import { WireError } from "../faults.ts";
import { ReplyAssembler } from "./chat-reply.ts";

export type Call = Generate & Opening & { messages: readonly Message[]; credential: Credential };

/** Of the whole stream, framing included. */
const MAX_STREAM_BYTES = 256 * 1024 * 1024;
/** How long a server has to end its response after [DONE], for the connection to be used again. */
const DRAIN_MS = 1000;

const clients = new WeakMap<Credential, OpenAI>();
/** A message is serialized once, not at every Step, so a Step's cost hardly grows with the history. */
const serialized = new WeakMap<Message, { origin: string; bytes: Buffer }>();

export async function* chat(call: Call, caller: AbortSignal): AsyncGenerator<ConverseResponse> {
  const { idleTimeoutMs } = call.credential;
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const idle = setTimeout(() => stop.abort(new WireError(`silent for ${idleTimeoutMs} ms`)), idleTimeoutMs);
  caller.addEventListener("abort", abort);
  try {
    const response = await send(call, stop.signal);
    const body = response.body as unknown as Readable;
    const reply = new ReplyAssembler(originOf(call));
    const parser = createParser({ onEvent: ({ data }) => reply.add(data) });
    const decoder = new TextDecoder();
    let size = 0;
    for await (const bytes of body.on("error", () => {}).iterator({ destroyOnReturn: false })) {
      idle.refresh();
      size += bytes.length;
      if (size > MAX_STREAM_BYTES) throw new WireError(`the reply is over ${MAX_STREAM_BYTES} bytes`, { status: 200 });
      parser.feed(decoder.decode(bytes, { stream: true }));
      if (reply.done) break;
      for (const value of reply.takePreviews()) yield { news: { $case: "preview", value } };
    }
    body.resume();
    setTimeout(() => body.readableEnded || abort(), DRAIN_MS);
    const type = response.headers.get("content-type") ?? "";
    if (reply.empty && /json|html/.test(type))
      throw new WireError(`answered with ${type}, not a stream`, { status: 404 });
    yield { news: { $case: "reply", value: reply.finish() } };
  } catch (error) {
    abort();
    throw stop.signal.reason instanceof WireError ? stop.signal.reason : error;
  } finally {
    clearTimeout(idle);
    caller.removeEventListener("abort", abort);
  }
}

async function send(call: Call, signal: AbortSignal): Promise<Response> {
  const client = clients.get(call.credential) ?? createClient(call.credential);
  clients.set(call.credential, client);
  try {
    const headers = { "Content-Type": "application/json" };
    return await client.post("/chat/completions", { body: requestBody(call), headers, signal }).asResponse();
  } catch (error) {
    if (!(error instanceof APIError) || error.status === undefined) throw error;
    throw new WireError(`HTTP ${error.message}`, {
      status: error.status,
      codes: `${error.code} ${error.type}`,
      headers: error.headers,
    });
  }
}

function createClient({ provider, key }: Credential): OpenAI {
  return new OpenAI({
    baseURL: provider.baseUrl,
    apiKey: key || "none",
    maxRetries: 0,
    timeout: 2 ** 31 - 1,
    defaultHeaders: { "User-Agent": `qi/${VERSION}`, ...(key ? {} : { Authorization: null }) },
    // The key is for this origin alone.
    fetchOptions: { redirect: "manual" },
    // Node's own fetch spends milliseconds a call on web streams, and gives up after five silent minutes.
    fetch: fetch as unknown as ClientOptions["fetch"],
  });
}

function requestBody(call: Call): Buffer {
  const origin = originOf(call);
  const head: ChatCompletionCreateParamsStreaming = {
    model: call.model,
    stream: true,
    stream_options: { include_usage: true },
    tools: call.tools.map(({ name, description, parameters }) => ({
      type: "function",
      function: { name, description, parameters: JSON.parse(parameters) },
    })),
    // The tools stay in the request, or the provider's cache would be lost for the last Step.
    ...(call.forbidTools && { tool_choice: "none" }),
    ...(call.effort && { reasoning_effort: call.effort as OpenAI.ReasoningEffort }),
    messages: [{ role: "system", content: call.system }],
  };
  const rest = call.messages.map((message) => {
    let known = serialized.get(message);
    if (known?.origin !== origin) {
      known = { origin, bytes: Buffer.from(`,${JSON.stringify(wireMessage(message, origin))}`) };
      serialized.set(message, known);
    }
    return known.bytes;
  });
  // The messages come last, so the others go in ahead of the two closing brackets.
  return Buffer.concat([Buffer.from(JSON.stringify(head).slice(0, -2)), ...rest, Buffer.from("]}")]);
}

function wireMessage({ role, text, calls, callId, reasoning }: Message, origin: string): ChatCompletionMessageParam {
  if (role === "user") return { role, content: text };
  if (role === "tool") return { role, content: text, tool_call_id: callId };
  const thinking = reasoning?.origin === origin && reasoning.state ? { [reasoning.state]: reasoning.text } : {};
  // Providers refuse an assistant message with nothing in it, and some an empty text beside calls.
  if (calls.length === 0) return { role, content: text || "(no reply)", ...thinking };
  const toolCalls = calls.map(({ id, tool, arguments: args }) => ({
    id,
    type: "function" as const,
    function: { name: tool, arguments: args },
  }));
  return { role, ...(text && { content: text }), tool_calls: toolCalls, ...thinking };
}

function originOf({ credential, model }: Call): string {
  return `${credential.provider.id}/${model}`;
}
