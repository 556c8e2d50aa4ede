// The Responses wire: its requests. Nothing is stored at the provider, so each request replays the earlier output.
import type { Message } from "../../proto/gen/qi/v1/gateway.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import { isOpenAi } from "../providers/built-in.ts";
import type { Response } from "../transport.ts";
import { postJson } from "./openai-client.ts";
import { maySend } from "./optional-fields.ts";
import { encodeBody } from "./request-body.ts";
import {
  addConfiguredFields,
  describeModelOrigin,
  fitCallId,
  formatTools,
  NO_REPLY,
  readReplayState,
  toDataUrl,
} from "./request-parts.ts";
import { type OutputItem, ResponsesReader } from "./responses-reader.ts";
import type { ModelCall, Wire } from "./wire.ts";

export const responses: Wire = {
  send,
  describeOrigin: describeModelOrigin,
  createReader: (reply) => new ResponsesReader(reply),
};

function send(call: ModelCall, signal: AbortSignal): Promise<Response> {
  const fields = { ...addConfiguredFields(buildFields(call), call), input: [] };
  const body = encodeBody(fields, call, (message, index) => formatMessage(message, index, call));
  return postJson(call, "/responses", body, signal);
}

/** Returns the request without its conversation. A field that is undefined is not sent. */
function buildFields(call: ModelCall): object {
  const { model, system, tools, forbidTools, effort, credential } = call;
  const { dialect, maxOutputTokens } = credential.provider;
  const isOpenAiApi = isOpenAi(credential.provider);
  const wantsSummary = isOpenAiApi && effort !== "none" && maySend(credential, "reasoningSummary");
  const isKnownNotToReason = isOpenAiApi && call.facts.efforts?.names.length === 0;
  // Ark, which is Volcengine's API, refuses any field that it does not know.
  const refusesInclude = dialect === "ark" || isKnownNotToReason || !maySend(credential, "encryptedReasoning");
  return {
    model,
    stream: true,
    store: false,
    instructions: system,
    tools: formatAllTools(call),
    tool_choice: forbidTools && tools.length > 0 ? "none" : undefined,
    reasoning: effort ? { effort, summary: wantsSummary ? "auto" : undefined } : undefined,
    // A ChatGPT subscription refuses this field.
    max_output_tokens: dialect === "chatgpt" ? undefined : maxOutputTokens || undefined,
    include: refusesInclude ? undefined : ["reasoning.encrypted_content"],
    prompt_cache_key: isOpenAiApi || credential.provider.id === "xai" ? sha256(system) : undefined,
  };
}

function formatAllTools(call: ModelCall): object[] | undefined {
  const tools = formatTools(call.tools, ({ name, description, parameters }) => ({
    type: "function",
    name,
    description,
    parameters: JSON.parse(parameters),
    strict: false,
  }));
  const name = namespaceOf(call);
  return tools && name ? [{ type: "namespace", name, description: "The tools of this coding agent.", tools }] : tools;
}

/** A ChatGPT subscription takes functions only inside a namespace. */
function namespaceOf({ credential }: ModelCall): string | undefined {
  return credential.provider.dialect === "chatgpt" ? "qi" : undefined;
}

function formatMessage(message: Message, index: number, call: ModelCall): object[] {
  const { role, text } = message;
  if (role === "assistant") return formatReply(message, index, call);
  const images = message.images.map((image) => ({ type: "input_image", image_url: toDataUrl(image), detail: "auto" }));
  const content = images.length > 0 ? [{ type: "input_text", text }, ...images] : text;
  const status = statusFor(call);
  if (role === "user") return [{ type: "message", role, content, status }];
  return [{ type: "function_call_output", call_id: fitCallId(message.callId, call), output: content, status }];
}

function formatReply(message: Message, index: number, call: ModelCall): object[] {
  const { text } = message;
  const calls = message.calls.map(({ id, tool, arguments: args }) => ({
    type: "function_call",
    call_id: fitCallId(id, call),
    name: tool,
    namespace: namespaceOf(call),
    arguments: args,
    ...(statusFor(call) && { status: statusFor(call) }),
  }));
  if (!text && calls.length === 0) return [formatText(NO_REPLY, index, call)];
  const stored = readReplayState<OutputItem[]>(message, describeModelOrigin(call), call);
  // The message's calls fill in the stored ones, because there a malformed call has been made safe to replay.
  // With nothing stored at OpenAI, it refuses reasoning that has only an id.
  const isBare = (item: OutputItem): boolean => item.type === "reasoning" && !item.encrypted_content;
  const isUsable = stored && !(isOpenAi(call.credential.provider) && stored.some(isBare));
  if (isUsable) return stored.map((item) => (item.type === "function_call" ? { ...item, ...calls.shift() } : item));
  return text ? [{ ...formatText(text, index, call), phase: readPhase(message, call) }, ...calls] : calls;
}

/**
 * A message's phase says whether it is a remark on the way or the final answer, and OpenAI's models do worse without
 * it. So it goes back even when the reasoning beside it cannot, as after a change of model.
 */
function readPhase({ reasoning }: Message, { credential: { provider } }: ModelCall): unknown {
  const isFromProvider = reasoning?.origin.startsWith(`${provider.id}/`) && reasoning.origin.endsWith(provider.wire);
  const items: OutputItem[] = isFromProvider && reasoning?.state ? JSON.parse(reasoning.state) : [];
  return items.findLast(({ type }) => type === "message")?.phase;
}

/** Strict servers want all the fields of an output message, and Ark refuses those that it does not know. */
function formatText(text: string, index: number, { credential }: ModelCall): object {
  const isArk = credential.provider.dialect === "ark";
  const content = [{ type: "output_text", text, annotations: isArk ? undefined : [] }];
  return {
    type: "message",
    id: isArk ? undefined : `msg_qi_${index}`,
    role: "assistant",
    status: "completed",
    content,
  };
}

/** Ark refuses any item that has no status. */
function statusFor({ credential }: ModelCall): string | undefined {
  return credential.provider.dialect === "ark" ? "completed" : undefined;
}
