// Reads a Chat Completions stream, in the shapes that vendors really send.
import * as z from "zod";
import type { ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { WireError } from "../wire-error.ts";
import {
  blockedReplyError,
  cutStreamError,
  OptionalCount,
  OptionalText,
  parseEvent,
  StreamError,
  toWireError,
} from "./events.ts";
import type { ReplyBuilder } from "./reply-builder.ts";
import { ThinkTags } from "./think-tags.ts";
import type { StreamReader } from "./wire.ts";

const OptionalDollars = z.number().min(0).nullish().catch(undefined);
const TokenCounts = z.object({
  prompt_tokens: OptionalCount,
  completion_tokens: OptionalCount,
  total_tokens: OptionalCount,
  cached_tokens: OptionalCount,
  prompt_cache_hit_tokens: OptionalCount,
  prompt_tokens_details: z
    .object({
      cached_tokens: OptionalCount,
      cache_write_tokens: OptionalCount,
      cache_creation_input_tokens: OptionalCount,
    })
    .nullish(),
  cost: OptionalDollars,
  is_byok: z.boolean().nullish().catch(undefined),
  cost_details: z.object({ upstream_inference_cost: OptionalDollars }).nullish().catch(undefined),
});
const CallFragment = z.object({
  index: z.number().nullish(),
  id: OptionalText,
  function: z.object({ name: OptionalText, arguments: OptionalText }).nullish(),
  extra_content: z.unknown().optional(),
});
const ContentPart = z.object({ text: OptionalText, thinking: z.array(z.object({ text: OptionalText })).nullish() });
const ReasoningDetail = z.record(z.string(), z.unknown());
const Delta = z.object({
  content: z.union([z.string(), z.array(ContentPart)]).nullish(),
  refusal: OptionalText,
  reasoning: OptionalText,
  reasoning_content: OptionalText,
  reasoning_details: z.array(ReasoningDetail).nullish(),
  encrypted_content: OptionalText,
  tool_calls: z.array(CallFragment).nullish(),
});
const Chunk = z.object({
  choices: z
    .array(z.object({ delta: Delta.nullish(), finish_reason: OptionalText, usage: TokenCounts.nullish() }))
    .nullish(),
  usage: TokenCounts.nullish(),
  error: StreamError,
});

/** The fields of a reply that later requests send back as they came. */
export interface ChatReplayState {
  /** The field's text is the reply's thinking, which is stored anyway, so this only notes that the field came. */
  reasoning_content?: true;
  /** Ollama and vLLM have this name for that field. */
  reasoning?: true;
  /** The thinking came within the content: between tags in its text, or as parts of its own, as Mistral's does. */
  thinkingInContent?: "tags" | "parts";
  /** By a call's position, what came beside it, such as Gemini's signature. */
  callExtras?: Record<number, unknown>;
  reasoning_details?: z.infer<typeof ReasoningDetail>[];
  encrypted_content?: string;
}

/** These reasons mean that the server broke off, so the call is worth another try. */
const FAILED_FINISH_REASONS = ["error", "abort", "aborted", "insufficient_system_resource"];
/** These fields of a reasoning detail arrive in pieces. */
const STREAMED_DETAIL_FIELDS = ["text", "summary"];

export class ChatReader implements StreamReader {
  readonly #reply: ReplyBuilder;
  readonly #state: ChatReplayState = {};
  readonly #callsByIndex = new Map<number, ToolCall>();
  readonly #thinkTags: ThinkTags;
  #finishReason = "";

  constructor(reply: ReplyBuilder) {
    this.#reply = reply;
    this.#thinkTags = new ThinkTags(reply);
  }

  readEvent(data: string): boolean {
    if (data.trim() === "[DONE]") {
      this.#finishReason ||= "stop";
      return true;
    }
    const { choices, usage, error } = parseEvent(Chunk, data);
    if (error) throw toWireError(error);
    const choice = choices?.[0];
    if (choice?.delta) this.#addDelta(choice.delta);
    if (choice?.finish_reason) this.#finishReason = choice.finish_reason;
    const counts = usage ?? choice?.usage;
    if (counts) this.#setUsage(counts);
    return false;
  }

  finish(): ChatReplayState | undefined {
    const reason = this.#finishReason;
    if (!reason) throw cutStreamError();
    if (FAILED_FINISH_REASONS.includes(reason)) throw new WireError(`the reply ended in: ${reason}`);
    if (reason === "content_filter") throw blockedReplyError("content filter");
    if (reason === "length") this.#reply.finish = "length";
    this.#thinkTags.finish();
    if (this.#thinkTags.wereFound) this.#state.thinkingInContent = "tags";
    return Object.keys(this.#state).length > 0 ? this.#state : undefined;
  }

  #addDelta(delta: z.infer<typeof Delta>): void {
    const state = this.#state;
    if (typeof delta.reasoning_content === "string") state.reasoning_content = true;
    if (delta.reasoning) state.reasoning = true;
    if (delta.encrypted_content) state.encrypted_content = (state.encrypted_content ?? "") + delta.encrypted_content;
    for (const detail of delta.reasoning_details ?? []) this.#addReasoningDetail(detail);
    this.#reply.append("thinking", delta.reasoning_content || delta.reasoning);
    const parts = Array.isArray(delta.content) ? delta.content : [{ text: delta.content || delta.refusal }];
    for (const part of parts) {
      if (part.thinking?.length) state.thinkingInContent = "parts";
      for (const thought of part.thinking ?? []) this.#reply.append("thinking", thought.text);
      if (part.text) this.#thinkTags.add(part.text);
    }
    for (const fragment of delta.tool_calls ?? []) this.#addCallFragment(fragment);
  }

  /**
   * A block's text comes in pieces, and its signature apart from them. An encrypted block, with `data`, comes whole.
   */
  #addReasoningDetail(detail: z.infer<typeof ReasoningDetail>): void {
    this.#state.reasoning_details ??= [];
    const blocks = this.#state.reasoning_details;
    const block = blocks.find(({ index, type }) => index === detail.index && type === detail.type);
    if (!block || "data" in detail) {
      blocks.push(detail);
      return;
    }
    for (const [field, value] of Object.entries(detail)) {
      if (!value) continue;
      block[field] = STREAMED_DETAIL_FIELDS.includes(field) ? `${block[field] ?? ""}${value}` : value;
    }
  }

  /** Later fragments may carry an empty id and name. A different id at the same index starts a new call. */
  #addCallFragment({ index, id, function: fields, extra_content: extra }: z.infer<typeof CallFragment>): void {
    let call = this.#callsByIndex.get(index ?? 0);
    const hasOtherId = id && call?.id && id !== call.id;
    if (!call || hasOtherId) call = this.#reply.addCall();
    this.#callsByIndex.set(index ?? 0, call);
    call.id ||= id ?? "";
    call.tool ||= fields?.name ?? "";
    call.arguments += fields?.arguments ?? "";
    if (extra) this.#state.callExtras = { ...this.#state.callExtras, [this.#reply.calls.indexOf(call)]: extra };
  }

  #setUsage(counts: z.infer<typeof TokenCounts>): void {
    const { prompt_tokens_details: details } = counts;
    const input = counts.prompt_tokens ?? 0;
    this.#reply.usage = {
      input,
      // Some vendors leave thinking out of completion_tokens, though not out of the total.
      output: Math.max(counts.completion_tokens ?? 0, (counts.total_tokens ?? 0) - input),
      cached: details?.cached_tokens ?? counts.prompt_cache_hit_tokens ?? counts.cached_tokens ?? 0,
    };
    this.#reply.cacheWriteTokens = details?.cache_write_tokens ?? details?.cache_creation_input_tokens ?? 0;
    // With the user's own key for the model's maker (BYOK), OpenRouter's `cost` is only its fee.
    const makersCost = counts.is_byok ? counts.cost_details?.upstream_inference_cost : undefined;
    this.#reply.costUsd = makersCost ? makersCost + (counts.cost ?? 0) : (counts.cost ?? undefined);
  }
}
