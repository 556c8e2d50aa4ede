// The Chat Completions wire: its requests, with each vendor's differences.
import type { Message, Model } from "../../proto/gen/qi/v1/gateway.ts";
import type { Image } from "../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { isOpenAi } from "../providers/built-in.ts";
import type { Response } from "../transport.ts";
import { ChatReader, type ChatReplayState } from "./chat-reader.ts";
import { postJson } from "./openai-client.ts";
import { encodeBody } from "./request-body.ts";
import {
  addConfiguredFields,
  describeModelOrigin,
  describePromptOrigin,
  FOREIGN_SIGNATURE,
  fitCallId,
  formatTools,
  isAtMistral,
  isMistral,
  NO_REPLY,
  readReplayState,
  toDataUrl,
  wouldRefuseThinking,
} from "./request-parts.ts";
import { wrapInThinkTags } from "./think-tags.ts";
import type { ModelCall, Wire } from "./wire.ts";

/** Mistral refuses a user's message directly after a result, so this stands between them. */
const AFTER_RESULTS = { role: "assistant", content: "I have the results." };

export const chat: Wire = { send, describeOrigin, createReader: (reply) => new ChatReader(reply) };

/** Thinking goes back only in a call with the same origin. That is the model, and for Claude also the prompt. */
function describeOrigin(call: ModelCall): string {
  return /claude/i.test(call.model) ? describePromptOrigin(call) : describeModelOrigin(call);
}

function send(call: ModelCall, signal: AbortSignal): Promise<Response> {
  const fields = {
    ...addConfiguredFields(buildFields(call), call),
    messages: [{ role: "system", content: call.system }],
  };
  const body = encodeBody(fields, call, (message, index) => [
    ...separateFromResults(call, index),
    formatMessage(message, call),
    ...formatResultImages(call, index),
  ]);
  return postJson(call, "/chat/completions", body, signal);
}

/** Returns the request without its conversation. A field that is undefined is not sent. */
function buildFields(call: ModelCall): object {
  const { model, tools, forbidTools, effort, facts, credential } = call;
  const { dialect, maxOutputTokens } = credential.provider;
  const hasNewLimitField = dialect === "kimi" || (isOpenAi(credential.provider) && !isMistral(call));
  const limitField = hasNewLimitField ? "max_completion_tokens" : "max_tokens";
  const cachesOnlyOnRequest = dialect === "openrouter" && /^~?anthropic\//.test(model);
  return {
    model,
    stream: true,
    // Mistral sends the usage unasked, and caches a prompt only if it is given a cache key.
    stream_options: isAtMistral(call) ? undefined : { include_usage: true },
    prompt_cache_key: isAtMistral(call) ? sha256(call.system) : undefined,
    tools: formatTools(tools, ({ name, description, parameters }) => ({
      type: "function",
      function: { name, description, parameters: JSON.parse(parameters) },
    })),
    // Forbidden tools stay in the request, or the provider's cache would be lost for the last Step.
    tool_choice: forbidTools && tools.length > 0 ? "none" : undefined,
    ...buildEffortFields(effort, dialect, facts),
    [limitField]: maxOutputTokens || undefined,
    cache_control: cachesOnlyOnRequest ? { type: "ephemeral" } : undefined,
  };
}

function buildEffortFields(effort: string, dialect: string, { hasThinkingSwitch }: Model): object {
  if (!effort) return {};
  if (dialect === "openrouter") return { reasoning: { effort } };
  const usesSwitch = dialect === "deepseek" || (dialect === "kimi" && hasThinkingSwitch);
  if (effort === "none" && usesSwitch) return { thinking: { type: "disabled" } };
  return { reasoning_effort: effort };
}

function formatMessage(message: Message, call: ModelCall): object {
  const { role, text } = message;
  if (role === "user") return { role, content: formatContent(text, message.images) };
  if (role === "tool") return { role, content: text, tool_call_id: fitCallId(message.callId, call) };
  const { callExtras, thinkingInContent, ...state } =
    readReplayState<ChatReplayState>(message, describeOrigin(call), call) ?? {};
  const thinking = buildThinkingFields(message, state, call);
  const content = formatReplyContent(message, thinkingInContent);
  if (message.calls.length === 0) return { role, content: content || NO_REPLY, ...thinking };
  const toolCalls = message.calls.map(({ id, tool, arguments: args }, index) => ({
    id: fitCallId(id, call),
    type: "function",
    function: { name: tool, arguments: args },
    extra_content: callExtras?.[index] ?? signForeignCall(index, callExtras, call),
  }));
  // Some vendors refuse an empty text beside calls, and DeepSeek requires the field.
  const noText = call.credential.provider.dialect === "deepseek" ? "" : undefined;
  return { role, content: content || noText, tool_calls: toolCalls, ...thinking };
}

/** Thinking that came within the content goes back there, in the same form. */
function formatReplyContent(
  { text, reasoning }: Message,
  form: ChatReplayState["thinkingInContent"],
): string | object[] {
  const thinking = reasoning?.text ?? "";
  if (form === "tags") return wrapInThinkTags(thinking, text);
  if (form !== "parts") return text;
  const thinkingPart = { type: "thinking", thinking: [{ type: "text", text: thinking }] };
  return text ? [thinkingPart, { type: "text", text }] : [thinkingPart];
}

/** At Google's own address, Gemini wants a signature on a Step's first call, even one that it did not make. */
function signForeignCall(index: number, callExtras: object | undefined, { credential }: ModelCall): object | undefined {
  if (index > 0 || callExtras) return undefined;
  const isGoogle = new URL(credential.provider.baseUrl).hostname.endsWith(".googleapis.com");
  return isGoogle ? { google: { thought_signature: FOREIGN_SIGNATURE } } : undefined;
}

function buildThinkingFields(message: Message, state: ChatReplayState, call: ModelCall): object {
  const { reasoning_content: hadReasoningContent, reasoning: hadReasoning, ...opaqueFields } = state;
  if (hadReasoningContent) return { ...opaqueFields, reasoning_content: message.reasoning?.text };
  if (requiresReasoningContent(message, call))
    return { ...opaqueFields, reasoning_content: findPlainThinking(message, call) };
  // OpenRouter sends `reasoning` only for showing, beside the details that it wants back.
  if (hadReasoning && !state.reasoning_details) return { ...opaqueFields, reasoning: message.reasoning?.text };
  return opaqueFields;
}

/**
 * DeepSeek and Kimi refuse an assistant message without `reasoning_content`, even one that another model wrote. Any
 * other server that sent the field may too, so it gets one even when the thinking cannot go back.
 */
function requiresReasoningContent({ reasoning }: Message, call: ModelCall): boolean {
  const { dialect } = call.credential.provider;
  if (isAtMistral(call)) return false;
  // OpenRouter takes a field of its own, and translates it.
  if (call.facts.needsReasoningContent && dialect !== "openrouter") return true;
  if (/^(deepseek|kimi)/i.test(dialect || call.model)) return true;
  if (!reasoning?.stale || reasoning.origin !== describeOrigin(call)) return false;
  return reasoning.state.includes('"reasoning_content"');
}

/** DeepSeek wants another of its models' thinking back too, and has been seen to refuse an empty text. */
function findPlainThinking(message: Message, call: ModelCall): string {
  const { reasoning } = message;
  const isPlain = !wouldRefuseThinking(message, call) && reasoning?.state.includes('"reasoning_content"');
  return (isPlain && reasoning?.text) || " ";
}

function formatContent(text: string, images: readonly Image[]): string | object[] {
  if (images.length === 0) return text;
  const imageParts = images.map((image) => ({ type: "image_url", image_url: { url: toDataUrl(image) } }));
  return [{ type: "text", text }, ...imageParts];
}

/** A result can hold only text, so the images of a Step's results follow the last of them in a user's message. */
function formatResultImages(call: ModelCall, index: number): object[] {
  const { messages } = call;
  if (messages[index + 1]?.role === "tool") return [];
  const images: Image[] = [];
  for (let at = index; messages[at]?.role === "tool"; at -= 1) images.unshift(...(messages[at]?.images ?? []));
  if (images.length === 0) return [];
  const message = { role: "user", content: formatContent("The images from those results, in order:", images) };
  return isMistral(call) ? [AFTER_RESULTS, message] : [message];
}

function separateFromResults(call: ModelCall, index: number): object[] {
  const followsResult = call.messages[index]?.role === "user" && call.messages[index - 1]?.role === "tool";
  return followsResult && isMistral(call) ? [AFTER_RESULTS] : [];
}
