// Helpers that several wires use to build a request.
import type { Message, Opening } from "../../proto/gen/qi/v1/gateway.ts";
import type { Image, ToolSpec } from "../../proto/gen/qi/v1/types.ts";
import { sha256 } from "../../proto/sys/hash.ts";
import type { ModelCall } from "./wire.ts";

/** This stands in for an empty reply, because providers refuse an assistant message with nothing in it. */
export const NO_REPLY = "(no reply)";
/** Gemini 3 wants each call signed with a token for its thinking, and takes this one for a call of another model's. */
export const FOREIGN_SIGNATURE = "skip_thought_signature_validator";

/** These models come from before adaptive thinking, and take a budget of tokens in place of an effort. */
const BUDGETED_MODEL = /claude-(3|haiku-4|(sonnet|opus)-4(-[015]\b|[-@]\d{8}))/;
const MAX_CALL_ID_CHARS = 40;
const promptOrigins = new WeakMap<ModelCall, string>();

/** An origin says where a reply's thinking came from. This one lets the same model at the same provider take it back. */
export function describeModelOrigin({ credential: { provider }, model }: ModelCall): string {
  return `${provider.id}/${model} ${provider.wire}`;
}

/**
 * Claude takes thinking back only after the same prompt: the same system text and tools, and no image left out since.
 */
export function describePromptOrigin(call: ModelCall): string {
  const cached = promptOrigins.get(call);
  if (cached) return cached;
  const origin = `${describeModelOrigin(call)} ${digestOpening(call, call)}`;
  promptOrigins.set(call, origin);
  return origin;
}

/** `earlier` is the digest of the system text and tools that these have followed, if any. */
export function digestOpening({ system, tools }: Opening, { credential }: ModelCall, earlier = ""): string {
  return sha256(earlier + JSON.stringify([system, tools, credential.provider.blind])).slice(0, 12);
}

export function takesThinkingBudget(model: string): boolean {
  return BUDGETED_MODEL.test(model);
}

/** Returns what the wire's reader gave at the end of this message, if the call's model takes it back. */
export function readReplayState<State>(message: Message, origin: string, call: ModelCall): State | undefined {
  return wouldRefuseThinking(message, call) ? undefined : readStoredState(message, origin);
}

/** Thinking that a compaction has taken from the model that made it does not come back for another model. */
export function wouldRefuseThinking({ reasoning }: Message, call: ModelCall): boolean {
  const isLost = reasoning?.stale && (reasoning.needsSameHistory || bindsThinkingToHistory(call));
  return Boolean(reasoning?.unusable || isLost);
}

/** On Claude's own wire, a name that the catalog does not know may be a reseller's name for it. */
export function bindsThinkingToHistory({ model, facts, credential }: ModelCall): boolean {
  const mayBeClaude = /claude/i.test(model) || (credential.provider.wire === "anthropic" && !facts.contextWindow);
  return mayBeClaude && !takesThinkingBudget(model);
}

/** Works like `readReplayState`, but also if the thinking cannot go back, for a caller that needs the other parts. */
export function readStoredState<State>({ reasoning }: Message, origin: string): State | undefined {
  return reasoning?.origin === origin && reasoning.state ? JSON.parse(reasoning.state) : undefined;
}

/** Mistral's own API has its rules for every model that it serves. */
export function isAtMistral({ credential }: ModelCall): boolean {
  return credential.provider.baseUrl.includes(".mistral.ai/");
}

export function isMistral(call: ModelCall): boolean {
  return isAtMistral(call) || /stral/i.test(call.model);
}

/** Another provider's id for a call may be too long for this one. Mistral takes only nine letters and digits. */
export function fitCallId(id: string, call: ModelCall): string {
  const fits = isMistral(call) ? /^[a-z0-9]{9}$/i.test(id) : id.length <= MAX_CALL_ID_CHARS;
  return fits ? id : sha256(id).slice(0, 9);
}

/** Returns undefined if there are no tools, because providers refuse an empty list. */
export function formatTools<Tool>(tools: readonly ToolSpec[], format: (tool: ToolSpec) => Tool): Tool[] | undefined {
  return tools.length > 0 ? tools.map(format) : undefined;
}

export function toDataUrl({ mediaType, base64 }: Image): string {
  return `data:${mediaType};base64,${base64}`;
}

export interface Turn<Part> {
  role: string;
  parts: Part[];
}

/** Joins neighbouring turns that have the same role, for the wires whose roles must alternate. */
export function mergeTurns<Part>(turns: readonly Turn<Part>[]): Turn<Part>[] {
  const merged: Turn<Part>[] = [];
  for (const { role, parts } of turns) {
    const last = merged.at(-1);
    if (last?.role === role) last.parts.push(...parts);
    else merged.push({ role, parts: [...parts] });
  }
  return merged;
}

/** Adds the fields that the user has configured. Objects are merged, and any other value replaces Qi's own. */
export function addConfiguredFields(fields: object, { credential: { provider } }: ModelCall): object {
  return provider.body ? mergeDeeply(fields, JSON.parse(provider.body)) : fields;
}

function mergeDeeply(base: object, added: object): object {
  const merged: Record<string, unknown> = { ...base };
  for (const [name, value] of Object.entries(added)) {
    const earlier = merged[name];
    merged[name] = isTable(earlier) && isTable(value) ? mergeDeeply(earlier, value) : value;
  }
  return merged;
}

function isTable(value: unknown): value is object {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
