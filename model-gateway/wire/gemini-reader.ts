// Reads a Gemini stream.
import type { Part as StoredPart } from "@google/genai";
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
  unreadableEventError,
} from "./events.ts";
import type { ReplyBuilder } from "./reply-builder.ts";
import type { StreamReader } from "./wire.ts";

const ArgumentPiece = z.object({
  jsonPath: z.string(),
  stringValue: OptionalText,
  numberValue: z.number().nullish(),
  boolValue: z.boolean().nullish(),
});
const Args = z.record(z.string(), z.unknown());
const Part = z.object({
  text: OptionalText,
  thought: z.boolean().nullish(),
  thoughtSignature: OptionalText,
  functionCall: z
    .object({
      id: OptionalText,
      name: OptionalText,
      args: Args.nullish(),
      partialArgs: z.array(ArgumentPiece).nullish(),
      willContinue: z.boolean().nullish(),
    })
    .nullish(),
});
const Chunk = z.object({
  candidates: z
    .array(z.object({ content: z.object({ parts: z.array(Part).nullish() }).nullish(), finishReason: OptionalText }))
    .nullish(),
  promptFeedback: z.object({ blockReason: OptionalText }).nullish(),
  usageMetadata: z
    .object({
      promptTokenCount: OptionalCount,
      candidatesTokenCount: OptionalCount,
      thoughtsTokenCount: OptionalCount,
      cachedContentTokenCount: OptionalCount,
    })
    .nullish(),
  error: StreamError,
});

type Part = z.infer<typeof Part>;
type Args = z.infer<typeof Args>;

export class GeminiReader implements StreamReader {
  readonly #reply: ReplyBuilder;
  /**
   * A signature is an opaque token for the model's thinking. Later requests have to send it back on the part that it
   * came on, so the reply's parts are kept as they came.
   */
  readonly #parts: StoredPart[] = [];
  /** The latest call. Vertex may send its arguments piece by piece. */
  #currentCall: { call: ToolCall; args: Args; isIncomplete: boolean } | undefined;
  #finishReason = "";

  constructor(reply: ReplyBuilder) {
    this.#reply = reply;
  }

  readEvent(data: string): boolean {
    const { candidates, promptFeedback, usageMetadata: counts, error } = parseEvent(Chunk, data);
    if (error) throw toWireError(error);
    if (promptFeedback?.blockReason) throw blockedReplyError(promptFeedback.blockReason);
    const candidate = candidates?.[0];
    for (const part of candidate?.content?.parts ?? []) this.#addPart(part);
    if (candidate?.finishReason) this.#finishReason = candidate.finishReason;
    if (counts?.promptTokenCount) {
      const output = (counts.candidatesTokenCount ?? 0) + (counts.thoughtsTokenCount ?? 0);
      this.#reply.usage = { input: counts.promptTokenCount, output, cached: counts.cachedContentTokenCount ?? 0 };
    }
    // There is no last event: the stream just ends.
    return false;
  }

  finish(): StoredPart[] {
    const reason = this.#finishReason;
    if (!reason) throw cutStreamError();
    if (reason === "MALFORMED_FUNCTION_CALL") throw new WireError("the model wrote a malformed call");
    if (reason === "UNEXPECTED_TOOL_CALL") throw new WireError("the model called a tool when it had none");
    if (reason === "MALFORMED_RESPONSE") throw new WireError("the model wrote a malformed reply");
    if (reason === "MAX_TOKENS" || reason === "CONTINUATION") this.#reply.finish = "length";
    else if (reason !== "STOP") throw blockedReplyError(reason);
    if (this.#currentCall?.isIncomplete) {
      // Arguments that were cut must not look whole, so they lose their closing brace.
      const { call } = this.#currentCall;
      call.arguments = call.arguments.slice(0, -1);
    }
    return this.#parts;
  }

  #addPart(part: Part): void {
    this.#reply.append(part.thought ? "thinking" : "answer", part.text);
    if (part.functionCall) this.#addCallPart(part.functionCall, part.thoughtSignature);
    else this.#storeTextPart(part);
  }

  /** Only unsigned text is joined to the part before it. Unsigned thinking need not go back, and is not stored. */
  #storeTextPart({ text, thought, thoughtSignature }: Part): void {
    if (thoughtSignature) {
      this.#parts.push({ text: text ?? "", thought: thought || undefined, thoughtSignature });
      return;
    }
    if (!text || thought) return;
    const last = this.#parts.at(-1);
    if (last?.text && !last.thoughtSignature) last.text += text;
    else this.#parts.push({ text });
  }

  /** A part with a name starts a call, and one without continues it. */
  #addCallPart(fields: NonNullable<Part["functionCall"]>, signature: Part["thoughtSignature"]): void {
    const { id, name, args, partialArgs, willContinue } = fields;
    if (name) {
      this.#currentCall = { call: this.#reply.addCall(id, name), args: args ?? {}, isIncomplete: false };
      this.#parts.push({ functionCall: id ? { id } : {} });
    }
    const last = this.#parts.at(-1);
    if (last && signature) last.thoughtSignature = signature;
    const current = this.#currentCall;
    if (!current) return;
    for (const piece of partialArgs ?? []) addArgumentPiece(current.args, piece);
    current.isIncomplete = willContinue ?? false;
    current.call.arguments = JSON.stringify(current.args);
  }
}

/** A piece's path looks like `$.tasks[0].name`. A string may come in several pieces with the same path. */
function addArgumentPiece(args: Args, piece: z.infer<typeof ArgumentPiece>): void {
  const { jsonPath, stringValue, numberValue, boolValue } = piece;
  const keys = jsonPath.slice(1).match(/[^.[\]'"]+/g) ?? [];
  let parent = args;
  for (const [index, key] of keys.entries()) {
    if (key === "__proto__") return;
    const nextKey = keys[index + 1];
    if (nextKey === undefined) {
      if (typeof stringValue === "string") parent[key] = `${parent[key] ?? ""}${stringValue}`;
      else parent[key] = numberValue ?? boolValue ?? null;
      return;
    }
    if (!Object.hasOwn(parent, key)) parent[key] = /^\d+$/.test(nextKey) ? [] : {};
    const child = parent[key];
    if (typeof child !== "object" || child === null) throw unreadableEventError(JSON.stringify(piece));
    parent = child as Args;
  }
}
