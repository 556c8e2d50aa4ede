// Converts single values of a Session's log to their forms in ATIF.
import type { ActionProposed, ContextCompacted, RunEnded } from "../../../proto/gen/qi/v1/events.ts";
import type { ModelChoice, Result, ToolSpec, Usage } from "../../../proto/gen/qi/v1/types.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import { checkJson, reasonJson } from "../json.ts";
import type { AtifCall, AtifResult, AtifStep, FinalMetrics, Metrics, ToolDefinition } from "./format.ts";

export interface Spending {
  usage?: Usage;
  costUsd?: number;
}

export function toModelName(choice: ModelChoice | undefined): string | undefined {
  return choice && `${choice.provider}/${choice.model}`;
}

export function toToolDefinition({ name, description, parameters }: ToolSpec): ToolDefinition {
  return { type: "function", function: { name, description, parameters: parseObject(parameters) ?? {} } };
}

/** The call's id is that of its Action, because a provider's ids may repeat. */
export function toCall({ action, tool, arguments: text }: ActionProposed): AtifCall {
  const call = { tool_call_id: action, function_name: tool };
  const parsed = parseObject(text);
  return parsed ? { ...call, arguments: parsed } : { ...call, arguments: {}, extra: { raw_arguments: text } };
}

/** Returns undefined if the text is not a JSON object. */
function parseObject(text: string): object | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null && !Array.isArray(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function toResult({ output, outcome, code, exitCode }: Result): AtifResult {
  return { content: output, extra: { outcome, code: code || undefined, exit_code: exitCode } };
}

/** Returns the step of an Action that the model did not propose, still without its call. */
export function toActionStep(proposed: ActionProposed): AtifStep {
  const { by, tool, check, files, hook, within } = proposed;
  if (by === "user") return { source: "user", message: `${tool} ${proposed.arguments}` };
  const extra = {
    proposed_by: by,
    check: check || undefined,
    files: check ? files : undefined,
    hook: hook === "no_hook" ? undefined : hook,
    within: within || undefined,
  };
  return { source: "agent", message: "", llm_call_count: 0, extra };
}

/**
 * The step omits ATIF's `context_management.boundary`, which could say that the digest replaces all earlier messages,
 * since the latest ones stay in the conversation beside it.
 */
export function toCompactionStep(compaction: ContextCompacted): AtifStep {
  const { cause, dropped, digest, stubs, problem, beforeTokens, afterTokens } = compaction;
  return {
    source: "system",
    message: problem || `The conversation went from about ${beforeTokens} tokens to ${afterTokens}.`,
    observation: dropped > 0 ? { results: [{ content: digest }] } : undefined,
    extra: {
      context_management: { type: dropped > 0 ? "compaction" : "pruning" },
      cause,
      dropped_messages: dropped,
      shortened_messages: stubs.length,
    },
  };
}

export function toEndingStep(ended: RunEnded): AtifStep {
  const { run, status, reason, verified, checks } = ended;
  return {
    source: "system",
    message: `Run ${run} ${status}. ${describeProblem(ended)}`.trim(),
    extra: { run_ended: { run, status, reason: reasonJson(reason), verified, checks: checks.map(checkJson) } },
  };
}

export function toMetrics({ usage, costUsd }: Spending): Metrics {
  return {
    prompt_tokens: usage?.input,
    completion_tokens: usage?.output,
    cached_tokens: usage?.cached,
    cost_usd: costUsd,
  };
}

/** The total cost is left out if any part of it is unknown. */
export function toFinalMetrics(spendings: readonly Spending[], stepCount: number): FinalMetrics {
  const sum = (pick: (spending: Spending) => number | undefined): number =>
    spendings.reduce((total, spending) => total + (pick(spending) ?? 0), 0);
  const isCostKnown = spendings.every(({ costUsd }) => costUsd !== undefined);
  return {
    total_prompt_tokens: sum(({ usage }) => usage?.input),
    total_completion_tokens: sum(({ usage }) => usage?.output),
    total_cached_tokens: sum(({ usage }) => usage?.cached),
    total_cost_usd: isCostKnown ? sum(({ costUsd }) => costUsd) : undefined,
    total_steps: stepCount,
  };
}
