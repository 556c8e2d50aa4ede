// The catalog's file format, and its conversion from the api.json of models.dev. The first line is a header. Each other
// line has one provider's models, so that a Run parses only the line that it needs.
import * as z from "zod";
import type { Model, Price, Provider, ProviderWire } from "../../proto/gen/qi/v1/gateway.ts";

export const CATALOG_VERSION = 1;

export interface CatalogHeader {
  version: number;
  source: string;
  /** The day on which the data was current, as YYYY-MM-DD. */
  date: string;
  /** The providers that speak one of Qi's wires at a fixed address, with one API key. */
  providers: Record<string, Pick<Provider, "wire" | "baseUrl" | "apiKeyEnv">>;
}

export type StoredModel = Partial<Omit<Model, "price">> & { id: string; price?: Partial<Price> };

const SOURCE = "models.dev, MIT licence, Copyright (c) 2025 models.dev";
/** The data set names the AI SDK's package for each provider, which tells the protocol. */
const WIRES_BY_PACKAGE: Record<string, ProviderWire> = {
  "@ai-sdk/openai-compatible": "chat",
  "@ai-sdk/openai": "responses",
  "@ai-sdk/anthropic": "anthropic",
  "@ai-sdk/google-vertex/anthropic": "anthropic",
};
/** These have a package of their own, and so no address in the data set. They speak Chat Completions at this one. */
const CHAT_ADDRESSES: Record<string, string> = {
  cerebras: "https://api.cerebras.ai/v1",
  deepinfra: "https://api.deepinfra.com/v1/openai",
  groq: "https://api.groq.com/openai/v1",
  mistral: "https://api.mistral.ai/v1",
  togetherai: "https://api.together.xyz/v1",
  vercel: "https://ai-gateway.vercel.sh/v1",
};
/** Copilot is closed to other tools. */
const EXCLUDED_PROVIDERS = ["github-copilot"];
const EFFORT = /^(none|minimal|low|medium|high|xhigh|max)$/;

const Tokens = z
  .number()
  .min(0)
  .transform((count) => Math.min(Math.floor(count), 2 ** 31));
const Dollars = z.number().min(0);
const Cost = z.object({
  input: Dollars,
  output: Dollars,
  cache_read: Dollars.optional(),
  cache_write: Dollars.optional(),
});
const SourceModel = z.object({
  id: z.string().regex(/^[!-~ ]{1,200}$/),
  tool_call: z.literal(true),
  status: z.string().optional(),
  reasoning: z.boolean().optional(),
  reasoning_options: z.array(z.object({ type: z.string(), values: z.array(z.unknown()).optional() })).optional(),
  interleaved: z.object({ field: z.string() }).optional().catch(undefined),
  modalities: z.object({ input: z.array(z.string()), output: z.array(z.string()) }).optional(),
  limit: z.object({ context: Tokens, input: Tokens.optional(), output: Tokens.optional() }),
  cost: Cost.extend({ tiers: z.array(Cost.extend({ tier: z.object({ size: Tokens }) })).optional() }).optional(),
  provider: z.object({ npm: z.string(), api: z.string(), shape: z.string() }).partial().optional(),
});
const SourceProvider = z.object({
  id: z.string().regex(/^[a-z0-9][a-z0-9.-]{0,63}$/),
  env: z.array(z.string()),
  npm: z.string(),
  api: z.string().optional(),
  models: z.record(z.string(), z.unknown()),
});

type SourceModel = z.infer<typeof SourceModel>;
type SourceProvider = z.infer<typeof SourceProvider>;

/** A provider or a model that does not fit the schema is left out, so that one odd entry does not stop a refresh. */
export function convertCatalog(source: object, date: string): { text: string; providers: number; models: number } {
  const header: CatalogHeader = { version: CATALOG_VERSION, source: SOURCE, date, providers: {} };
  const lines: string[] = [];
  let modelCount = 0;
  for (const provider of parseEach(SourceProvider, source)) {
    const models = parseEach(SourceModel, provider.models).filter((model) => canConverse(model, provider));
    if (models.length === 0 || EXCLUDED_PROVIDERS.includes(provider.id)) continue;
    const access = describeAccess(provider);
    if (access) header.providers[provider.id] = access;
    lines.push(JSON.stringify([provider.id, models.map(convertModel)]));
    modelCount += models.length;
  }
  return { text: `${[JSON.stringify(header), ...lines].join("\n")}\n`, providers: lines.length, models: modelCount };
}

/** Returns the text with which the line of a provider's models begins, after the line break before it. */
export function lineStartOf(providerId: string): string {
  return `\n[${JSON.stringify(providerId)},`;
}

function parseEach<Entry extends { id: string }>(schema: z.ZodType<Entry>, entries: object): Entry[] {
  const parsed = Object.values(entries).flatMap((entry) => schema.safeParse(entry).data ?? []);
  return parsed.sort((a, b) => a.id.localeCompare(b.id, "en"));
}

/** A model is left out if it does not answer in text, or is served at another address or in an unknown protocol. */
function canConverse({ modalities, provider: own }: SourceModel, { api, npm }: SourceProvider): boolean {
  if (modalities && modalities.output.join() !== "text") return false;
  if (own?.api && own.api !== api) return false;
  return !own?.npm || own.npm === npm || own.npm in WIRES_BY_PACKAGE;
}

function describeAccess({ id, npm, api, env }: SourceProvider): CatalogHeader["providers"][string] | undefined {
  const wire = id in CHAT_ADDRESSES ? "chat" : WIRES_BY_PACKAGE[npm];
  const baseUrl = CHAT_ADDRESSES[id] ?? api ?? "";
  const [apiKeyEnv = ""] = env;
  const isFixedAddress = /^https:\/\/[\w.:/-]+$/.test(baseUrl) && URL.canParse(baseUrl);
  return wire && isFixedAddress && /^\w+$/.test(apiKeyEnv) ? { wire, baseUrl, apiKeyEnv } : undefined;
}

/** A field that is undefined is not stored. */
function convertModel(model: SourceModel): StoredModel {
  const { id, limit, cost, modalities, provider, reasoning_options: options } = model;
  const hasOption = (type: string): true | undefined => options?.some((option) => option.type === type) || undefined;
  const efforts = (options ?? []).flatMap(({ values = [] }) => values.map(String)).filter((name) => EFFORT.test(name));
  const areEffortsKnown = options !== undefined || model.reasoning === false;
  return {
    id,
    wire: wireOfModel(provider),
    contextWindow: limit.input || limit.context,
    maxOutputTokens: limit.output,
    efforts: areEffortsKnown ? { names: efforts } : undefined,
    hasThinkingSwitch: hasOption("toggle"),
    takesThinkingBudget: hasOption("budget_tokens"),
    needsReasoningContent: model.interleaved?.field === "reasoning_content" || undefined,
    blind: (modalities && !modalities.input.includes("image")) || undefined,
    retired: model.status === "deprecated" || undefined,
    // The data set has a price of 0 for subscriptions, and for much that it does not know.
    price: cost && cost.input + cost.output > 0 ? { ...convertCost(cost), tiers: convertTiers(cost.tiers) } : undefined,
  };
}

function wireOfModel(own: SourceModel["provider"]): ProviderWire | undefined {
  if (own?.shape) return own.shape === "responses" ? "responses" : "chat";
  return WIRES_BY_PACKAGE[own?.npm ?? ""];
}

function convertCost({ input, output, cache_read, cache_write }: z.infer<typeof Cost>): Partial<Price> {
  return { input, output, cached: cache_read ?? input, cacheWrite: cache_write || undefined };
}

function convertTiers(tiers: NonNullable<SourceModel["cost"]>["tiers"]): Price["tiers"] | undefined {
  const ascending = tiers?.toSorted((a, b) => a.tier.size - b.tier.size);
  return ascending?.map((cost) => ({ aboveTokens: cost.tier.size, price: convertCost(cost) as Price }));
}
