// Gemini, through Google AI Studio or Vertex.
import {
  type Content,
  FunctionCallingConfigMode,
  type GenerateContentConfig,
  GoogleGenAI,
  type Part as SentPart,
  type ThinkingLevel,
} from "@google/genai";
import * as z from "zod";
import type { ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";
import { httpFailure, WireError } from "../faults.ts";
import { type Response as Answer, USER_AGENT } from "../transport.ts";
import type { Draft } from "./draft.ts";
import { accountHeaders } from "./google-account.ts";
import { Count, Failure, failureOf, Text } from "./shapes.ts";
import {
  type Call,
  cutShort,
  inTurns,
  NO_REPLY,
  originOf,
  parseEvent,
  type Reader,
  stateOf,
  toolList,
  type Wire,
  withheld,
} from "./wire.ts";

const Piece = z.object({
  jsonPath: z.string(),
  stringValue: Text,
  numberValue: z.number().nullish(),
  boolValue: z.boolean().nullish(),
});
const Args = z.record(z.string(), z.unknown());
const Part = z.object({
  text: Text,
  thought: z.boolean().nullish(),
  thoughtSignature: Text,
  functionCall: z
    .object({
      id: Text,
      name: Text,
      args: Args.nullish(),
      partialArgs: z.array(Piece).nullish(),
      willContinue: z.boolean().nullish(),
    })
    .nullish(),
});
const Chunk = z.object({
  candidates: z
    .array(z.object({ content: z.object({ parts: z.array(Part).nullish() }).nullish(), finishReason: Text }))
    .nullish(),
  promptFeedback: z.object({ blockReason: Text }).nullish(),
  usageMetadata: z
    .object({
      promptTokenCount: Count,
      candidatesTokenCount: Count,
      thoughtsTokenCount: Count,
      cachedContentTokenCount: Count,
    })
    .nullish(),
  error: Failure,
});

/** Gemini 3 refuses a call with no signature, and takes this for one that another model made. */
const FOREIGN = "skip_thought_signature_validator";
const BUDGETS: Record<string, number> = { none: 0, minimal: 512, low: 2048, medium: 8192 };
/** Pro and the later Flash models refuse the level "minimal". */
const NEAREST_LEVELS: Record<string, string> = { none: "low", minimal: "low", xhigh: "high", max: "high" };
const MAX_BUDGET = 24_576;
/** How Google's OAuth access tokens begin. */
const ACCESS_TOKEN = "ya29.";
/** From this version on, a function's result may hold images. Earlier models refuse that. */
const FIRST_WITH_RESULT_IMAGES = 3;

export const gemini: Wire = { origin: originOf, send, reader: (draft) => new GeminiReader(draft) };

async function send(call: Call, signal: AbortSignal): Promise<Answer> {
  const { provider, key, account, fetch } = call.credential;
  const own = account && (await accountHeaders(call.credential));
  const vertex = provider.dialect === "vertex";
  let answer: Answer | undefined;
  // The SDK cannot hand over a response unread, so it is given an empty one.
  const intercept = async (url: string | URL | Request, { body, headers }: RequestInit = {}): Promise<Response> => {
    const { "x-goog-api-key": _, ...rest } = Object.fromEntries(new Headers(headers));
    const auth: Record<string, string> | "" =
      key && (key.startsWith(ACCESS_TOKEN) ? { authorization: `Bearer ${key}` } : { "x-goog-api-key": key });
    answer = await fetch(String(url), {
      method: "POST",
      body: String(body),
      signal,
      headers: { ...rest, ...auth, ...own, "user-agent": USER_AGENT },
    });
    return new Response("");
  };
  const place = provider.project ? `v1/projects/${provider.project}/locations/${provider.location || "global"}` : "v1";
  const httpOptions = { baseUrl: provider.baseUrl, fetch: intercept, ...(vertex && { apiVersion: place }) };
  const client = new GoogleGenAI({ apiKey: "none", vertexai: vertex, httpOptions });
  await client.models.generateContentStream({ model: call.model, contents: contentsOf(call), config: configOf(call) });
  const response = required(answer, "the response");
  if (!response.ok) throw httpFailure(response.status, await response.text(), response.headers);
  return response;
}

function configOf({ model, system, tools, forbidTools, effort, credential }: Call): GenerateContentConfig {
  const depth = model.includes("gemini-2")
    ? { thinkingBudget: BUDGETS[effort] ?? MAX_BUDGET }
    : { thinkingLevel: (NEAREST_LEVELS[effort] ?? effort).toUpperCase() as ThinkingLevel };
  const functionDeclarations = toolList(tools, ({ name, description, parameters }) => ({
    name,
    description,
    parametersJsonSchema: JSON.parse(parameters),
  }));
  return {
    systemInstruction: system,
    tools: functionDeclarations && [{ functionDeclarations }],
    ...(forbidTools && { toolConfig: { functionCallingConfig: { mode: FunctionCallingConfigMode.NONE } } }),
    ...(effort && { thinkingConfig: { includeThoughts: effort !== "none", ...depth } }),
    maxOutputTokens: credential.provider.maxOutputTokens || undefined,
  };
}

function contentsOf(call: Call): Content[] {
  const asked = new Map<string, { name: string; id?: string }>();
  const nestsImages = takesImagesInResults(call.model);
  const turns = call.messages.map((message): [string, SentPart[]] => {
    const { role, text, callId } = message;
    const images = message.images.map(({ mediaType, base64 }) => ({
      inlineData: { mimeType: mediaType, data: base64 },
    }));
    if (role === "user") return [role, [{ text }, ...images]];
    const result = { ...asked.get(callId), response: { output: text } };
    if (role === "tool" && nestsImages && images.length > 0)
      return ["user", [{ functionResponse: { ...result, parts: images } }]];
    if (role === "tool") return ["user", [{ functionResponse: result }, ...images]];
    const calls = [...message.calls];
    const foreign: SentPart[] = [
      ...(text ? [{ text }] : []),
      ...calls.map((_, index) => ({ functionCall: {}, ...(index === 0 && { thoughtSignature: FOREIGN }) })),
    ];
    const parts = (stateOf<SentPart[]>(message, originOf(call)) ?? foreign).map((part) => {
      const own = part.functionCall && calls.shift();
      if (!own) return part;
      // Only an id that Gemini itself gave is echoed.
      asked.set(own.id, { ...part.functionCall, name: own.tool });
      return { ...part, functionCall: { ...part.functionCall, name: own.tool, args: JSON.parse(own.arguments) } };
    });
    return ["model", text || message.calls.length > 0 ? parts : [...parts, { text: NO_REPLY }]];
  });
  return inTurns(turns).flatMap(([role, parts]) => separateResults(role, parts));
}

/** A name with no version counts as an earlier model, because every model takes images after the results. */
function takesImagesInResults(model: string): boolean {
  const version = /gemini-(\d+)/i.exec(model)?.[1] ?? "0";
  return Number(version) >= FIRST_WITH_RESULT_IMAGES;
}

/** Vertex wants all of a Step's results in one content, and refuses that content if it holds anything else. */
function separateResults(role: string, parts: SentPart[]): Content[] {
  const results = parts.filter((part) => part.functionResponse);
  const others = parts.filter((part) => !part.functionResponse);
  return [results, others].filter((group) => group.length > 0).map((group) => ({ role, parts: group }));
}

class GeminiReader implements Reader {
  readonly #draft: Draft;
  readonly #parts: SentPart[] = [];
  /** The call whose arguments Vertex is still sending, piece by piece. */
  #open: { call: ToolCall; args: Record<string, unknown>; more: boolean } | undefined;
  #ending = "";

  constructor(draft: Draft) {
    this.#draft = draft;
  }

  add(data: string): boolean {
    const { candidates, promptFeedback, usageMetadata: counts, error } = parseEvent(Chunk, data);
    if (error) throw failureOf(error);
    if (promptFeedback?.blockReason) throw withheld(promptFeedback.blockReason);
    for (const part of candidates?.[0]?.content?.parts ?? []) this.#addPart(part);
    this.#ending = candidates?.[0]?.finishReason || this.#ending;
    if (counts?.promptTokenCount) {
      const output = (counts.candidatesTokenCount ?? 0) + (counts.thoughtsTokenCount ?? 0);
      this.#draft.usage = { input: counts.promptTokenCount, output, cached: counts.cachedContentTokenCount ?? 0 };
    }
    // There is no last event: the stream just ends.
    return false;
  }

  finish(): SentPart[] {
    if (!this.#ending) throw cutShort();
    if (this.#ending === "MALFORMED_FUNCTION_CALL") throw new WireError("the model wrote a malformed call");
    if (this.#ending === "MAX_TOKENS" || this.#ending === "CONTINUATION") this.#draft.finish = "length";
    else if (this.#ending !== "STOP") throw withheld(this.#ending);
    // Arguments that were cut must not look whole.
    if (this.#open?.more) this.#open.call.arguments = this.#open.call.arguments.slice(0, -1);
    return this.#parts;
  }

  /** A signature has to go back on the part that it came on, so only unsigned text is joined. */
  #addPart({ text, thought, thoughtSignature, functionCall }: z.infer<typeof Part>): void {
    const signed = thoughtSignature ? { thoughtSignature } : undefined;
    const last = this.#parts.at(-1);
    this.#draft.append(thought ? "thinking" : "answer", text);
    if (functionCall?.name) {
      const { id, name, args } = functionCall;
      this.#open = { call: this.#draft.addCall(id, name), args: args ?? {}, more: false };
      this.#parts.push({ functionCall: id ? { id } : {}, ...signed });
    } else if (functionCall) Object.assign(last ?? {}, signed);
    else if (signed) this.#parts.push({ text: text ?? "", ...(thought && { thought }), ...signed });
    else if (text && !thought) {
      if (last?.text && !last.thoughtSignature) last.text += text;
      else this.#parts.push({ text });
    }
    if (!functionCall || !this.#open) return;
    for (const piece of functionCall.partialArgs ?? []) place(this.#open.args, piece);
    this.#open.more = functionCall.willContinue ?? false;
    this.#open.call.arguments = JSON.stringify(this.#open.args);
  }
}

/** A path looks like `$.tasks[0].name`, and a string may come in several pieces. */
function place(
  args: Record<string, unknown>,
  { jsonPath, stringValue, numberValue, boolValue }: z.infer<typeof Piece>,
): void {
  const keys = jsonPath.slice(1).match(/[^.[\]'"]+/g) ?? [];
  let holder = args;
  for (const [index, key] of keys.entries()) {
    if (key === "__proto__") return;
    const next = keys[index + 1];
    if (next === undefined)
      holder[key] =
        typeof stringValue === "string" ? `${holder[key] ?? ""}${stringValue}` : (numberValue ?? boolValue ?? null);
    else {
      if (!Object.hasOwn(holder, key)) holder[key] = /^\d+$/.test(next) ? [] : {};
      holder = holder[key] as Record<string, unknown>;
    }
  }
}
