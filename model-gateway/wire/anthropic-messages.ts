// Formats a conversation for Anthropic's wire, and decides which earlier thinking goes back with it.
import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import type { ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { findFirstOpening, formatOpeningChange, listOpeningChanges } from "./anthropic-changes.ts";
import type { Block } from "./anthropic-reader.ts";
import { maySend } from "./optional-fields.ts";
import {
  describeModelOrigin,
  digestOpening,
  mergeTurns,
  NO_REPLY,
  type Turn,
  takesThinkingBudget,
  wouldRefuseThinking,
} from "./request-parts.ts";
import type { ModelCall } from "./wire.ts";

/** Takes apart what `describeOrigin` returns, after the provider's id and its slash. */
const MODEL_AND_DIGEST = /^(?<model>.*) anthropic (?<digest>\w+)$/;

/** Names the model, and digests each system text and set of tools that the conversation has had. */
export function describeOrigin(call: ModelCall): string {
  let digest = digestOpening(findFirstOpening(call), call);
  for (const { to } of listOpeningChanges(call).values()) digest = digestOpening(to, call, digest);
  return `${describeModelOrigin(call)} ${digest}`;
}

export function formatTool({ name, description, parameters }: ToolSpec, { model, credential }: ModelCall): object {
  // Without this, an argument arrives only when it is whole, and a long one looks like a silent stream.
  const streamsArguments = model.includes("claude-") && maySend(credential, "eagerInputStreaming");
  return {
    name,
    description,
    input_schema: JSON.parse(parameters),
    eager_input_streaming: streamsArguments || undefined,
  };
}

/** A system message has to stand just before a reply or at the end, so its blocks are held back until then. */
export function formatTurns(call: ModelCall): Turn<object>[] {
  const changes = listOpeningChanges(call);
  const callIds = new CallIds();
  const turns: Turn<object>[] = [];
  const systemBlocks: object[] = [];
  const addSystemMessage = (): void => {
    if (systemBlocks.length > 0) turns.push({ role: "system", parts: systemBlocks.splice(0) });
  };
  let digest = digestOpening(findFirstOpening(call), call);
  for (const message of call.messages) {
    const change = changes.get(message);
    if (change) {
      systemBlocks.push(...formatOpeningChange(change, (tool) => formatTool(tool, call)));
      digest = digestOpening(change.to, call, digest);
    }
    if (message.role === "assistant") {
      addSystemMessage();
      turns.push({ role: "assistant", parts: formatReply(message, readStoredBlocks(message, digest, call), callIds) });
    } else if (message.isInstruction) {
      systemBlocks.push({ type: "text", text: message.text });
    } else {
      turns.push({ role: "user", parts: formatInput(message, callIds) });
    }
  }
  addSystemMessage();
  return mergeTurns(turns);
}

/**
 * Returns a reply's own blocks if its thinking may go back. Any Claude gets another's, and the provider drops what it
 * cannot read. `digest` stands for the system texts and tools before the reply, as this request has them.
 */
function readStoredBlocks(message: Message, digest: string, call: ModelCall): Block[] | undefined {
  const { state, origin = "" } = message.reasoning ?? {};
  const provider = `${call.credential.provider.id}/`;
  const made = MODEL_AND_DIGEST.exec(origin.slice(provider.length))?.groups;
  if (!state || !made || !origin.startsWith(provider) || wouldRefuseThinking(message, call)) return undefined;
  const isSameMaker = made.model === call.model || [made.model, call.model].every((name) => name?.includes("claude-"));
  // The older models do not check what came before their thinking.
  const hasSamePrompt = made.digest === digest || takesThinkingBudget(call.model);
  return isSameMaker && hasSamePrompt ? JSON.parse(state) : undefined;
}

/** Formats the user's message, or a call's result. */
function formatInput(message: Message, callIds: CallIds): object[] {
  const { role, text } = message;
  const images = message.images.map(({ mediaType, base64 }) => ({
    type: "image",
    source: { type: "base64", media_type: mediaType, data: base64 },
  }));
  const blocks = [{ type: "text", text }, ...images];
  if (role === "user") return blocks;
  const content = images.length > 0 ? blocks : text;
  return [{ type: "tool_result", tool_use_id: callIds.lookUp(message.callId), content, is_error: message.hasFailed }];
}

/** A reply with thinking goes back block for block. Its stored blocks mark only the place of each call. */
function formatReply(message: Message, stored: Block[] | undefined, callIds: CallIds): object[] {
  const calls = message.calls.map(({ id, tool, arguments: args }) => ({
    type: "tool_use",
    id: callIds.assign(id),
    name: tool,
    input: JSON.parse(args),
  }));
  const isEmpty = !message.text.trim() && calls.length === 0;
  const layout: Block[] = stored ?? [{ type: "text", text: message.text }, ...calls.map(({ type }) => ({ type }))];
  const blocks: object[] = [];
  for (const block of layout) {
    if (block.type === "tool_use") blocks.push(calls.shift() ?? block);
    else if (block.type !== "text" || block.text?.trim()) blocks.push(block);
  }
  if (isEmpty) blocks.push({ type: "text", text: NO_REPLY });
  return blocks;
}

/** Gives each call of one request a valid id. Other providers' ids may repeat, or hold signs that this one refuses. */
class CallIds {
  readonly #used = new Set<string>();
  readonly #latestByOriginal = new Map<string, string>();

  assign(original: string): string {
    const isUsable = /^[\w-]+$/.test(original) && !this.#used.has(original);
    const id = isUsable ? original : `qi_${this.#used.size}`;
    this.#used.add(id);
    this.#latestByOriginal.set(original, id);
    return id;
  }

  lookUp(original: string): string | undefined {
    return this.#latestByOriginal.get(original);
  }
}
