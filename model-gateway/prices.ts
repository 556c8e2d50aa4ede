// What a call costs.
import type { Price } from "../proto/gen/qi/v1/gateway.ts";
import type { Usage } from "../proto/gen/qi/v1/types.ts";

const MILLION = 1_000_000;
/**
 * An edge is a size of prompt above which each token costs more. Staying under a lower edge than this would take so
 * many compactions that it would cost more than it saves.
 */
const LOWEST_USEFUL_EDGE = 100_000;

/** Returns dollars, or undefined if the price or the token count is not known. */
export function calculateCost(price: Price | undefined, usage: Usage, cacheWriteTokens = 0): number | undefined {
  const { input, output } = usage;
  if (!price || input + output === 0) return undefined;
  const rates = priceForPrompt(price, input);
  const cached = Math.min(usage.cached, input);
  const written = rates.cacheWrite ? Math.min(cacheWriteTokens, input - cached) : 0;
  const inputCost = (input - cached - written) * rates.input + cached * rates.cached + written * rates.cacheWrite;
  return (inputCost + output * rates.output) / MILLION;
}

export function priceForPrompt(price: Price, promptTokens: number): Price {
  return price.tiers.findLast(({ aboveTokens }) => promptTokens > aboveTokens)?.price ?? price;
}

/** Returns the size of prompt above which each token costs more, or 0. */
export function findPriceEdge(price: Price | undefined): number {
  return price?.tiers.find(({ aboveTokens }) => aboveTokens >= LOWEST_USEFUL_EDGE)?.aboveTokens ?? 0;
}
