// What is known of a model at one provider: the catalog's facts, fitted to the provider's wire and the user's settings.
import { Model, type Provider, type ProviderWire } from "../../proto/gen/qi/v1/gateway.ts";
import { BUILT_IN_PROVIDERS, catalogIdOf } from "../providers/built-in.ts";
import { ADDED_MODELS } from "./additions.ts";
import type { Catalog } from "./catalog.ts";
import { listEfforts } from "./efforts.ts";

/** A reseller or a cloud often serves these makers' models under the makers' own names. */
const MAKERS: readonly { id: string; names: RegExp }[] = [
  { id: "openai", names: /^(gpt-|o\d)/ },
  { id: "anthropic", names: /^claude-/ },
  { id: "google", names: /^gemini-/ },
];
/** Matches the date or version after a model's name, as in gpt-5-2025-08-07 or claude-opus-5-5@default. */
const VERSION_SUFFIX = /(@\w+|-\d{4}-?\d\d-?\d\d(-v\d(:\d)?)?)$/;
/** Matches what a reseller or Bedrock puts before a maker's name for a model. */
const ROUTING_PREFIX = /^(.*\/)?((\w+\.)?anthropic\.)?/;
/** A ChatGPT subscription gives its models a smaller window than the API does. */
const PLAN_WINDOW = 272_000;
const CLAUDE = /claude/i;

/** If nothing is known of the model, the result has only its id and the user's price. */
export function describeModel(catalog: Catalog, provider: Provider, id: string): Model {
  const listed = findByName(listCatalogModels(catalog, provider), id) ?? findAtMaker(catalog, id);
  return fitToProvider({ ...(listed ?? Model.create()), id }, provider);
}

/** Lists the models that the catalog has for the provider, without the retired ones. */
export function listCurrentModels(catalog: Catalog, provider: Provider): Model[] {
  const current = listCatalogModels(catalog, provider).filter(({ retired }) => !retired);
  // Qi speaks only Claude's wire to Bedrock.
  const reachable = provider.dialect === "bedrock" ? current.filter(({ id }) => CLAUDE.test(id)) : current;
  return reachable.map((model) => fitToProvider(model, provider));
}

function listCatalogModels(catalog: Catalog, provider: Provider): readonly Model[] {
  const catalogId = catalogIdOf(provider);
  const listed = catalogId ? catalog.listModels(catalogId) : [];
  const added = ADDED_MODELS.get(provider.id)?.filter(({ id }) => !listed.some((model) => model.id === id));
  return added ? [...listed, ...added] : listed;
}

function findByName(models: readonly Model[], name: string): Model | undefined {
  const undated = name.replace(VERSION_SUFFIX, "");
  return [name, undated, `${name}@default`].flatMap((each) => models.find(({ id }) => id === each) ?? [])[0];
}

/** The maker's price is left out, since whoever serves the model here may charge another. */
function findAtMaker(catalog: Catalog, id: string): Model | undefined {
  const name = id.replace(ROUTING_PREFIX, "");
  const makerId = MAKERS.find(({ names }) => names.test(name))?.id;
  const maker = BUILT_IN_PROVIDERS.find((each) => each.id === makerId);
  const model = maker && findByName(listCatalogModels(catalog, maker), name);
  return model && { ...model, wire: "no_wire", price: undefined, retired: false };
}

function fitToProvider(model: Model, provider: Provider): Model {
  const wire = wireOf(model, provider);
  const efforts = listEfforts(model, wire === "no_wire" ? provider.wire : wire, provider.dialect);
  return {
    ...model,
    wire,
    contextWindow: Math.min(model.contextWindow, provider.dialect === "chatgpt" ? PLAN_WINDOW : Infinity),
    efforts: efforts && { names: efforts },
    defaultEffort: efforts?.includes(provider.defaultEffort) ? provider.defaultEffort : "",
    price: provider.price ?? model.price,
  };
}

function wireOf(model: Model, provider: Provider): ProviderWire {
  if (provider.dialect === "vertex" && CLAUDE.test(model.id)) return "anthropic";
  // This provider is a subscription of Alibaba's, and has the Responses API only for Alibaba's own models.
  if (provider.id === "qianwenai" && !model.id.startsWith("qwen")) return "chat";
  return model.wire;
}
