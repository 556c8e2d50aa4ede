import { randomBytes } from "node:crypto";
import * as z from "zod";
import { type Preview, type Reply, type ToolCall, Usage } from "../../proto/gen/qi/v1/types.ts";
import { WireError } from "../faults.ts";

/** Of text, thinking and arguments together, so that a reply always fits a gRPC message. */
const MAX_REPLY_CHARS = 16 * 1024 * 1024;
const MAX_REPLY_CALLS = 1000;

const Text = z.string().nullish();
const Count = z.int().min(0).nullish().catch(undefined);
const Counts = z.object({
  prompt_tokens: Count,
  completion_tokens: Count,
  total_tokens: Count,
  cached_tokens: Count,
  prompt_cache_hit_tokens: Count,
  prompt_tokens_details: z.object({ cached_tokens: Count }).nullish(),
});
const Fragment = z.object({
  index: z.number().nullish(),
  id: Text,
  function: z.object({ name: Text, arguments: Text }).nullish(),
});
const Part = z.object({ text: Text, thinking: z.array(z.object({ text: Text })).nullish() });
const Delta = z.object({
  content: z.union([z.string(), z.array(Part)]).nullish(),
  refusal: Text,
  reasoning: Text,
  reasoning_content: Text,
  tool_calls: z.array(Fragment).nullish(),
});
const Failure = z.object({ message: Text, type: Text, code: z.unknown().optional(), status_code: Count });
const Chunk = z.object({
  choices: z.array(z.object({ delta: Delta.nullish(), finish_reason: Text, usage: Counts.nullish() })).nullish(),
  usage: Counts.nullish(),
  error: z.union([Failure, z.string().transform((message) => Failure.parse({ message }))]).nullish(),
});

/** Builds one reply from a Chat Completions stream, in the shapes that vendors really send. */
export class ReplyAssembler {
  done = false;
  empty = true;
  readonly #origin: string;
  #text = "";
  #thinking = "";
  /** The field in which thinking has to go back, for the providers that insist on it. */
  #thinkingField = "";
  readonly #calls: ToolCall[] = [];
  readonly #byIndex = new Map<number, ToolCall>();
  #usage: Usage = Usage.create();
  #finishReason = "";
  #previews: Preview[] = [];

  constructor(origin: string) {
    this.#origin = origin;
  }

  add(data: string): void {
    this.empty = false;
    this.done ||= data.trim() === "[DONE]";
    if (this.done || !data.trim()) return;
    const { choices, usage, error } = parseChunk(data);
    if (error) {
      const status = error.status_code ?? (typeof error.code === "number" ? error.code : undefined);
      throw new WireError(error.message ?? data, { status, codes: `${error.code} ${error.type}` });
    }
    const choice = choices?.[0];
    if (choice?.delta) this.#addDelta(choice.delta);
    this.#finishReason = choice?.finish_reason || this.#finishReason;
    const counts = usage ?? choice?.usage;
    if (counts) this.#usage = usageOf(counts);
    const size = this.#calls.reduce(
      (sum, call) => sum + call.arguments.length,
      this.#text.length + this.#thinking.length,
    );
    if (size > MAX_REPLY_CHARS || this.#calls.length > MAX_REPLY_CALLS) {
      throw new WireError(`the reply is over ${MAX_REPLY_CHARS} characters or ${MAX_REPLY_CALLS} calls`, {
        status: 200,
      });
    }
  }

  takePreviews(): Preview[] {
    return this.#previews.splice(0);
  }

  /** Throws for a stream that was cut, so that none of its calls can run. */
  finish(): Reply {
    if (!this.done && !this.#finishReason) throw new WireError("the stream ended before the reply did");
    if (this.#finishReason === "error") throw new WireError("the reply ended in an error");
    if (this.#finishReason === "content_filter")
      throw new WireError("its content filter stopped the reply", { status: 200 });
    const ids = new Set<string>();
    for (const call of this.#calls) {
      if (!call.id || ids.has(call.id)) call.id = randomBytes(5).toString("hex").slice(0, 9);
      ids.add(call.id);
      call.tool ||= "unnamed";
    }
    const thought = this.#thinking || this.#thinkingField;
    return {
      text: this.#text,
      reasoning: thought ? { text: this.#thinking, origin: this.#origin, state: this.#thinkingField } : undefined,
      calls: this.#calls,
      usage: this.#usage,
      finish: this.#finishReason === "length" ? "length" : "stop",
    };
  }

  #addDelta(delta: z.infer<typeof Delta>): void {
    if (typeof delta.reasoning_content === "string") this.#thinkingField = "reasoning_content";
    this.#append("thinking", delta.reasoning_content || delta.reasoning);
    for (const part of Array.isArray(delta.content) ? delta.content : [{ text: delta.content || delta.refusal }]) {
      for (const thought of part.thinking ?? []) this.#append("thinking", thought.text);
      this.#append("answer", part.text);
    }
    for (const fragment of delta.tool_calls ?? []) this.#addFragment(fragment);
  }

  #append(kind: "answer" | "thinking", text: string | null | undefined): void {
    if (!text) return;
    if (kind === "answer") this.#text += text;
    else this.#thinking += text;
    const last = this.#previews.at(-1);
    if (last?.kind === kind) last.text += text;
    else this.#previews.push({ kind, text });
  }

  /** Later fragments may carry an empty id and name, and a different id at one index is a new call. */
  #addFragment({ index, id, function: fields }: z.infer<typeof Fragment>): void {
    let call = this.#byIndex.get(index ?? 0);
    if (!call || (id && call.id && id !== call.id)) {
      call = { id: "", tool: "", arguments: "" };
      this.#byIndex.set(index ?? 0, call);
      this.#calls.push(call);
    }
    call.id ||= id ?? "";
    call.tool ||= fields?.name ?? "";
    call.arguments += fields?.arguments ?? "";
  }
}

function parseChunk(data: string): z.infer<typeof Chunk> {
  try {
    return Chunk.parse(JSON.parse(data));
  } catch {
    throw new WireError(`sent a chunk that cannot be read: ${data}`);
  }
}

function usageOf(counts: z.infer<typeof Counts>): Usage {
  const input = counts.prompt_tokens ?? 0;
  return {
    input,
    // Some leave thinking out of completion_tokens, though not out of the total.
    output: Math.max(counts.completion_tokens ?? 0, (counts.total_tokens ?? 0) - input),
    cached: counts.prompt_tokens_details?.cached_tokens ?? counts.prompt_cache_hit_tokens ?? counts.cached_tokens ?? 0,
  };
}
