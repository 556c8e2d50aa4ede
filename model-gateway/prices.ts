// What a call costs. Prices are the user's own, or those that @pydantic/genai-prices had when Qi was built.
import type { Model, Price, Provider } from "../proto/gen/qi/v1/gateway.ts";
import type { Usage } from "../proto/gen/qi/v1/types.ts";

const MILLION = 1_000_000;
/** Small enough to be in every model's lowest tier. */
const SAMPLE = 1000;

/** Nothing, if the price or the token count is not known. */
export async function costOf(
  { price, priceList }: Provider,
  model: string,
  usage: Usage,
  cacheWritten = 0,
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
    cache_write_tokens: Math.min(cacheWritten, input - cached),
  };
  try {
    const found = calcPrice(tokens, model, { providerId: priceList });
    return found && Object.keys(found.model_price).length > 0 ? found.total_price : undefined;
  } catch {
    // A reply is worth more than its price.
    return undefined;
  }
}

export async function priceOf(provider: Provider, model: string): Promise<Price | undefined> {
  const samples = [{ input: SAMPLE }, { output: SAMPLE }, { input: SAMPLE, cached: SAMPLE }];
  const costs = await Promise.all(
    samples.map((sample) => costOf(provider, model, { input: 0, output: 0, cached: 0, ...sample })),
  );
  const [input, output = 0, cached = 0] = costs.map((cost) => cost && Number(((cost * MILLION) / SAMPLE).toFixed(6)));
  return input === undefined ? undefined : { input, output, cached };
}

/** 0 if it is not listed. The list also knows a model by its dated names. */
export async function listedWindow({ priceList }: Provider, model: string): Promise<number> {
  if (!priceList) return 0;
  const { calcPrice } = await import("@pydantic/genai-prices");
  return calcPrice({}, model, { providerId: priceList })?.model.context_window ?? 0;
}

/** The price list's models that have a window, which leaves out most that cannot hold a conversation. */
export async function listedModels({ priceList }: Provider): Promise<Pick<Model, "id" | "contextWindow">[]> {
  const found = priceList
    ? (await import("@pydantic/genai-prices")).findProvider({ providerId: priceList })
    : undefined;
  return (found?.models ?? []).flatMap(({ id, context_window: contextWindow, deprecated }) =>
    contextWindow && !deprecated && !/embed|tts|audio|image|realtime|live|voice/.test(id) ? { id, contextWindow } : [],
  );
}
