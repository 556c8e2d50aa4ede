import { type Catalog, Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../home.ts";

const DEFAULT_IDLE_TIMEOUT_MS = 300_000;
/** The provider that --base-url names when nothing else names one. Its key goes wherever that points. */
export const CUSTOM = "custom";
const CUSTOM_KEY = "QI_API_KEY";

export interface Choice {
  provider: Provider;
  model: string;
  /** Empty if there is none, or if the gateway has it from a login. */
  key: string;
  /** Where the key comes from, for a person. */
  source: string;
  /** What to do if the provider refuses the key, or wants one. */
  advice: string;
  idleTimeoutMs: number;
  /** Every variable that may hold some provider's key. */
  keyVariables: string[];
}

export function originOf({ baseUrl }: Pick<Provider, "baseUrl">): string {
  return URL.parse(baseUrl)?.origin ?? "";
}

/** Settles who is called, with which model and key. */
export function chooseProvider(settings: Settings, catalog: Catalog, environment: Environment): Choice {
  const known = knownProviders(settings, catalog);
  const keyOf = ({ apiKeyEnv }: Provider): string => environment[apiKeyEnv]?.trim() ?? "";
  const keyVariables = [
    ...new Set([...catalog.providers, ...known.values()].map(({ apiKeyEnv }) => apiKeyEnv).filter(Boolean)),
  ];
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
  const provider = findProvider(id, settings, catalog);
  const model = settings.model ?? provider.defaultModel;
  if (!model) throw new Refusal(`Provider ${id} has no default model. Pass --model NAME, or set model in config.toml.`);
  const home = id === CUSTOM && !settings.providers[id]?.base_url ? provider : (known.get(id) ?? provider);
  // A key is for its provider's origin, and a flag does not move that.
  const atHome = !home.baseUrl || originOf(home) === originOf(provider);
  const key = atHome ? keyOf(provider) : "";
  const login = catalog.logins.find((each) => each.id === id);
  const sealed = !key && login !== undefined && originOf(login) === originOf(provider);
  const relogin = `qi login ${id}${baseUrl ? ` --base-url ${baseUrl}` : ""}`;
  const other = login
    ? `The stored key is for ${originOf(login)} alone. `
    : !atHome && keyOf(provider)
      ? `${provider.apiKeyEnv} is for ${originOf(home)} alone. `
      : "";
  const remedy = `${other}Give it a key with ${relogin}${atHome && provider.apiKeyEnv ? `, or in ${provider.apiKeyEnv}` : ""}.`;
  // Another address may need no key, and will say so itself if it does.
  const official = catalog.providers.some((each) => each.baseUrl === provider.baseUrl);
  if (provider.apiKeyEnv && !key && !sealed && atHome && (official || settings.providers[id]?.api_key_env))
    throw new Refusal(`Provider ${id} needs a key, and ${provider.apiKeyEnv} is not set. ${remedy}`);
  return {
    provider,
    model,
    key,
    source: key ? `key in ${provider.apiKeyEnv}` : sealed ? "key from qi login" : "no key",
    advice: key
      ? `Check the key in ${provider.apiKeyEnv}.`
      : sealed
        ? `Replace the key with: ${relogin}`
        : `No key was sent. ${remedy}`,
    idleTimeoutMs: settings.providers[id]?.idle_timeout_ms ?? DEFAULT_IDLE_TIMEOUT_MS,
    keyVariables,
  };
}

/** At the address that it will be called at. */
export function findProvider(id: string, settings: Settings, catalog: Catalog): Provider {
  const known = knownProviders(settings, catalog);
  const found = known.get(id);
  if (!found) {
    throw new Refusal(
      `There is no provider ${id}. Use one of ${[...known.keys()].join(", ")}, or add [providers.${id}] to config.toml.`,
    );
  }
  const baseUrl = settings.baseUrl ?? (found.baseUrl || catalog.logins.find((each) => each.id === id)?.baseUrl);
  if (!baseUrl)
    throw new Refusal(`Provider ${id} has no address. Set base_url under [providers.${id}], or pass --base-url.`);
  return { ...found, baseUrl };
}

function knownProviders(settings: Settings, catalog: Catalog): Map<string, Provider> {
  const custom = Provider.create({ id: CUSTOM, wire: "chat", apiKeyEnv: CUSTOM_KEY });
  const known = new Map([...catalog.providers, custom].map((provider) => [provider.id, provider]));
  for (const [id, entry] of Object.entries(settings.providers)) {
    const base = known.get(id) ?? Provider.create({ id, wire: "chat" });
    const { wire = base.wire, base_url: baseUrl = base.baseUrl, api_key_env: apiKeyEnv = base.apiKeyEnv } = entry;
    known.set(id, { ...base, wire, baseUrl, apiKeyEnv });
  }
  return known;
}
