// The Gemini wire: its requests, to Google AI Studio or Vertex.
import {
  type Content,
  FunctionCallingConfigMode,
  type GenerateContentConfig,
  GoogleGenAI,
  type Part,
  type ThinkingConfig,
  type ThinkingLevel,
} from "@google/genai";
import type { Message, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { required } from "../../proto/sys/errors.ts";
import { type Response as TransportResponse, USER_AGENT } from "../transport.ts";
import { toHttpError } from "../wire-error.ts";
import { GeminiReader } from "./gemini-reader.ts";
import { getGoogleHeaders } from "./google-account.ts";
import {
  describeModelOrigin,
  FOREIGN_SIGNATURE,
  formatTools,
  mergeTurns,
  NO_REPLY,
  readReplayState,
  readStoredState,
  type Turn,
} from "./request-parts.ts";
import type { ModelCall, Wire } from "./wire.ts";

/** Gemini 2 takes a budget of tokens for thinking. The efforts that are not listed get the most. */
const BUDGET_BY_EFFORT: Record<string, number> = { none: 0, minimal: 512, low: 2048, medium: 8192 };
const MAX_BUDGET = 24_576;
/** Later models take a level. For one that the catalog lacks, these efforts become a level that all of them take. */
const NEAREST_LEVELS: Record<string, string> = { none: "low", minimal: "low", xhigh: "high", max: "high" };

/** By Qi's id for a call, the fields with which a result names that call. */
type CallReferences = Map<string, { name: string; id?: string }>;

export const gemini: Wire = {
  send,
  describeOrigin: describeModelOrigin,
  createReader: (reply) => new GeminiReader(reply),
};

async function send(call: ModelCall, signal: AbortSignal): Promise<TransportResponse> {
  const { provider, fetch } = call.credential;
  const authHeaders = await getGoogleHeaders(call.credential);
  let received: TransportResponse | undefined;
  // The SDK cannot hand over a response unread. So this keeps the real one, and gives the SDK an empty one.
  const intercept = async (url: string | URL | Request, init: RequestInit = {}): Promise<Response> => {
    const sdkHeaders = new Headers(init.headers);
    sdkHeaders.delete("x-goog-api-key");
    const headers = { ...Object.fromEntries(sdkHeaders), ...authHeaders, "user-agent": USER_AGENT };
    received = await fetch(String(url), { method: "POST", body: String(init.body), signal, headers });
    return new Response("");
  };
  const isVertex = provider.dialect === "vertex";
  const httpOptions = {
    baseUrl: provider.baseUrl,
    fetch: intercept,
    extraBody: provider.body ? JSON.parse(provider.body) : undefined,
    ...(isVertex && { apiVersion: buildVertexPath(provider) }),
  };
  // The SDK insists on a key. `intercept` removes the header that it makes of this one.
  const client = new GoogleGenAI({ apiKey: "none", vertexai: isVertex, httpOptions });
  const request = { model: call.model, contents: buildContents(call), config: buildConfig(call) };
  await client.models.generateContentStream(request);
  const response = required(received, "the response");
  if (!response.ok) throw toHttpError(response.status, await response.text(), response.headers);
  return response;
}

function buildVertexPath({ project, location }: Provider): string {
  return project ? `v1/projects/${project}/locations/${location || "global"}` : "v1";
}

function buildConfig(call: ModelCall): GenerateContentConfig {
  const { system, tools, forbidTools, credential } = call;
  const functionDeclarations = formatTools(tools, ({ name, description, parameters }) => ({
    name,
    description,
    parametersJsonSchema: JSON.parse(parameters, omitMaxItems),
  }));
  return {
    systemInstruction: system,
    tools: functionDeclarations && [{ functionDeclarations }],
    toolConfig:
      forbidTools && functionDeclarations
        ? { functionCallingConfig: { mode: FunctionCallingConfigMode.NONE } }
        : undefined,
    thinkingConfig: buildThinkingConfig(call),
    maxOutputTokens: credential.provider.maxOutputTokens || undefined,
  };
}

/** Gemini answers a bare 400 once these bounds add up to a few dozen objects. The tool itself still enforces them. */
function omitMaxItems(key: string, value: unknown): unknown {
  return key === "maxItems" && typeof value === "number" ? undefined : value;
}

function buildThinkingConfig({ model, effort, facts }: ModelCall): ThinkingConfig | undefined {
  const offered = facts.efforts?.names;
  if (!effort) return offered?.length ? { includeThoughts: true } : undefined;
  const includeThoughts = effort !== "none";
  if (model.includes("gemini-2")) return { includeThoughts, thinkingBudget: BUDGET_BY_EFFORT[effort] ?? MAX_BUDGET };
  // Gemma has only two levels, and the lower one switches its thinking off.
  if (effort === "none" && facts.hasThinkingSwitch) return { thinkingLevel: "MINIMAL" as ThinkingLevel };
  const level = offered?.includes(effort) && includeThoughts ? effort : (NEAREST_LEVELS[effort] ?? effort);
  return { includeThoughts, thinkingLevel: level.toUpperCase() as ThinkingLevel };
}

function buildContents(call: ModelCall): Content[] {
  // Earlier models refuse an image inside a function's result.
  const nestsImages = isGemini3OrLater(call.model);
  const references: CallReferences = new Map();
  const turns = call.messages.map((message): Turn<Part> => {
    switch (message.role) {
      case "user":
        return { role: "user", parts: [{ text: message.text }, ...formatImages(message)] };
      case "tool":
        return { role: "user", parts: formatResult(message, references, nestsImages) };
      default:
        return { role: "model", parts: formatReply(message, call, references) };
    }
  });
  return mergeTurns(turns).flatMap(separateResults);
}

function formatImages({ images }: Message): Part[] {
  return images.map(({ mediaType, base64 }) => ({ inlineData: { mimeType: mediaType, data: base64 } }));
}

function formatResult(message: Message, references: CallReferences, nestsImages: boolean): Part[] {
  const images = formatImages(message);
  const response = message.hasFailed ? { error: message.text } : { output: message.text };
  const result = { ...references.get(message.callId), response };
  if (nestsImages && images.length > 0) return [{ functionResponse: { ...result, parts: images } }];
  return [{ functionResponse: result }, ...images];
}

/**
 * A reply goes back part for part. Of each call, its stored parts have only the place, the id and the signature, which
 * is an opaque token for the model's thinking.
 */
function formatReply(message: Message, modelCall: ModelCall, references: CallReferences): Part[] {
  const signed = readReplayState<Part[]>(message, describeModelOrigin(modelCall), modelCall);
  const storedParts = signed ?? layOutUnsignedReply(message, listCallIds(message, modelCall));
  const calls = [...message.calls];
  const parts = storedParts.map((part) => {
    const call = part.functionCall && calls.shift();
    if (!call) return part;
    const reference = { ...part.functionCall, name: call.tool };
    references.set(call.id, reference);
    return { ...part, functionCall: { ...reference, args: JSON.parse(call.arguments) } };
  });
  if (!message.text && message.calls.length === 0) parts.push({ text: NO_REPLY });
  return parts;
}

/** Makes the parts that would be stored, for a reply that has none that this model takes. */
function layOutUnsignedReply({ text }: Message, callIds: readonly (string | undefined)[]): Part[] {
  const parts: Part[] = text ? [{ text }] : [];
  for (const [index, id] of callIds.entries()) {
    parts.push({ functionCall: { id }, thoughtSignature: index === 0 ? FOREIGN_SIGNATURE : undefined });
  }
  return parts;
}

/** From Gemini 3 on, a result is matched to its call by an id. Vertex has refused ids that it did not give. */
function listCallIds(message: Message, call: ModelCall): (string | undefined)[] {
  const stored = readStoredState<Part[]>(message, describeModelOrigin(call));
  const ownCalls = stored?.flatMap(({ functionCall }) => functionCall ?? []);
  const takesForeignIds = isGemini3OrLater(call.model) && call.credential.provider.dialect !== "vertex";
  return message.calls.map(({ id }, index) => (ownCalls || !takesForeignIds ? ownCalls?.[index]?.id : id));
}

/** A name such as gemini-flash-latest is a later model. One that is not Gemini's counts as an earlier one. */
function isGemini3OrLater(model: string): boolean {
  return /gemini-(?![12]\b)/i.test(model);
}

/** Vertex wants all of a Step's results in one content, and refuses that content if it holds anything else. */
function separateResults({ role, parts }: Turn<Part>): Content[] {
  const results = parts.filter((part) => part.functionResponse);
  const others = parts.filter((part) => !part.functionResponse);
  return [results, others].filter((group) => group.length > 0).map((group) => ({ role, parts: group }));
}
