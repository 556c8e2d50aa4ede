// The models that a provider offers.
import * as z from "zod";
import { Model } from "../proto/gen/qi/v1/gateway.ts";
import type { Credential } from "./credentials.ts";
import { toHttpError } from "./faults.ts";
import { findPrice, listPricedModels } from "./prices.ts";
import { USER_AGENT } from "./transport.ts";

const LIST_TIMEOUT_MS = 3000;
const MAX_LIST_BYTES = 16 * 1024 * 1024;
const WindowTokens = z
  .int()
  .min(0)
  .max(2 ** 31)
  .nullish()
  .catch(undefined);
const ServerModels = z.object({
  data: z
    .array(
      z.object({
        id: z.string(),
        max_model_len: WindowTokens,
        context_length: WindowTokens,
        meta: z.object({ n_ctx: WindowTokens }).nullish(),
      }),
    )
    .nullish(),
});

/** Takes the models from the catalog and the price list. If neither has the provider, its own server is asked. */
export async function listModels(credential: Credential): Promise<Model[]> {
  const { provider } = credential;
  const listed = await listPricedModels(provider);
  const known = [...provider.models, ...listed.filter(({ id }) => !provider.models.some((each) => each.id === id))];
  const all = known.length > 0 ? known : await askServer(credential);
  return Promise.all(
    all.map(async (model) =>
      Model.create({
        ...model,
        contextWindow: model.contextWindow || listed.find(({ id }) => id === model.id)?.contextWindow,
        price: await findPrice(provider, model.id),
      }),
    ),
  );
}

async function askServer({ provider, key, fetch }: Credential): Promise<Pick<Model, "id" | "contextWindow">[]> {
  if (provider.wire === "gemini") return [];
  const isAnthropic = provider.wire === "anthropic";
  const auth = isAnthropic
    ? { "x-api-key": key, "anthropic-version": "2023-06-01" }
    : { authorization: `Bearer ${key}` };
  const response = await fetch(`${provider.baseUrl.replace(/\/$/, "")}${isAnthropic ? "/v1" : ""}/models`, {
    headers: { "user-agent": USER_AGENT, ...(key && auth) } as Record<string, string>,
    signal: AbortSignal.timeout(LIST_TIMEOUT_MS),
    size: MAX_LIST_BYTES,
  });
  if (!response.ok) throw toHttpError(response.status, await response.text(), response.headers);
  return (ServerModels.parse(await response.json()).data ?? []).map(({ id, max_model_len, context_length, meta }) => ({
    id,
    contextWindow: max_model_len ?? context_length ?? meta?.n_ctx ?? 0,
  }));
}
