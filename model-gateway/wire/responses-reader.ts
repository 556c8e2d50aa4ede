// Reads a Responses stream. Its deltas are only shown. The reply is made of the finished items, because some servers
// send no deltas, and others change an item's id on the way.
import * as z from "zod";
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
import type { StreamReader } from "./wire.ts";

const Parts = z.array(z.looseObject({ text: OptionalText, refusal: OptionalText })).nullish();
const OutputItem = z.looseObject({
  type: OptionalText,
  call_id: OptionalText,
  name: OptionalText,
  arguments: z.unknown().optional(),
  content: Parts,
  summary: Parts,
});
const FinalResponse = z.object({
  output: z.array(OutputItem).nullish(),
  error: StreamError,
  incomplete_details: z.object({ reason: OptionalText }).nullish(),
  usage: z
    .object({
      input_tokens: OptionalCount,
      output_tokens: OptionalCount,
      input_tokens_details: z.object({ cached_tokens: OptionalCount, cache_write_tokens: OptionalCount }).nullish(),
    })
    .nullish(),
});
const Event = z.looseObject({
  type: OptionalText,
  output_index: OptionalCount,
  delta: z.unknown().optional(),
  item: OutputItem.nullish(),
  response: FinalResponse.nullish(),
  error: StreamError,
});

export type OutputItem = z.infer<typeof OutputItem>;
type FinalResponse = z.infer<typeof FinalResponse>;

export class ResponsesReader implements StreamReader {
  readonly #reply: ReplyBuilder;
  readonly #itemsByIndex = new Map<number, OutputItem>();
  #finalResponse: FinalResponse | undefined;

  constructor(reply: ReplyBuilder) {
    this.#reply = reply;
  }

  readEvent(data: string): boolean {
    if (data.trim() === "[DONE]") return true;
    const event = parseEvent(Event, data);
    const type = event.type?.replace(/^response\./, "") ?? "";
    let error = event.error ?? event.response?.error;
    // Some servers put an error's fields in the event itself.
    if (type === "error" || type === "failed") error ??= parseEvent(StreamError, data);
    if (error) throw toWireError(error);
    if (typeof event.delta === "string" && /^(output_text|refusal|reasoning)/.test(type)) {
      this.#reply.append(type.startsWith("reasoning") ? "thinking" : "answer", event.delta);
    }
    if (type === "output_item.done" && event.item) {
      this.#itemsByIndex.set(event.output_index ?? this.#itemsByIndex.size, event.item);
    }
    if (type === "completed" || type === "incomplete") this.#finalResponse = event.response ?? {};
    return this.#finalResponse !== undefined;
  }

  finish(): OutputItem[] | undefined {
    if (!this.#finalResponse) throw cutStreamError();
    const reply = this.#reply;
    const incompleteReason = this.#finalResponse.incomplete_details?.reason;
    if (incompleteReason === "max_output_tokens") reply.finish = "length";
    else if (incompleteReason) throw blockedReplyError(incompleteReason);

    const items = this.#listItems(this.#finalResponse);
    reply.text = joinText(items, "message") || reply.text;
    reply.thinking ||= joinText(items, "reasoning");
    for (const { type, call_id: id, name, arguments: args } of items) {
      if (type === "function_call") reply.addCall(id, name, typeof args === "string" ? args : JSON.stringify(args));
    }
    this.#setUsage(this.#finalResponse);
    const messages = items.filter(({ type }) => type === "message");
    // OpenAI's `phase` says whether a message is a remark on the way or the final answer.
    reply.isCommentary = messages.length > 0 && messages.every(({ phase }) => phase === "commentary");

    // The items can stand for the reply only if they have a message exactly when the reply has text.
    const hasMessage = messages.length > 0;
    const hasText = reply.text !== "";
    if (hasMessage !== hasText) return undefined;
    // The arguments are stored with the calls already.
    return items.map((item) => (item.type === "function_call" ? { ...item, arguments: undefined } : item));
  }

  #listItems({ output }: FinalResponse): OutputItem[] {
    if (this.#itemsByIndex.size === 0) return output ?? [];
    const streamed = [...this.#itemsByIndex].sort(([a], [b]) => a - b).map(([, item]) => item);
    return streamed.map((item) => {
      if (item.type !== "reasoning" || item.encrypted_content) return item;
      // Azure may give the encrypted reasoning only in the final output.
      const final = output?.find(({ id }) => id === item.id);
      return final?.encrypted_content ? { ...item, encrypted_content: final.encrypted_content } : item;
    });
  }

  #setUsage({ usage }: FinalResponse): void {
    const details = usage?.input_tokens_details;
    this.#reply.usage = {
      input: usage?.input_tokens ?? 0,
      output: usage?.output_tokens ?? 0,
      cached: details?.cached_tokens ?? 0,
    };
    this.#reply.cacheWriteTokens = details?.cache_write_tokens ?? 0;
  }
}

function joinText(items: OutputItem[], type: string): string {
  return items
    .filter((item) => item.type === type)
    .flatMap(({ summary, content }) => [...(summary ?? []), ...(content ?? [])])
    .map(({ text, refusal }) => text ?? refusal ?? "")
    .join("");
}
