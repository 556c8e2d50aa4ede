// The Anthropic Messages wire: its requests, at the API version that compatible servers also speak.
import type { Response } from "../transport.ts";
import { findFirstOpening, TOOL_CHANGES_BETA, usesSystemMessages, withoutSystemMessages } from "./anthropic-changes.ts";
import { postMessages } from "./anthropic-client.ts";
import { describeOrigin, formatTool, formatTurns } from "./anthropic-messages.ts";
import { AnthropicReader } from "./anthropic-reader.ts";
import { maySend, sendWithFallback } from "./optional-fields.ts";
import { addConfiguredFields, formatTools, type Turn, takesThinkingBudget } from "./request-parts.ts";
import type { ModelCall, Wire } from "./wire.ts";

/** This is the limit for a model that the catalog does not have. */
const DEFAULT_MAX_TOKENS = 32_000;
/** The provider caches the prompt up to a block that has this field. */
const CACHE_BREAKPOINT = { cache_control: { type: "ephemeral" } };
const BUDGET_BY_EFFORT: Record<string, number> = { minimal: 1024, low: 2048, medium: 8192, high: 16_384 };
const MIN_BUDGET = 1024;
/** Thinking may take this share of the output limit, which leaves the rest for the answer. */
const MAX_THINKING_SHARE = 0.75;

export const anthropic: Wire = {
  send,
  describeOrigin: (call) => describeOrigin(usesSystemMessages(call) ? call : withoutSystemMessages(call)),
  createReader: (reply) => new AnthropicReader(reply),
};

function send(call: ModelCall, signal: AbortSignal): Promise<Response> {
  const post = (hasSystemMessages: boolean): Promise<Response> => {
    const sent = hasSystemMessages ? call : withoutSystemMessages(call);
    const body = addConfiguredFields(buildBody(sent), sent);
    return postMessages(call.credential, { body, headers: buildHeaders(sent), signal });
  };
  return usesSystemMessages(call) ? sendWithFallback(call.credential, "systemMessages", post) : post(false);
}

/**
 * A model with a budget of thinking tokens thinks only at the start of its turn, unless it is asked to think between
 * calls too.
 */
function buildHeaders({ model, effort, credential, messages }: ModelCall): Record<string, string> {
  if (messages.some(({ earlierOpening }) => earlierOpening)) return { "anthropic-beta": TOOL_CHANGES_BETA };
  const thinksOnBudget = takesThinkingBudget(model) && effort !== "" && effort !== "none";
  const interleaves = thinksOnBudget && maySend(credential, "interleavedThinking");
  return interleaves ? { "anthropic-beta": "interleaved-thinking-2025-05-14" } : {};
}

/** A field that is undefined is not sent. */
function buildBody(call: ModelCall): object {
  const { model, forbidTools } = call;
  const { system, tools } = findFirstOpening(call);
  const maxTokens = call.credential.provider.maxOutputTokens || DEFAULT_MAX_TOKENS;
  const turns = formatTurns(call);
  const hasTools = tools.length + call.tools.length > 0;
  // A request with no tools is made once, and forbidding tools empties the cache. Writing to it would be paid for in vain.
  if (hasTools && !forbidTools) markForCaching(turns);
  return {
    model,
    stream: true,
    max_tokens: maxTokens,
    system: [{ type: "text", text: system, ...CACHE_BREAKPOINT }],
    tools: formatTools(tools, (tool) => formatTool(tool, call)),
    tool_choice: forbidTools && hasTools ? { type: "none" } : undefined,
    ...buildEffortFields(call, maxTokens),
    messages: turns.map(({ role, parts }) => ({ role, content: parts })),
  };
}

/** The provider looks only 20 blocks back from a mark, so the place where the last request ended is marked too. */
function markForCaching(turns: readonly Turn<object>[]): void {
  for (const { parts } of turns.filter(({ role }) => role === "user").slice(-2)) {
    const lastBlock = parts.pop();
    parts.push({ ...lastBlock, ...CACHE_BREAKPOINT });
  }
}

function buildEffortFields({ model, effort, facts }: ModelCall, maxTokens: number): object {
  if (takesThinkingBudget(model)) return buildBudgetFields(effort, maxTokens);
  // A model that cannot stop thinking has been given its lowest effort instead, if the catalog has it.
  if (effort === "none") return facts.hasThinkingSwitch ? { thinking: { type: "disabled" } } : {};
  const isClaude = model.includes("claude-");
  if (!effort && !isClaude) return {};
  return {
    // Claude's thinking, and its notes between calls, arrive empty unless a summary is asked for.
    thinking: { type: "adaptive", display: isClaude ? "summarized" : undefined },
    output_config: effort ? { effort: effort === "minimal" ? "low" : effort } : undefined,
  };
}

function buildBudgetFields(effort: string, maxTokens: number): object {
  const maxBudget = Math.floor(maxTokens * MAX_THINKING_SHARE);
  const budget = Math.min(BUDGET_BY_EFFORT[effort] ?? maxBudget, maxBudget);
  if (!effort || effort === "none" || budget < MIN_BUDGET) return {};
  return { thinking: { type: "enabled", budget_tokens: budget } };
}
