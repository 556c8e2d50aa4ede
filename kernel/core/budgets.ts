// Adds up what a Run spends, and says when its budget of money or tokens allows no more.
import type { RunStopping, StepCompleted } from "../../proto/gen/qi/v1/events.ts";
import { Usage } from "../../proto/gen/qi/v1/types.ts";
import type { RunState } from "./state.ts";
import { parked } from "./stops.ts";

export type Spending = Pick<StepCompleted, "usage" | "costUsd">;

export function addUsage(a: Usage = Usage.create(), b: Usage = Usage.create()): Usage {
  return { input: a.input + b.input, output: a.output + b.output, cached: a.cached + b.cached };
}

/** A sum with an unknown part is unknown. */
export function addCost(a: number | undefined, b: number | undefined): number | undefined {
  return a === undefined || b === undefined ? undefined : a + b;
}

/** Returns the Run's totals after it has spent this much more. */
export function addSpending(run: RunState, { usage, costUsd }: Spending): Partial<RunState> {
  return {
    usage: addUsage(run.usage, usage),
    costUsd: addCost(run.costUsd, costUsd),
    spentUsd: addCost(run.spentUsd, costUsd),
    spentTokens: run.spentTokens + (usage?.input ?? 0) + (usage?.output ?? 0),
  };
}

/** Returns undefined if the budgets of money and tokens allow another call to a model. */
export function stopIfOverspent({ settings, spentUsd, spentTokens }: RunState): RunStopping | undefined {
  const { maxCostUsd, maxTokens } = settings.options ?? {};
  if (maxTokens && spentTokens >= maxTokens) return parked("budget", "tokensSpent", { tokens: maxTokens });
  if (!maxCostUsd) return undefined;
  if (spentUsd === undefined) return parked("budget", "costUnknown");
  return spentUsd >= maxCostUsd ? parked("budget", "moneySpent", { amount: `$${maxCostUsd}` }) : undefined;
}
