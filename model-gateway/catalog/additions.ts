// Models that their providers offer, and that the shipped data set from models.dev lacks. The data set comes first once
// it has one, and a test then asks for the entry here to be deleted.
import { Model, type Price } from "../../proto/gen/qi/v1/gateway.ts";

/** Each price is for a million tokens. */
type Dollars = [input: number, output: number, cached: number, cacheWrite: number];

const UP_TO_MAX = { names: ["low", "medium", "high", "xhigh", "max"] };
const CLAUDE = { contextWindow: 1_000_000, maxOutputTokens: 128_000, efforts: UP_TO_MAX };
const GPT = { contextWindow: 922_000, maxOutputTokens: 128_000, efforts: UP_TO_MAX };
/** A call whose prompt has more tokens than this is billed at the higher price. */
const GPT_PRICE_EDGE = 272_000;

const ENTRIES: Record<string, Partial<Model>[]> = {
  anthropic: [
    { id: "claude-opus-5-6", ...CLAUDE, price: toPrice([4, 20, 0.2, 5]) },
    { id: "claude-sonnet-5-6", ...CLAUDE, price: toPrice([2, 10, 0.1, 2.5]) },
  ],
  openai: [
    { id: "gpt-6.2-sol", ...GPT, price: toGptPrice([2, 10, 0.1, 2.5], [4, 15, 0.2, 5]) },
    { id: "gpt-6.3-astra", ...GPT, price: toGptPrice([8, 40, 0.4, 10], [16, 60, 0.8, 20]) },
  ],
  google: [
    {
      id: "gemini-4-neon",
      contextWindow: 1_048_576,
      maxOutputTokens: 65_536,
      efforts: { names: ["low", "medium", "high", "xhigh"] },
      price: toPrice([3, 15, 0.15, 0]),
    },
  ],
  "volcengine-agent-plan": [
    { id: "glm-latest", contextWindow: 1_048_576, efforts: { names: ["low", "medium", "high"] } },
  ],
};

/** The models are listed by the id of a built-in provider. */
export const ADDED_MODELS: ReadonlyMap<string, readonly Model[]> = new Map(
  Object.entries(ENTRIES).map(([provider, models]) => [provider, models.map((model) => Model.create(model))]),
);

function toPrice([input, output, cached, cacheWrite]: Dollars): Price {
  return { input, output, cached, cacheWrite, tiers: [] };
}

function toGptPrice(usual: Dollars, long: Dollars): Price {
  return { ...toPrice(usual), tiers: [{ aboveTokens: GPT_PRICE_EDGE, price: toPrice(long) }] };
}
