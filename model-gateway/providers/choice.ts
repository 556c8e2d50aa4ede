// Chooses the provider and the model for a request that may name neither.
import { refusal } from "../../proto/domain/problems/index.ts";
import { CUSTOM_PROVIDER, originOf } from "../../proto/domain/providers.ts";
import type { ChosenModel, Model, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { findNearestEffort } from "../catalog/efforts.ts";
import { describeModel } from "../catalog/models.ts";
import { findPriceEdge } from "../prices.ts";
import { type ResolvedAccess, refuseIfLackingKey, resolveAccess } from "./access.ts";
import { findEntry, findLogin, listKnownProviders, type Query, readVariable } from "./addresses.ts";
import { isOpenAi } from "./built-in.ts";

/** OpenAI trains these models to edit files with apply_patch. */
const TRAINED_ON_PATCHES = /(^|[/.])(gpt-(4\.1|[5-9])|codex-)/;
/** The terms of Alibaba's subscriptions allow a key only in a tool that a person is using, and not in scripts. */
const INTERACTIVE_ONLY_HOST = /^(token-plan\..*|coding(-intl)?\.dashscope)\.aliyuncs\.com$/;
/** Claude's wire needs an output limit, and thinking counts towards it. */
const CLAUDE_OUTPUT_TOKENS: Record<string, number> = { high: 64_000, xhigh: 128_000, max: 128_000 };
const USUAL_CLAUDE_OUTPUT_TOKENS = 32_000;

export interface ResolvedModel extends ChosenModel {
  access: ResolvedAccess;
}

export function chooseModel(query: Query): ResolvedModel {
  const access = resolveAccess(query, chooseProviderId(query));
  const { provider } = access;
  const model = query.model || provider.defaultModel;
  refuseIfLackingKey(access);
  if (!model) throw refusal("noDefaultModel", { provider: provider.id });
  const facts = describeModel(query.catalog, provider, model);
  const wire = chooseWire(query, provider, facts);
  if (provider.dialect === "vertex" && wire === "anthropic" && !provider.project) {
    throw refusal("claudeNeedsProject", { provider: provider.id });
  }
  // On the chat wire, OpenAI refuses an effort in a request that has tools.
  const defaultEffort = isOpenAi(provider) && wire === "chat" ? "" : facts.defaultEffort;
  const effort = query.effort ? findNearestEffort(query.effort, facts.efforts?.names) : defaultEffort;
  return {
    access: { ...access, provider: fitToModel({ ...query, effort }, provider, facts) },
    model,
    effort,
    windowTokens: query.windowTokens || facts.contextWindow,
    priceEdgeTokens: findPriceEdge(facts.price),
    prefersPatches: TRAINED_ON_PATCHES.test(model),
    forbidsUnattendedUse: INTERACTIVE_ONLY_HOST.test(new URL(provider.baseUrl).hostname),
    retired: facts.retired,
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

/** Lists the known providers, and then the rest of the catalog. */
export function listAllProviders(query: Query): Provider[] {
  const known = listKnownProviders(query);
  const otherIds = query.catalog.listProviderIds().filter((id) => !known.some((provider) => provider.id === id));
  return [...known, ...otherIds.flatMap((id) => query.catalog.findProvider(id) ?? [])];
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

/** The request comes before the user's configuration, and that comes before the catalog. */
export function fitToModel(query: Query, provider: Provider, facts: Model): Provider {
  const entry = findEntry(query, provider.id);
  const fitted = { ...provider, wire: chooseWire(query, provider, facts) };
  const maxOutputTokens =
    query.maxOutputTokens || entry?.maxOutputTokens || findDefaultOutputLimit(fitted, facts, query.effort);
  const hasVision = entry?.vision ?? !facts.blind;
  return { ...fitted, maxOutputTokens, blind: !hasVision };
}

function chooseWire(query: Query, provider: Provider, facts: Model): Provider["wire"] {
  const candidates = [findEntry(query, provider.id)?.wire, facts.wire];
  return candidates.find((each) => each && each !== "no_wire") ?? provider.wire;
}

/** Returns 0 to leave the limit to the wire or the provider. */
function findDefaultOutputLimit(provider: Provider, { maxOutputTokens: most }: Model, effort: string): number {
  if (!most) return provider.maxOutputTokens;
  // DeepSeek's own default doubles at this effort.
  const factor = effort === "max" ? 2 : 1;
  if (provider.wire !== "anthropic") return Math.min(provider.maxOutputTokens * factor, most);
  return Math.min(CLAUDE_OUTPUT_TOKENS[effort] ?? USUAL_CLAUDE_OUTPUT_TOKENS, most);
}
