// What a call costs. Prices are the user's own, or those that @pydantic/genai-prices had when Qi was built.
import type { Model, Price, Provider } from "../proto/gen/qi/v1/gateway.ts";
import type { Usage } from "../proto/gen/qi/v1/types.ts";
import { logError } from "../proto/rpc/errors.ts";

/** The price list also has models for these, which cannot hold a conversation. */
const NOT_FOR_CHAT = /embed|tts|audio|image|realtime|live|voice/;
const MILLION = 1_000_000;
/** This many tokens are in every model's lowest price tier. */
const SAMPLE_TOKENS = 1000;

/** Returns dollars, or undefined if the price or the token count is not known. */
export async function calculateCost(
  { price, priceList }: Provider,
  model: string,
  usage: Usage,
  cacheWriteTokens = 0,
): Promise<number | undefined> {
  const { input, output } = usage;
  const cached = Math.min(usage.cached, input);
  if (input + output === 0) return undefined;
  if (price) return ((input - cached) * price.input + cached * price.cached + output * price.output) / MILLION;
  if (!priceList) return undefined;
  const { calcPrice } = await import("@pydantic/genai-prices");
  const tokens = {
    input_tokens: input,
    output_tokens: output,
    cache_read_tokens: cached,
    cache_write_tokens: Math.min(cacheWriteTokens, input - cached),
  };
  try {
    const found = calcPrice(tokens, model, { providerId: priceList });
    return found && Object.keys(found.model_price).length > 0 ? found.total_price : undefined;
  } catch (error) {
    // The reply has been paid for, so it is kept with an unknown cost.
    logError(error, { model });
    return undefined;
  }
}

/** Works out the price of a million tokens of each kind, from the cost of small sample calls. */
export async function findPrice(provider: Provider, model: string): Promise<Price | undefined> {
  const priceSample = async (usage: Usage): Promise<number | undefined> => {
    const cost = await calculateCost(provider, model, usage);
    return cost === undefined ? undefined : Number(((cost * MILLION) / SAMPLE_TOKENS).toFixed(6));
  };
  const input = await priceSample({ input: SAMPLE_TOKENS, output: 0, cached: 0 });
  if (input === undefined) return undefined;
  const output = await priceSample({ input: 0, output: SAMPLE_TOKENS, cached: 0 });
  const cached = await priceSample({ input: SAMPLE_TOKENS, output: 0, cached: SAMPLE_TOKENS });
  return { input, output: output ?? 0, cached: cached ?? 0 };
}

/** Returns the context window, or 0 if the model is not listed. The list also knows a model by its dated names. */
export async function findListedWindow({ priceList }: Provider, model: string): Promise<number> {
  if (!priceList) return 0;
  const { calcPrice } = await import("@pydantic/genai-prices");
  return calcPrice({}, model, { providerId: priceList })?.model.context_window ?? 0;
}

/** Lists the price list's models that have a window, which leaves out most that cannot hold a conversation. */
export async function listPricedModels({ priceList }: Provider): Promise<Pick<Model, "id" | "contextWindow">[]> {
  if (!priceList) return [];
  const { findProvider } = await import("@pydantic/genai-prices");
  const models = findProvider({ providerId: priceList })?.models ?? [];
  return models.flatMap(({ id, context_window: contextWindow, deprecated }) =>
    contextWindow && !deprecated && !NOT_FOR_CHAT.test(id) ? { id, contextWindow } : [],
  );
}
