// Resolves the layers (see layers.ts) into the settings of one Run. Independent settings are driven by table.ts, and
// this file handles those that depend on one another.

import { DEFAULT_UNDO_BUDGET_BYTES } from "../../proto/domain/undo-budget.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { NoticeTarget } from "../../proto/gen/qi/v1/notices.ts";
import { type ModelChoice, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import type { Environment } from "../supervisor/home.ts";
import { CONFIG_FILES, TEST_FILES } from "./check-files.ts";
import { CAPABILITIES, WEB_PORT } from "./choices.ts";
import { getKey, setKey } from "./dotted-keys.ts";
import { parseHours } from "./hours.ts";
import { firstValue, type Layer, type LayerValues, replaceValues } from "./layers.ts";
import { CONTAINER_DEFAULTS, resolvePolicy } from "./policy.ts";
import type { Config, ProviderEntry } from "./schema.ts";
import { SETTINGS } from "./table.ts";

export interface Settings
  extends Omit<RunOptions, Exclude<keyof ModelChoice, "effort"> | "baseUrl" | "backups" | "summarizer" | "cautions"> {
  provider?: string;
  model?: string;
  baseUrl?: string;
  providers: Record<string, ProviderEntry>;
  contextWindowTokens?: number;
  maxOutputTokens?: number;
  backups: Pick<Config, "provider" | "model">[];
  summarizer?: Pick<Config, "provider" | "model">;
  /** The model for child agents. */
  delegate?: Pick<Config, "provider" | "model">;
  /** The variables that hold MCP servers' secrets, which no command gets. */
  serverVariables: string[];
  /** What all of the home's Runs may use in 24 hours. 0 means no limit. */
  homeBudget: { dailyUsd: number; dailyTokens: number };
  /** Where the home's notices go, if anywhere. */
  notify: NoticeTarget | undefined;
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
const DEFAULT_MAX_NOTICES = 50;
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

/** The layers have the highest precedence first. */
export function resolveSettings(given: readonly Layer[], workspace: string, environment: Environment): Settings {
  const layers = withPlanner(given);
  const options = resolveTable(layers);
  const hooks = layers.toReversed().flatMap(({ values }) => values.hooks ?? []);
  const childLimit = (key: keyof typeof DEFAULT_DELEGATION): number =>
    firstValue(layers, ({ delegate }) => delegate?.[key]) ?? DEFAULT_DELEGATION[key];
  return {
    ...options,
    ...resolveModels(layers),
    allow: CAPABILITIES.filter((name) => firstValue(layers, (values) => findCapability(values, name, options.sandbox))),
    grants: collectExplicitCapabilities(layers),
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
      reports: firstValue(layers, ({ verify }) => verify?.junit_files) ?? [],
    },
    undoBudgetBytes: undoBudgetOf(layers),
    serverVariables: [],
    notify: resolveNoticeTarget(layers),
    homeBudget: {
      dailyUsd: firstValue(layers, ({ budget }) => budget?.daily_usd) ?? 0,
      dailyTokens: firstValue(layers, ({ budget }) => budget?.daily_tokens) ?? 0,
    },
  };
}

/** Fills in the field of each setting in the table. */
function resolveTable(layers: readonly Layer[]): RunOptions {
  const options = RunOptions.create();
  const explicitLayers = layers.filter(({ isExplicit }) => isExplicit);
  for (const { key, field, isMerged, default: fallback } of SETTINGS) {
    if (!key || !field) continue;
    const value = isMerged
      ? [...new Set(explicitLayers.flatMap(({ values }) => getKey(values, key) ?? []))]
      : (firstValue(layers, (values) => getKey(values, key)) ?? fallback);
    if (value !== undefined) setKey(options, field, value);
  }
  return options;
}

function resolveModels(layers: readonly Layer[]): ModelSettings {
  const provider = firstValue(layers, (values) => values.provider);
  // A layer that names another provider is skipped, because its model, URL and effort are meant for that provider.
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

function resolveNoticeTarget(layers: readonly Layer[]): NoticeTarget | undefined {
  const notify = firstValue(layers, (values) => values.notify);
  if (!notify?.command && !notify?.webhook) return undefined;
  return {
    command: notify.command ?? "",
    webhook: notify.webhook ?? "",
    workbench: notify.workbench ?? `http://127.0.0.1:${WEB_PORT}`,
    quiet: parseHours(notify.quiet_hours ?? ""),
    timezone: Intl.DateTimeFormat().resolvedOptions().timeZone,
    maxInterruptions: notify.max_interruptions ?? DEFAULT_MAX_NOTICES,
  };
}

/** Returns the budget in bytes. */
export function undoBudgetOf(layers: readonly Layer[]): number {
  const gigabytes = firstValue(layers, ({ undo }) => undo?.max_gb) ?? DEFAULT_UNDO_GB;
  return Math.ceil(gigabytes * 1e9);
}

/**
 * Turns off port forwarding for unattended Runs. Nobody would open their servers, and they would take ports from
 * attended Runs.
 */
export function withoutPortForwarding(settings: Settings): Settings {
  return { ...settings, policy: settings.policy && { ...settings.policy, forwardPorts: false } };
}

/**
 * Returns whether the layer allows the capability, or undefined if it does not say. `commands.sandboxed` implies
 * `execute` and `verify`, except with `--sandbox host`.
 */
function findCapability(
  { capabilities, commands }: LayerValues,
  name: (typeof CAPABILITIES)[number],
  sandbox: string,
): boolean | undefined {
  const isImplied = commands?.sandboxed && sandbox !== "host" && (name === "execute" || name === "verify");
  return capabilities?.[name] ?? (isImplied || undefined);
}

/** Returns the capabilities that flags or the user's choices turned on or off. Config files are not included. */
function collectExplicitCapabilities(layers: readonly Layer[]): Settings["grants"] {
  const grants: Settings["grants"] = {};
  for (const { values } of layers.filter(({ isExplicit }) => isExplicit).reverse()) {
    if (values.commands?.sandboxed) {
      grants.sandboxed = true;
      // This approval overrides an earlier `false` for these two capabilities.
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

/** In plan mode, `roles.planner` overrides the config files' model, but not a model that the user chose explicitly. */
function withPlanner(layers: readonly Layer[]): readonly Layer[] {
  const mode = firstValue(layers, (values) => values.mode);
  const planner = firstValue(layers, ({ roles }) => roles?.planner);
  const isModelExplicit = layers.some(
    ({ isExplicit, values }) => isExplicit && (values.provider ?? values.model ?? values.base_url),
  );
  if (mode !== "plan" || !planner || isModelExplicit) return layers;
  // The files' model settings must not apply to the planner. An empty provider makes `resolveModels` skip them.
  const rest = layers.map((layer) => (layer.isExplicit ? layer : replaceValues(layer, { provider: "" })));
  return [{ source: "roles.planner", values: parseModelName(planner) }, ...rest];
}
