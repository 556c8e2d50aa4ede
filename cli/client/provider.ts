import { type Catalog, HoldRequest, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { addressProblem } from "../settings/choices.ts";
import type { Settings } from "../settings/settings.ts";
import type { Environment } from "../supervisor/home.ts";
import { googleAccount } from "./google.ts";
import { routeTo } from "./route.ts";

const DEFAULT_IDLE_TIMEOUT_MS = 300_000;
/** The provider that --base-url names when nothing else names one. Its key goes wherever that points. */
export const CUSTOM = "custom";
const CUSTOM_KEY = "QI_API_KEY";

/** A provider, with the way in to it. */
export interface Access {
  provider: Provider;
  /** Empty if there is none, or if the gateway has it from a login. */
  key: string;
  /** A Google account's JSON, in its place. */
  account?: string;
  /** Where the key comes from, for a person. */
  source: string;
  /** What to do if the provider refuses the key, or wants one. */
  advice: string;
  idleTimeoutMs: number;
  /** Why it cannot be called, if it is known to need a key and has none. */
  lacking?: string;
}

export interface Choice extends Access {
  model: string;
  effort: string;
  /** 0 if neither the settings nor the catalog have it. */
  windowTokens: number;
  /** Every variable that may hold some provider's key. */
  keyVariables: string[];
}

export function originOf({ baseUrl }: Pick<Provider, "baseUrl">): string {
  return URL.parse(baseUrl)?.origin ?? "";
}

/** Settles who is called, with which model and key. */
export function chooseProvider(settings: Settings, catalog: Catalog, environment: Environment): Choice {
  const known = knownProviders(settings, catalog, environment);
  const keyOf = ({ apiKeyEnv }: Provider): string => environment[apiKeyEnv]?.trim() ?? "";
  const keyVariables = keyVariablesOf(settings, catalog);
  const own = Object.keys(settings.providers);
  const { baseUrl } = settings;
  const usable = [...[...known.values()].filter((each) => each.baseUrl && keyOf(each)), ...catalog.logins]
    .filter((each) => known.has(each.id))
    .find((each) => !baseUrl || originOf(each) === originOf({ baseUrl }));
  const id = settings.provider ?? (own.length === 1 ? own[0] : usable?.id) ?? (baseUrl && CUSTOM);
  if (!id) {
    throw new Refusal(
      `No model is set up. Do one of these:\n  store a key: qi login PROVIDER\n  set a key: ${keyVariables.filter((name) => name !== CUSTOM_KEY).join(", ")}\n` +
        "  name a server: --base-url http://127.0.0.1:8080/v1 --model NAME\n  see Qi work without any: qi demo",
    );
  }
  const access = accessTo(id, settings, catalog, environment);
  const { provider } = access;
  const model = settings.model ?? provider.defaultModel;
  if (!model) throw new Refusal(`Provider ${id} has no default model. Pass --model NAME, or set model in config.toml.`);
  if (access.lacking) throw new Refusal(access.lacking);
  const declared = provider.models.find((each) => each.id === model);
  const efforts = declared?.efforts?.names;
  if (settings.effort && efforts && !efforts.includes(settings.effort)) {
    const offer = efforts.length > 0 ? `Choose from ${efforts.join(", ")}` : "Leave it out";
    throw new Refusal(`${model} does not offer the effort ${settings.effort}. ${offer}.`);
  }
  const entry = settings.providers[id];
  const wire = entry?.wire ?? (declared && declared.wire !== "no_wire" ? declared.wire : provider.wire);
  const maxOutputTokens = settings.maxOutputTokens ?? entry?.max_output_tokens ?? declared?.maxOutputTokens ?? 0;
  // On the chat wire, OpenAI refuses an effort in a request that has tools.
  const defaultEffort = provider.dialect === "openai" && wire === "chat" ? "" : declared?.defaultEffort;
  const effort = settings.effort || defaultEffort || "";
  const blind = !(entry?.vision ?? !declared?.blind);
  const windowTokens = settings.contextWindowTokens ?? declared?.contextWindow ?? 0;
  return {
    ...access,
    provider: { ...provider, wire, maxOutputTokens, blind },
    model,
    effort,
    windowTokens,
    keyVariables,
  };
}

/** The model that a key of `[roles]` names. It is at its own address, with its own defaults. */
export function chooseRole(
  role: string,
  named: Pick<Settings, "provider" | "model">,
  settings: Settings,
  catalog: Catalog,
  environment: Environment,
): Choice {
  const plain = { baseUrl: undefined, effort: "", maxOutputTokens: undefined, contextWindowTokens: undefined };
  try {
    return chooseProvider({ ...settings, ...plain, ...named }, catalog, environment);
  } catch (error) {
    throw new Refusal(`roles.${role}: ${messageOf(error)}`);
  }
}

/** Those that have a key, and those that the user has named or set up. */
export function usableProviders(settings: Settings, catalog: Catalog, environment: Environment): Access[] {
  const chosen = settings.provider ?? (settings.baseUrl && CUSTOM);
  return [...knownProviders(settings, catalog, environment).values()].flatMap(({ id, baseUrl, apiKeyEnv }) => {
    const login = catalog.logins.some((each) => each.id === id);
    if (id !== chosen && !login && !(baseUrl && (id in settings.providers || environment[apiKeyEnv]))) return [];
    const access = accessTo(id, id === chosen ? settings : { ...settings, baseUrl: undefined }, catalog, environment);
    return access.lacking ? [] : access;
  });
}

export function holdOf(
  { provider, key, account, advice, idleTimeoutMs }: Access,
  environment: Environment,
): HoldRequest {
  return HoldRequest.create({
    provider,
    key,
    account,
    advice,
    idleTimeoutMs,
    route: routeTo(provider.baseUrl, environment),
  });
}

export function accessTo(id: string, settings: Settings, catalog: Catalog, environment: Environment): Access {
  const { baseUrl } = settings;
  const provider = findProvider(id, settings, catalog, environment);
  const given = environment[provider.apiKeyEnv]?.trim() ?? "";
  const home =
    id === CUSTOM && !settings.providers[id]?.base_url
      ? provider
      : (knownProviders(settings, catalog, environment).get(id) ?? provider);
  const divertedBy = variableDivertingKey(provider, catalog, environment);
  // A key is for its provider's origin, and a flag does not move that.
  const atHome = !divertedBy && (!home.baseUrl || originOf(home) === originOf(provider));
  const homeVariable = divertedBy ?? addressVariableOf(home, settings, environment);
  const homeName = homeVariable ? `the address in ${homeVariable}` : originOf(home);
  const addressNote = homeVariable && !divertedBy && !baseUrl ? ` The address comes from ${homeVariable}.` : "";
  const key = atHome ? given : "";
  const login = catalog.logins.find((each) => each.id === id);
  const sealed = !key && login !== undefined && originOf(login) === originOf(provider);
  const relogin = `qi login ${id}${baseUrl ? ` --base-url ${baseUrl}` : ""}`;
  const other = login
    ? `The stored key is for ${originOf(login)} alone. `
    : !atHome && given
      ? `${provider.apiKeyEnv} is for ${homeName} alone. `
      : "";
  const remedy = `${other}Give it a key with ${relogin}${atHome && provider.apiKeyEnv ? `, or in ${provider.apiKeyEnv}` : ""}.`;
  // Another address may need no key, and will say so itself if it does.
  const official = catalog.providers.some((each) => each.baseUrl === provider.baseUrl);
  const idleTimeoutMs = settings.providers[id]?.idle_timeout_ms ?? DEFAULT_IDLE_TIMEOUT_MS;
  const google = provider.dialect === "vertex" && atHome && !key && !sealed ? googleAccount(environment) : undefined;
  if (google) {
    const project = provider.project || google.project;
    return {
      provider: { ...provider, project },
      lacking: project ? undefined : `${google.path} names no project. Set project under [providers.${id}].`,
      key: "",
      account: google.json,
      source: `account in ${google.path}`,
      advice: `Check the account in ${google.path}.`,
      idleTimeoutMs,
    };
  }
  const lacks = provider.apiKeyEnv && !key && !sealed && atHome && (official || settings.providers[id]?.api_key_env);
  return {
    provider,
    lacking: lacks ? `Provider ${id} needs a key, and ${provider.apiKeyEnv} is not set. ${remedy}` : undefined,
    key,
    source: key ? `key in ${provider.apiKeyEnv}` : sealed ? "key from qi login" : "no key",
    advice: key
      ? `Check the key in ${provider.apiKeyEnv}.${addressNote}`
      : sealed
        ? `Replace the key with: ${relogin}`
        : `No key was sent. ${remedy}${addressNote}`,
    idleTimeoutMs,
  };
}

/**
 * With OPENAI_BASE_URL at a gateway, OPENAI_API_KEY is that gateway's key, and OpenAI must not get it whatever the
 * settings say. Returns the name of such a variable, if this provider would take the key to its maker's own host.
 */
function variableDivertingKey(provider: Provider, catalog: Catalog, environment: Environment): string | undefined {
  const maker = catalog.providers.find(
    (each) => each.apiKeyEnv === provider.apiKeyEnv && isMakersHost(provider.baseUrl, each),
  );
  if (!maker) return undefined;
  const baseUrl = addressInEnvironment(maker, environment);
  return baseUrl && !isMakersHost(baseUrl, maker) ? maker.baseUrlEnv : undefined;
}

/** A maker's regional hosts, such as us-east5-aiplatform.googleapis.com, end with its main one. */
function isMakersHost(address: string, maker: Provider): boolean {
  return URL.parse(address)?.hostname.endsWith(new URL(maker.baseUrl).hostname) ?? false;
}

/** Returns the name of the variable that gives this provider its address, if one is set and no file overrides it. */
function addressVariableOf(provider: Provider, settings: Settings, environment: Environment): string | undefined {
  if (settings.providers[provider.id]?.base_url) return undefined;
  return addressInEnvironment(provider, environment) ? provider.baseUrlEnv : undefined;
}

/** A blank variable counts as unset, as it does for the makers' SDKs. */
function addressInEnvironment({ baseUrlEnv }: Provider, environment: Environment): string | undefined {
  return environment[baseUrlEnv]?.trim() || undefined;
}

/** At the address that it will be called at. */
export function findProvider(id: string, settings: Settings, catalog: Catalog, environment: Environment): Provider {
  const known = knownProviders(settings, catalog, environment);
  const found = known.get(id);
  if (!found) {
    throw new Refusal(
      `There is no provider ${id}. Use one of ${[...known.keys()].join(", ")}, or add [providers.${id}] to config.toml.`,
    );
  }
  const variable = settings.baseUrl ? undefined : addressVariableOf(found, settings, environment);
  const problem = variable && addressProblem(found.baseUrl);
  // The message leaves out the value, which may hold a password.
  if (problem) throw new Refusal(`${variable} ${problem}. Correct it, or unset it.`);
  const baseUrl = settings.baseUrl ?? (found.baseUrl || catalog.logins.find((each) => each.id === id)?.baseUrl);
  if (!baseUrl)
    throw new Refusal(`Provider ${id} has no address. Set base_url under [providers.${id}], or pass --base-url.`);
  return { ...found, baseUrl };
}

export function keyVariablesOf(settings: Settings, catalog: Catalog): string[] {
  const providers = [...catalog.providers, ...knownProviders(settings, catalog, {}).values()];
  return [...new Set(providers.map(({ apiKeyEnv }) => apiKeyEnv).filter(Boolean))];
}

/** A provider's address is its `base_url`, else the one in its variable, else the built-in one. */
export function knownProviders(settings: Settings, catalog: Catalog, environment: Environment): Map<string, Provider> {
  const custom = Provider.create({ id: CUSTOM, wire: "chat", apiKeyEnv: CUSTOM_KEY });
  const known = new Map([...catalog.providers, custom].map((provider) => [provider.id, provider]));
  for (const [id, entry] of Object.entries(settings.providers)) {
    const base = known.get(id) ?? Provider.create({ id, wire: "chat" });
    const { wire = base.wire, base_url: baseUrl = base.baseUrl, api_key_env: apiKeyEnv = base.apiKeyEnv } = entry;
    const { project = "", location = "", price } = entry;
    // Vertex has a host for each region.
    const regional =
      !entry.base_url && location && location !== "global" ? baseUrl.replace("//", `//${location}-`) : baseUrl;
    const own = price && { ...price, cached: price.cached ?? price.input };
    const dialect = project ? "vertex" : base.dialect;
    known.set(id, { ...base, wire, baseUrl: regional, apiKeyEnv, dialect, project, location, price: own });
  }
  for (const [id, provider] of known) {
    const baseUrl = addressInEnvironment(provider, environment);
    if (baseUrl && !settings.providers[id]?.base_url) known.set(id, { ...provider, baseUrl });
  }
  return known;
}

/** Password managers print notes on later lines, and a key is often copied with its quotes. */
export function bareKey(given: string): string {
  const [line = ""] = given.trim().split(/[\r\n]/);
  return line.trim().replace(/^(["'])(.*)\1$/, "$2");
}
