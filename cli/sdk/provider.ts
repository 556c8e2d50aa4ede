import { Provider } from "../../proto/gen/qi/v1/gateway.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../home.ts";

const DEFAULT_IDLE_TIMEOUT_MS = 300_000;
/** The provider that --base-url names when nothing else names one. */
const CUSTOM = "custom";

export interface Choice {
  provider: Provider;
  model: string;
  key: string;
  idleTimeoutMs: number;
  /** Every variable that may hold some provider's key. */
  keyVariables: string[];
}

/** Settles who is called, with which model and key. */
export function chooseProvider(settings: Settings, catalog: readonly Provider[], environment: Environment): Choice {
  const known = new Map(catalog.map((provider) => [provider.id, provider]));
  for (const [id, entry] of Object.entries(settings.providers)) {
    const base = known.get(id) ?? Provider.create({ id, wire: "chat" });
    const { wire = base.wire, base_url: baseUrl = base.baseUrl, api_key_env: apiKeyEnv = base.apiKeyEnv } = entry;
    known.set(id, { ...base, wire, baseUrl, apiKeyEnv });
  }
  const keyOf = ({ apiKeyEnv }: Provider): string => environment[apiKeyEnv]?.trim() ?? "";
  const own = Object.keys(settings.providers);
  const keyVariables = [...known.values()].map(({ apiKeyEnv }) => apiKeyEnv).filter(Boolean);
  const id =
    settings.provider ??
    (own.length === 1 ? own[0] : [...known.values()].find(keyOf)?.id) ??
    (settings.baseUrl && CUSTOM);
  if (!id) {
    throw new Refusal(
      `No model is set up. Do one of these:\n  set a key: ${keyVariables.join(", ")}\n` +
        "  name a server: --base-url http://127.0.0.1:8080/v1 --model NAME\n  see Qi work without either: qi demo",
    );
  }
  const found = known.get(id) ?? (id === CUSTOM ? Provider.create({ id, wire: "chat" }) : undefined);
  if (!found) {
    throw new Refusal(
      `There is no provider ${id}. Use one of ${[...known.keys()].join(", ")}, or add [providers.${id}] to config.toml.`,
    );
  }
  const provider = { ...found, baseUrl: settings.baseUrl ?? found.baseUrl };
  const model = settings.model ?? provider.defaultModel;
  if (!provider.baseUrl)
    throw new Refusal(`Provider ${id} has no address. Set base_url under [providers.${id}], or pass --base-url.`);
  if (!model) throw new Refusal(`Provider ${id} has no default model. Pass --model NAME, or set model in config.toml.`);
  // Another address may need no key, and will say so itself if it does.
  const official = catalog.some(({ baseUrl }) => baseUrl === provider.baseUrl);
  if (provider.apiKeyEnv && !keyOf(provider) && (official || settings.providers[id]?.api_key_env)) {
    throw new Refusal(`Provider ${id} needs a key, and ${provider.apiKeyEnv} is not set. Export it, then try again.`);
  }
  const idleTimeoutMs = settings.providers[id]?.idle_timeout_ms ?? DEFAULT_IDLE_TIMEOUT_MS;
  return { provider, model, key: keyOf(provider), idleTimeoutMs, keyVariables };
}
