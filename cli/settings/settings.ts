// Resolves layers into the settings of one Run. The table covers each setting that stands alone; this file adds those
// that depend on one another.

import { DEFAULT_UNDO_BUDGET_BYTES } from "../../proto/domain/undo-budget.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { Environment } from "../supervisor/home.ts";
import { CONFIG_FILES, TEST_FILES } from "./check-files.ts";
import { CAPABILITIES } from "./choices.ts";
import { getKey, setKey } from "./dotted-keys.ts";
import { firstValue, type Layer, type LayerValues, replaceValues } from "./layers.ts";
import { CONTAINER_DEFAULTS, resolvePolicy } from "./policy.ts";
import type { Config, ProviderEntry } from "./schema.ts";
import { SETTINGS } from "./table.ts";

export interface Settings
  extends Omit<
    RunOptions,
    "provider" | "model" | "baseUrl" | "backups" | "summarizer" | "windowTokens" | "outputTokens"
  > {
  provider?: string;
  model?: string;
  baseUrl?: string;
  providers: Record<string, ProviderEntry>;
  contextWindowTokens?: number;
  maxOutputTokens?: number;
  backups: Pick<Config, "provider" | "model">[];
  summarizer?: Pick<Config, "provider" | "model">;
  delegate?: Pick<Config, "provider" | "model">;
  /** The variables that hold MCP servers' secrets, which no command gets. */
  serverVariables: string[];
}

type ModelSettings = Pick<
  Settings,
  | "provider"
  | "providers"
  | "model"
  | "baseUrl"
  | "effort"
  | "contextWindowTokens"
  | "maxOutputTokens"
  | "backups"
  | "summarizer"
  | "delegate"
>;

const DEFAULT_HOOK_TIMEOUT_MS = 60_000;
const DEFAULT_DELEGATION = { wall_time_ms: 300_000, max_steps_percent: 50, context_tokens_percent: 50 };
const DEFAULT_UNDO_GB = DEFAULT_UNDO_BUDGET_BYTES / 1e9;

/** The defaults of the keys that a file can set, as `qi config` shows them. */
export function defaultLayer(): Layer {
  const values: LayerValues = {
    capabilities: Object.fromEntries(CAPABILITIES.map((name) => [name, false])),
    sandbox: { forward_ports: true, ...CONTAINER_DEFAULTS },
    delegate: DEFAULT_DELEGATION,
    verify: { test_files: [...TEST_FILES], config_files: [...CONFIG_FILES] },
    undo: { max_gb: DEFAULT_UNDO_GB },
  };
  for (const { key, inFiles, default: value } of SETTINGS) {
    if (key && inFiles && value !== undefined) setKey(values, key, value);
  }
  return { source: "default", values };
}

/** The first layer that sets a key decides it. */
export function resolveSettings(given: readonly Layer[], workspace: string, environment: Environment): Settings {
  const layers = withPlanner(given);
  const options = resolveTable(layers);
  const hooks = layers.toReversed().flatMap(({ values }) => values.hooks ?? []);
  const childLimit = (key: keyof typeof DEFAULT_DELEGATION): number =>
    firstValue(layers, ({ delegate }) => delegate?.[key]) ?? DEFAULT_DELEGATION[key];
  return {
    ...options,
    ...resolveModels(layers),
    allow: CAPABILITIES.filter((name) => firstValue(layers, (values) => findGrant(values, name, options.sandbox))),
    grants: collectTypedGrants(layers),
    policy: resolvePolicy(layers, workspace, environment),
    delegation: {
      wallTimeMs: childLimit("wall_time_ms"),
      maxStepsPercent: childLimit("max_steps_percent"),
      contextTokensPercent: childLimit("context_tokens_percent"),
      model: undefined,
    },
    extensions: Extensions.create({
      ...options.extensions,
      hooks: hooks.map(({ timeout_ms: timeoutMs = DEFAULT_HOOK_TIMEOUT_MS, ...hook }) => ({ ...hook, timeoutMs })),
    }),
    checkFiles: {
      tests: firstValue(layers, ({ verify }) => verify?.test_files) ?? [...TEST_FILES],
      config: firstValue(layers, ({ verify }) => verify?.config_files) ?? [...CONFIG_FILES],
      exempt: firstValue(layers, ({ verify }) => verify?.exempt_files) ?? [],
    },
    undoBudgetBytes: undoBudgetOf(layers),
    serverVariables: [],
  };
}

/** Fills in the field of each setting in the table. */
function resolveTable(layers: readonly Layer[]): RunOptions {
  const options = RunOptions.create();
  const typedLayers = layers.filter(({ isTyped }) => isTyped);
  for (const { key, field, addsUp, default: fallback } of SETTINGS) {
    if (!key || !field) continue;
    const value = addsUp
      ? [...new Set(typedLayers.flatMap(({ values }) => getKey(values, key) ?? []))]
      : (firstValue(layers, (values) => getKey(values, key)) ?? fallback);
    if (value !== undefined) setKey(options, field, value);
  }
  return options;
}

function resolveModels(layers: readonly Layer[]): ModelSettings {
  const provider = firstValue(layers, (values) => values.provider);
  // A model, an address or an effort that is set beside another provider is that provider's.
  const forProvider = layers.filter(({ values }) => (values.provider ?? provider) === provider);
  const model = firstValue(forProvider, (values) => values.model);
  const forModel = forProvider.filter(({ values }) => !values.model || values.model === model);
  const providers: Settings["providers"] = {};
  for (const [id, entry] of layers.flatMap(({ values }) => Object.entries(values.providers ?? {}))) {
    providers[id] = { ...entry, ...providers[id] };
  }
  const backups = firstValue(layers, ({ roles }) => roles?.backups) ?? [];
  const summarizer = firstValue(layers, ({ roles }) => roles?.summary);
  const delegate = firstValue(layers, ({ roles }) => roles?.delegate);
  return {
    provider,
    providers,
    model,
    baseUrl: firstValue(forProvider, (values) => values.base_url),
    effort: firstValue(forModel, (values) => values.effort) ?? "",
    contextWindowTokens: firstValue(forProvider, (values) => values.context_window_tokens),
    maxOutputTokens: firstValue(forProvider, (values) => values.max_output_tokens),
    backups: backups.map(parseModelName),
    summarizer: summarizer ? parseModelName(summarizer) : undefined,
    delegate: delegate ? parseModelName(delegate) : undefined,
  };
}

/** Returns the budget in bytes. */
export function undoBudgetOf(layers: readonly Layer[]): number {
  const gigabytes = firstValue(layers, ({ undo }) => undo?.max_gb) ?? DEFAULT_UNDO_GB;
  return Math.ceil(gigabytes * 1e9);
}

/**
 * Turns off port forwarding, for Runs whose servers nobody is there to open. They would take ports from attended Runs.
 */
export function withoutForwarding(settings: Settings): Settings {
  return { ...settings, policy: settings.policy && { ...settings.policy, forwardPorts: false } };
}

/** Returns undefined if the layer says nothing of the grant. Approving sandboxed commands approves none on the host. */
function findGrant(
  { capabilities, commands }: LayerValues,
  name: (typeof CAPABILITIES)[number],
  sandbox: string,
): boolean | undefined {
  const isImplied = commands?.sandboxed && sandbox !== "host" && (name === "execute" || name === "verify");
  return capabilities?.[name] ?? (isImplied || undefined);
}

/** Returns the grants that a flag or a person, and not a file, turned on or off. */
function collectTypedGrants(layers: readonly Layer[]): Settings["grants"] {
  const grants: Settings["grants"] = {};
  for (const { values } of layers.filter(({ isTyped }) => isTyped).reverse()) {
    if (values.commands?.sandboxed) {
      grants.sandboxed = true;
      // The approval overrides an older refusal of these two.
      for (const name of ["execute", "verify"]) if (!grants[name]) delete grants[name];
    }
    Object.assign(grants, values.capabilities);
  }
  return grants;
}

/** Reads "provider" or "provider/model". */
export function parseModelName(text: string): Pick<Config, "provider" | "model"> {
  const [provider = "", ...model] = text.split("/");
  return { provider: provider.toLowerCase(), model: model.join("/") || undefined };
}

/** In plan mode the planner comes before every file's model, and after one that was typed. */
function withPlanner(layers: readonly Layer[]): readonly Layer[] {
  const mode = firstValue(layers, (values) => values.mode);
  const planner = firstValue(layers, ({ roles }) => roles?.planner);
  const isModelTyped = layers.some(
    ({ isTyped, values }) => isTyped && (values.provider ?? values.model ?? values.base_url),
  );
  if (mode !== "plan" || !planner || isModelTyped) return layers;
  // What the files say of their own model is not true of the planner.
  const rest = layers.map((layer) => (layer.isTyped ? layer : replaceValues(layer, { provider: "" })));
  return [{ source: "roles.planner", values: parseModelName(planner) }, ...rest];
}
