// Chat Completions, in the shapes that vendors really send.
import * as z from "zod";
import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import type { Image, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { WireError } from "../faults.ts";
import type { Draft } from "./draft.ts";
import { post } from "./openai.ts";
import { Count, Failure, failureOf, Text } from "./shapes.ts";
import {
  boundOrigin,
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

const Counts = z.object({
  prompt_tokens: Count,
  completion_tokens: Count,
  total_tokens: Count,
  cached_tokens: Count,
  prompt_cache_hit_tokens: Count,
  prompt_tokens_details: z
    .object({ cached_tokens: Count, cache_write_tokens: Count, cache_creation_input_tokens: Count })
    .nullish(),
  cost: z.number().min(0).nullish().catch(undefined),
});
const Fragment = z.object({
  index: z.number().nullish(),
  id: Text,
  function: z.object({ name: Text, arguments: Text }).nullish(),
});
const Part = z.object({ text: Text, thinking: z.array(z.object({ text: Text })).nullish() });
const Detail = z.record(z.string(), z.unknown());
const Delta = z.object({
  content: z.union([z.string(), z.array(Part)]).nullish(),
  refusal: Text,
  reasoning: Text,
  reasoning_content: Text,
  reasoning_details: z.array(Detail).nullish(),
  encrypted_content: Text,
  tool_calls: z.array(Fragment).nullish(),
});
const Chunk = z.object({
  choices: z.array(z.object({ delta: Delta.nullish(), finish_reason: Text, usage: Counts.nullish() })).nullish(),
  usage: Counts.nullish(),
  error: Failure,
});

/** The fields that go back as they came. `reasoning_content` is the thinking itself, so only noted. */
interface State {
  reasoning_content?: true;
  reasoning_details?: z.infer<typeof Detail>[];
  encrypted_content?: string;
}

const BROKEN_ENDINGS = ["error", "abort", "insufficient_system_resource"];
const GROWING_DETAILS = ["text", "summary"];

export const chat: Wire = {
  origin: (call) => (/claude/i.test(call.model) ? boundOrigin(call) : originOf(call)),
  send: (call, signal) =>
    post(
      call.credential,
      "/chat/completions",
      growingBody(head(call), call, (message, index) => [item(message, call), ...resultImages(call.messages, index)]),
      signal,
    ),
  reader: (draft) => new ChatReader(draft),
};

function head({ model, tools, forbidTools, effort, system, credential }: Call): object {
  const { dialect, maxOutputTokens } = credential.provider;
  const limit = dialect === "openai" || dialect === "kimi" ? "max_completion_tokens" : "max_tokens";
  const thinking =
    dialect === "openrouter"
      ? { reasoning: { effort } }
      : dialect === "deepseek" && effort === "none"
        ? { thinking: { type: "disabled" } }
        : { reasoning_effort: effort };
  return {
    model,
    stream: true,
    stream_options: { include_usage: true },
    tools: toolList(tools, ({ name, description, parameters }) => ({
      type: "function",
      function: { name, description, parameters: JSON.parse(parameters) },
    })),
    // The tools stay in the request, or the provider's cache would be lost for the last Step.
    ...(forbidTools && { tool_choice: "none" }),
    ...(effort && thinking),
    ...(maxOutputTokens && { [limit]: maxOutputTokens }),
    ...(dialect === "openrouter" && model.startsWith("anthropic/") && { cache_control: { type: "ephemeral" } }),
    messages: [{ role: "system", content: system }],
  };
}

function item(message: Message, call: Call): object {
  const { role, text, calls, callId, reasoning } = message;
  if (role === "user") return { role, content: withImages(text, message.images) };
  if (role === "tool") return { role, content: text, tool_call_id: fittingId(callId, call) };
  const { reasoning_content: own, ...opaque } = stateOf<State>(message, chat.origin(call)) ?? {};
  // These two refuse a history without the field, even where another model wrote it. So may any server that sent it.
  const insists =
    /^(deepseek|kimi)/i.test(call.credential.provider.dialect || call.model) ||
    (reasoning?.stale && reasoning.origin === chat.origin(call) && reasoning.state.includes('"reasoning_content"'));
  const thinking = { ...opaque, ...((own || insists) && { reasoning_content: own ? reasoning?.text : "" }) };
  if (calls.length === 0) return { role, content: text || NO_REPLY, ...thinking };
  const toolCalls = calls.map(({ id, tool, arguments: args }) => ({
    id: fittingId(id, call),
    type: "function",
    function: { name: tool, arguments: args },
  }));
  // Some refuse an empty text beside calls.
  return { role, ...(text && { content: text }), tool_calls: toolCalls, ...thinking };
}

function withImages(text: string, images: readonly Image[]): string | object[] {
  const shown = images.map((image) => ({ type: "image_url", image_url: { url: dataUrl(image) } }));
  return shown.length > 0 ? [{ type: "text", text }, ...shown] : text;
}

/** A result can hold only text, so the images of a Step's results follow the last of them. */
function resultImages(messages: readonly Message[], index: number): object[] {
  const images: Image[] = [];
  if (messages[index + 1]?.role === "tool") return [];
  for (let at = index; messages[at]?.role === "tool"; at -= 1) images.unshift(...(messages[at]?.images ?? []));
  return images.length > 0
    ? [{ role: "user", content: withImages("The images from those results, in order:", images) }]
    : [];
}

class ChatReader implements Reader {
  readonly #draft: Draft;
  readonly #state: State = {};
  readonly #byIndex = new Map<number, ToolCall>();
  #ending = "";

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  add(data: string): boolean {
    if (data.trim() === "[DONE]") {
      this.#ending ||= "stop";
      return true;
    }
    const { choices, usage, error } = parseEvent(Chunk, data);
    if (error) throw failureOf(error);
    const choice = choices?.[0];
    if (choice?.delta) this.#addDelta(choice.delta);
    this.#ending = choice?.finish_reason || this.#ending;
    const counts = usage ?? choice?.usage;
    if (counts) this.#count(counts);
    return false;
  }

  finish(): State | undefined {
    if (!this.#ending) throw cutShort();
    if (BROKEN_ENDINGS.includes(this.#ending)) throw new WireError(`the reply ended in: ${this.#ending}`);
    if (this.#ending === "content_filter") throw withheld("content filter");
    if (this.#ending === "length") this.#draft.finish = "length";
    return Object.keys(this.#state).length > 0 ? this.#state : undefined;
  }

  #addDelta(delta: z.infer<typeof Delta>): void {
    const [draft, state] = [this.#draft, this.#state];
    if (typeof delta.reasoning_content === "string") state.reasoning_content = true;
    if (delta.encrypted_content) state.encrypted_content = (state.encrypted_content ?? "") + delta.encrypted_content;
    for (const detail of delta.reasoning_details ?? []) this.#addDetail(detail);
    draft.append("thinking", delta.reasoning_content || delta.reasoning);
    for (const part of Array.isArray(delta.content) ? delta.content : [{ text: delta.content || delta.refusal }]) {
      for (const thought of part.thinking ?? []) draft.append("thinking", thought.text);
      draft.append("answer", part.text);
    }
    for (const fragment of delta.tool_calls ?? []) this.#addFragment(fragment);
  }

  /** A block's text comes in pieces, and its signature apart from them. */
  #addDetail(detail: z.infer<typeof Detail>): void {
    this.#state.reasoning_details ??= [];
    const all = this.#state.reasoning_details;
    const known =
      "data" in detail ? undefined : all.find(({ index, type }) => index === detail.index && type === detail.type);
    if (!known) all.push(detail);
    else
      for (const [key, value] of Object.entries(detail).filter(([, each]) => each))
        known[key] = GROWING_DETAILS.includes(key) ? `${known[key] ?? ""}${value}` : value;
  }

  /** Later fragments may carry an empty id and name, and a different id at one index is a new call. */
  #addFragment({ index, id, function: fields }: z.infer<typeof Fragment>): void {
    let call = this.#byIndex.get(index ?? 0);
    if (!call || (id && call.id && id !== call.id)) call = this.#draft.addCall();
    this.#byIndex.set(index ?? 0, call);
    call.id ||= id ?? "";
    call.tool ||= fields?.name ?? "";
    call.arguments += fields?.arguments ?? "";
  }

  #count(counts: z.infer<typeof Counts>): void {
    const { prompt_tokens_details: details } = counts;
    const input = counts.prompt_tokens ?? 0;
    this.#draft.usage = {
      input,
      // Some leave thinking out of completion_tokens, though not out of the total.
      output: Math.max(counts.completion_tokens ?? 0, (counts.total_tokens ?? 0) - input),
      cached: details?.cached_tokens ?? counts.prompt_cache_hit_tokens ?? counts.cached_tokens ?? 0,
    };
    this.#draft.cacheWritten = details?.cache_write_tokens ?? details?.cache_creation_input_tokens ?? 0;
    this.#draft.costUsd = counts.cost ?? undefined;
  }
}
