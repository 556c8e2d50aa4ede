// The Responses wire. Nothing is stored at the provider, so each request replays the earlier output.
import * as z from "zod";
import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { Credential } from "../credentials.ts";
import { WireError } from "../faults.ts";
import type { Response } from "../transport.ts";
import type { Draft } from "./draft.ts";
import { post } from "./openai.ts";
import { Count, Failure, failureOf, Text } from "./shapes.ts";
import {
  type Call,
  cutShort,
  dataUrl,
  fittingId,
  growingBody,
  NO_REPLY,
  originOf,
  parseEvent,
  type Reader,
  stateOf,
  toolList,
  type Wire,
  withheld,
} from "./wire.ts";

const Parts = z.array(z.looseObject({ text: Text, refusal: Text })).nullish();
const Item = z.looseObject({
  type: Text,
  call_id: Text,
  name: Text,
  arguments: z.unknown().optional(),
  content: Parts,
  summary: Parts,
});
const Outcome = z.object({
  output: z.array(Item).nullish(),
  error: Failure,
  incomplete_details: z.object({ reason: Text }).nullish(),
  usage: z
    .object({
      input_tokens: Count,
      output_tokens: Count,
      input_tokens_details: z.object({ cached_tokens: Count, cache_write_tokens: Count }).nullish(),
    })
    .nullish(),
});
const Event = z.looseObject({
  type: Text,
  output_index: Count,
  delta: z.unknown().optional(),
  item: Item.nullish(),
  response: Outcome.nullish(),
  error: Failure,
});

type Item = z.infer<typeof Item>;

/** OpenAI's models that refuse to be asked for their reasoning. */
const UNREASONING = /^(gpt-[34]|chatgpt)|-chat/;

/** OpenAI gives summaries of reasoning only to organizations that it has verified. */
const SUMMARY_REFUSAL = /verified to generate reasoning summaries/i;
const withoutSummaries = new WeakSet<Credential>();

export const responses: Wire = { origin: originOf, send, reader: (draft) => new ResponsesReader(draft) };

/** If the summary of the model's reasoning is refused, the request is sent once more without asking for it. */
async function send(call: Call, signal: AbortSignal): Promise<Response> {
  try {
    return await post(call.credential, "/responses", bodyOf(call), signal);
  } catch (error) {
    if (!(error instanceof WireError && SUMMARY_REFUSAL.test(error.message))) throw error;
    withoutSummaries.add(call.credential);
    return post(call.credential, "/responses", bodyOf(call), signal);
  }
}

function bodyOf(call: Call): Buffer {
  return growingBody(head(call), call, (message) => items(message, call));
}

function head({ model, system, tools, forbidTools, effort, credential }: Call): object {
  const { dialect, maxOutputTokens } = credential.provider;
  const official = dialect === "openai";
  const wantsSummary = official && effort !== "none" && !withoutSummaries.has(credential);
  return {
    model,
    stream: true,
    store: false,
    instructions: system,
    tools: toolList(tools, ({ name, description, parameters }) => ({
      type: "function",
      name,
      description,
      parameters: JSON.parse(parameters),
      strict: false,
    })),
    ...(forbidTools && { tool_choice: "none" }),
    ...(effort && { reasoning: { effort, ...(wantsSummary && { summary: "auto" }) } }),
    ...(maxOutputTokens && { max_output_tokens: maxOutputTokens }),
    // Ark refuses any field that it does not know.
    ...(dialect !== "ark" && !(official && UNREASONING.test(model)) && { include: ["reasoning.encrypted_content"] }),
    ...(official && { prompt_cache_key: sha256(system) }),
    input: [],
  };
}

function items(message: Message, call: Call): object[] {
  const { role, text, callId } = message;
  const images = message.images.map((image) => ({ type: "input_image", image_url: dataUrl(image), detail: "auto" }));
  const content = images.length > 0 ? [{ type: "input_text", text }, ...images] : text;
  if (role === "user") return [{ role, content }];
  if (role === "tool") return [{ type: "function_call_output", call_id: fittingId(callId, call), output: content }];
  const calls = message.calls.map(({ id, tool, arguments: args }) => ({
    type: "function_call",
    call_id: fittingId(id, call),
    name: tool,
    arguments: args,
  }));
  const own = stateOf<Item[]>(message, originOf(call));
  // The message's own calls are used, since those that were malformed have been made safe to replay.
  if (own && (text || calls.length > 0))
    return own.map((item) => (item.type === "function_call" ? { ...item, ...calls.shift() } : item));
  const said = { type: "message", role, content: [{ type: "output_text", text: text || NO_REPLY }] };
  return [...(text || calls.length === 0 ? [said] : []), ...calls];
}

/** Deltas are only shown. The reply is made of the finished items, as some servers send no deltas and others change ids. */
class ResponsesReader implements Reader {
  readonly #draft: Draft;
  readonly #items = new Map<number, Item>();
  #outcome: z.infer<typeof Outcome> | undefined;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  add(data: string): boolean {
    if (data.trim() === "[DONE]") return true;
    const event = parseEvent(Event, data);
    const type = event.type?.replace(/^response\./, "") ?? "";
    const error =
      event.error ??
      event.response?.error ??
      (type === "error" || type === "failed" ? Failure.parse(event) : undefined);
    if (error) throw failureOf(error);
    if (typeof event.delta === "string" && /^(output_text|refusal|reasoning)/.test(type))
      this.#draft.append(type.startsWith("reasoning") ? "thinking" : "answer", event.delta);
    if (type === "output_item.done" && event.item) this.#items.set(event.output_index ?? this.#items.size, event.item);
    if (type === "completed" || type === "incomplete") this.#outcome = event.response ?? {};
    return this.#outcome !== undefined;
  }

  finish(): Item[] | undefined {
    if (!this.#outcome) throw cutShort();
    const draft = this.#draft;
    const { output, usage, incomplete_details: incomplete } = this.#outcome;
    if (incomplete?.reason === "max_output_tokens") draft.finish = "length";
    else if (incomplete?.reason) throw withheld(incomplete.reason);
    const all =
      this.#items.size > 0 ? [...this.#items].sort(([a], [b]) => a - b).map(([, item]) => item) : (output ?? []);
    const textOf = (type: string): string =>
      all
        .flatMap((item) => (item.type === type ? [...(item.summary ?? []), ...(item.content ?? [])] : []))
        .map(({ text, refusal }) => text ?? refusal ?? "")
        .join("");
    draft.text = textOf("message") || draft.text;
    draft.thinking ||= textOf("reasoning");
    for (const item of all.filter(({ type }) => type === "function_call"))
      draft.addCall(
        item.call_id,
        item.name,
        typeof item.arguments === "string" ? item.arguments : JSON.stringify(item.arguments),
      );
    const details = usage?.input_tokens_details;
    draft.usage = {
      input: usage?.input_tokens ?? 0,
      output: usage?.output_tokens ?? 0,
      cached: details?.cached_tokens ?? 0,
    };
    draft.cacheWritten = details?.cache_write_tokens ?? 0;
    const whole = all.every(({ type }) => type !== "message") === (draft.text === "");
    // The arguments are in the calls already.
    return whole
      ? all.map((item) => (item.type === "function_call" ? { ...item, arguments: undefined } : item))
      : undefined;
  }
}
