// Anthropic Messages, at the API version that compatible servers also speak.
import { Anthropic, type ClientOptions } from "@anthropic-ai/sdk";
import * as z from "zod";
import type { ToolCall } from "../../proto/gen/qi/v1/types.ts";
import type { Credential } from "../credentials.ts";
import { sdkFailure, WireError } from "../faults.ts";
import { type Response, SDK_OPTIONS, USER_AGENT } from "../transport.ts";
import type { Draft } from "./draft.ts";
import { Count, Failure, failureOf, Text } from "./shapes.ts";
import {
  boundOrigin,
  type Call,
  cutShort,
  inTurns,
  NO_REPLY,
  parseEvent,
  type Reader,
  stateOf,
  toolList,
  type Wire,
  withheld,
} from "./wire.ts";

const Counts = z.object({
  input_tokens: Count,
  output_tokens: Count,
  cache_read_input_tokens: Count,
  cache_creation_input_tokens: Count,
});
const Block = z.looseObject({ type: z.string(), text: Text, thinking: Text, signature: Text, id: Text, name: Text });
const Event = z.object({
  type: Text,
  index: Count,
  message: z.object({ usage: Counts.nullish() }).nullish(),
  content_block: Block.nullish(),
  delta: z.object({ text: Text, thinking: Text, signature: Text, partial_json: Text, stop_reason: Text }).nullish(),
  usage: Counts.nullish(),
  error: Failure,
});

type Block = z.infer<typeof Block>;

const DEFAULT_MAX_TOKENS = 32_000;
const CACHED = { cache_control: { type: "ephemeral" } };
/** The models from before adaptive thinking, and their budgets for each effort. */
const BUDGETED = /^claude-(3|haiku-4|(sonnet|opus)-4-([015]\b|\d{8}))/;
const BUDGETS: Record<string, number> = { minimal: 1024, low: 2048, medium: 8192, high: 16_384 };

const clients = new WeakMap<Credential, Anthropic>();

export const anthropic: Wire = {
  origin: boundOrigin,
  async send(call, signal): Promise<Response> {
    const client = clients.get(call.credential) ?? createClient(call.credential);
    clients.set(call.credential, client);
    const sent = client.post("/v1/messages", { body: request(call), signal });
    return (await sent.asResponse().catch(sdkFailure)) as unknown as Response;
  },
  reader: (draft) => new AnthropicReader(draft),
};

function createClient({ provider, key, fetch }: Credential): Anthropic {
  return new Anthropic({
    ...SDK_OPTIONS,
    baseURL: provider.baseUrl,
    // With no key at all, the SDK would look for a profile on disk.
    apiKey: key || "none",
    openTelemetry: false,
    defaultHeaders: { "User-Agent": USER_AGENT, ...(key ? {} : { "X-Api-Key": null }) },
    fetch: fetch as unknown as ClientOptions["fetch"],
  });
}

function request(call: Call): object {
  const { model, effort, system, tools, forbidTools } = call;
  const maxTokens = call.credential.provider.maxOutputTokens || DEFAULT_MAX_TOKENS;
  const budget = Math.min(BUDGETS[effort] ?? Number.POSITIVE_INFINITY, Math.floor(maxTokens * 0.75));
  const thinking = BUDGETED.test(model)
    ? { thinking: { type: "enabled", budget_tokens: budget } }
    : { thinking: { type: "adaptive" }, output_config: { effort: effort === "minimal" ? "low" : effort } };
  const turns = turnsOf(call);
  const last = turns.at(-1)?.[1];
  last?.push({ ...last.pop(), ...CACHED });
  return {
    model,
    stream: true,
    max_tokens: maxTokens,
    system: [{ type: "text", text: system, ...CACHED }],
    tools: toolList(tools, ({ name, description, parameters }) => ({
      name,
      description,
      input_schema: JSON.parse(parameters),
    })),
    ...(forbidTools && { tool_choice: { type: "none" } }),
    ...(effort && effort !== "none" && thinking),
    messages: turns.map(([role, content]) => ({ role, content })),
  };
}

function turnsOf(call: Call): [string, object[]][] {
  const origin = anthropic.origin(call);
  // Other providers' ids may repeat, or hold signs that this one refuses.
  const [used, latest] = [new Set<string>(), new Map<string, string>()];
  const use = ({ id, tool, arguments: args }: ToolCall): object => {
    const unique = /^[\w-]+$/.test(id) && !used.has(id) ? id : `qi_${used.size}`;
    used.add(unique);
    latest.set(id, unique);
    return { type: "tool_use", id: unique, name: tool, input: JSON.parse(args) };
  };
  return inTurns(
    call.messages.map((message): [string, object[]] => {
      const { role, text, callId } = message;
      const images = message.images.map(({ mediaType, base64 }) => ({
        type: "image",
        source: { type: "base64", media_type: mediaType, data: base64 },
      }));
      const said = [{ type: "text", text }, ...images];
      if (role === "user") return [role, said];
      if (role === "tool")
        return [
          "user",
          [{ type: "tool_result", tool_use_id: latest.get(callId), content: images.length > 0 ? said : text }],
        ];
      const calls = message.calls.map(use);
      const blocks = stateOf<Block[]>(message, origin) ?? [
        { type: "text", text },
        ...calls.map(() => ({ type: "tool_use", text: "" })),
      ];
      const filler = text.trim() || calls.length > 0 ? [] : [{ type: "text", text: NO_REPLY }];
      const content = blocks.filter((block) => block.type !== "text" || block.text?.trim());
      return [role, [...content.map((block) => (block.type === "tool_use" && calls.shift()) || block), ...filler]];
    }),
  );
}

class AnthropicReader implements Reader {
  readonly #draft: Draft;
  readonly #blocks = new Map<number, Block>();
  readonly #calls = new Map<number, ToolCall>();
  #counts: z.infer<typeof Counts> = {};
  #ending = "";
  #stopped = false;

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  add(data: string): boolean {
    const { type, message, content_block: opened, delta, usage, error, ...event } = parseEvent(Event, data);
    if (error) throw failureOf(error);
    const [draft, index] = [this.#draft, event.index ?? 0];
    // Later counts are totals, and replace earlier ones.
    const counts = Object.entries(usage ?? message?.usage ?? {}).filter(([, count]) => typeof count === "number");
    this.#counts = { ...this.#counts, ...Object.fromEntries(counts) };
    if (opened) this.#blocks.set(index, opened.type === "tool_use" ? { type: opened.type } : opened);
    if (opened?.type === "tool_use") this.#calls.set(index, draft.addCall(opened.id, opened.name));
    draft.append("answer", opened?.text ?? delta?.text);
    draft.append("thinking", opened?.thinking ?? delta?.thinking);
    const [block, call] = [this.#blocks.get(index), this.#calls.get(index)];
    for (const key of ["text", "thinking", "signature"] as const)
      if (block && delta?.[key]) block[key] = (block[key] ?? "") + delta[key];
    if (call) call.arguments += delta?.partial_json ?? "";
    this.#ending = delta?.stop_reason ?? this.#ending;
    this.#stopped = type === "message_stop";
    return this.#stopped;
  }

  finish(): Block[] | undefined {
    if (!this.#stopped) throw cutShort();
    if (this.#ending === "refusal") throw withheld("refusal");
    if (this.#ending === "model_context_window_exceeded")
      throw new WireError("the reply exceeds the context window", { status: 400 });
    const draft = this.#draft;
    if (this.#ending === "max_tokens" || this.#ending === "pause_turn") draft.finish = "length";
    const { input_tokens, output_tokens, cache_read_input_tokens, cache_creation_input_tokens } = this.#counts;
    const cached = cache_read_input_tokens ?? 0;
    draft.cacheWritten = cache_creation_input_tokens ?? 0;
    draft.usage = { input: (input_tokens ?? 0) + cached + draft.cacheWritten, output: output_tokens ?? 0, cached };
    const blocks = [...this.#blocks.values()];
    return blocks.some(({ type }) => type.endsWith("thinking")) ? blocks : undefined;
  }
}
