// Chooses the provider and the model for a request that may name neither.
import { refusal } from "../../proto/domain/problems/index.ts";
import { CUSTOM_PROVIDER, originOf } from "../../proto/domain/providers.ts";
import type { ChosenModel, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { type ResolvedAccess, refuseIfLackingKey, resolveAccess } from "./access.ts";
import { findEntry, findLogin, listKnownProviders, type Query, readVariable } from "./addresses.ts";

export interface ResolvedModel extends ChosenModel {
  access: ResolvedAccess;
}

export function chooseModel(query: Query): ResolvedModel {
  const access = resolveAccess(query, chooseProviderId(query));
  const { provider } = access;
  const model = query.model || provider.defaultModel;
  if (!model) throw refusal("noDefaultModel", { provider: provider.id });
  refuseIfLackingKey(access);
  const declared = provider.models.find(({ id }) => id === model);
  const offered = declared?.efforts?.names;
  if (query.effort && offered && !offered.includes(query.effort)) {
    throw refusal("effortNotOffered", { model, effort: query.effort, offered: offered.join(", ") });
  }
  const fitted = fitToModel(query, provider, model);
  // On the chat wire, OpenAI refuses an effort in a request that has tools.
  const takesDefaultEffort = !(fitted.dialect === "openai" && fitted.wire === "chat");
  const defaultEffort = takesDefaultEffort && declared ? declared.defaultEffort : "";
  return {
    access: { ...access, provider: fitted },
    model,
    effort: query.effort || defaultEffort,
    windowTokens: query.windowTokens || (declared?.contextWindow ?? 0),
  };
}

/** Unlike `chooseModel`, this does not look for a provider that has a key, because it serves to give one a key. */
export function findNamedProvider(query: Query): ResolvedAccess {
  const id = findNamedId(query) ?? (query.baseUrl && CUSTOM_PROVIDER);
  if (id) return resolveAccess(query, id);
  const builtIn = listKnownProviders(query).filter((each) => each.id !== CUSTOM_PROVIDER);
  const ids = new Set([...query.entries, ...builtIn].map((each) => each.id));
  throw refusal("providerNotNamed", { known: [...ids].join("|") });
}

/** Lists the providers that have a key, and those that the user has named or set up. */
export function listUsableProviders(query: Query): ResolvedAccess[] {
  const namedId = query.provider || (query.baseUrl && CUSTOM_PROVIDER);
  const isSetUp = ({ id, baseUrl, apiKeyEnv }: Provider): boolean =>
    Boolean(baseUrl && (findEntry(query, id) || readVariable(query, apiKeyEnv)));
  return listKnownProviders(query)
    .filter((provider) => provider.id === namedId || findLogin(query, provider.id) || isSetUp(provider))
    .map(({ id }) => resolveAccess(id === namedId ? query : { ...query, baseUrl: "" }, id))
    .filter((access) => !access.lacksKey);
}

/** A configuration with exactly one provider names that provider. */
function findNamedId({ provider, entries }: Query): string | undefined {
  return provider || (entries.length === 1 ? entries[0]?.id : undefined);
}

function chooseProviderId(query: Query): string {
  const namedId = findNamedId(query);
  if (namedId) return namedId;
  const known = listKnownProviders(query);
  const withVariableKey = known.filter(({ baseUrl, apiKeyEnv }) => baseUrl && readVariable(query, apiKeyEnv));
  const withStoredKey = query.logins.filter((login) => known.some(({ id }) => id === login.id));
  const isAtRequestedOrigin = (provider: Provider): boolean => !query.baseUrl || originOf(provider) === originOf(query);
  const withKey = [...withVariableKey, ...withStoredKey].find(isAtRequestedOrigin);
  if (withKey) return withKey.id;
  if (query.baseUrl) return CUSTOM_PROVIDER;
  const variables = known.filter(({ id }) => id !== CUSTOM_PROVIDER).flatMap(({ apiKeyEnv }) => apiKeyEnv || []);
  throw refusal("noModelSetUp", { variables: [...new Set(variables)].join(", ") });
}

/** The request comes before the user's configuration, and that comes before what the catalog declares. */
export function fitToModel(query: Query, provider: Provider, model: string): Provider {
  const declared = provider.models.find(({ id }) => id === model);
  const entry = findEntry(query, provider.id);
  const wire = [entry?.wire, declared?.wire].find((each) => each && each !== "no_wire") ?? provider.wire;
  const maxOutputTokens = query.maxOutputTokens || entry?.maxOutputTokens || declared?.maxOutputTokens || 0;
  const hasVision = entry?.vision ?? !declared?.blind;
  return { ...provider, wire, maxOutputTokens, blind: !hasVision };
}
