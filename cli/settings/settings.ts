// Precedence: flags, then the project's policy.toml, then the repository's own, then config.toml, then the defaults.

import { existsSync, realpathSync } from "node:fs";
import { join, resolve } from "node:path";
import { literal } from "../../proto/domain/path-patterns.ts";
import { DEFAULT_UNDO_BUDGET_BYTES } from "../../proto/domain/undo-budget.ts";
import { Extensions } from "../../proto/gen/qi/v1/extensions.ts";
import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { isWithin, projectDirectory, projectName } from "../../proto/sys/paths.ts";
import type { Environment } from "../supervisor/home.ts";
import { oneLine } from "../view/text.ts";
import { CONFIG_FILES, TEST_FILES } from "./check-files.ts";
import { CAPABILITIES } from "./choices.ts";
import { CONTAINER_DEFAULTS, resolvePolicy } from "./policy.ts";
import type { Config, ProviderEntry } from "./schema.ts";

/** One source of settings. Some can come only from flags. */
export interface Layer {
  source: string;
  values: Config & {
    base_url?: string;
    safe?: boolean;
    checks?: string[];
    detach?: boolean;
    worktree?: boolean;
    max_cost?: number;
    max_time_ms?: number;
    max_tokens?: number;
    max_runs?: number;
    drafts?: boolean;
  };
  /** It was typed for this Run, so a resumed Run inherits its rules. */
  typed?: boolean;
  /** The keys that were left out of a repository's file for want of trust. */
  untrusted?: string[];
  /** The keys that were left out of a repository's file because they apply to the whole home. */
  homeOnly?: string[];
  /** Its allow-list, which applies if no other layer has one. */
  untrustedHosts?: string[];
}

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

const DEFAULTS = {
  mode: "agent",
  max_steps: 200,
  max_actions_per_step: 16,
  capabilities: Object.fromEntries(CAPABILITIES.map((name) => [name, false])),
  sandbox: { kind: "local", forward_ports: true, ...CONTAINER_DEFAULTS },
  delegate: { wall_time_ms: 300_000, max_steps_percent: 50, context_tokens_percent: 50 },
  memory: { enabled: true, auto_accept_project: true },
  verify: { test_files: [...TEST_FILES], config_files: [...CONFIG_FILES] },
  undo: { max_gb: DEFAULT_UNDO_BUDGET_BYTES / 1e9 },
} satisfies Config;
export const DEFAULT_LAYER: Layer = { source: "default", values: DEFAULTS };

const GOAL_RUNS = 20;
const HOOK_MS = 60_000;

export const DECLARATION = ".qi/policy.toml";

export const NO_MODEL: Layer["values"] = {
  provider: undefined,
  model: undefined,
  base_url: undefined,
  effort: undefined,
};

export interface ConfigPaths {
  home: string;
  workspace: string;
  policy: string;
  repository: string;
  trust: string;
  config: string;
  /** A file that the user named has to exist. */
  named: boolean;
}

export function configPaths(home: string, workspace: string, named: string | undefined): ConfigPaths {
  const project = projectDirectory(home, projectName(workspace));
  return {
    home,
    workspace,
    policy: join(project, "policy.toml"),
    repository: join(workspace, DECLARATION),
    trust: join(project, "trust.json"),
    config: named ? resolve(named) : join(home, "config.toml"),
    named: Boolean(named),
  };
}

export async function fileLayers(paths: ConfigPaths): Promise<Layer[]> {
  const { policy, repository, config, named } = paths;
  const sources = [policy, repository, config].filter((path) => existsSync(path) || (named && path === config));
  if (sources.length === 0) return [];
  const [{ parseConfig, readText }, { repositoryLayer }] = await Promise.all([
    import("./file.ts"),
    import("./trust.ts"),
  ]);
  return sources.map((source, index) =>
    // Naming the repository's file with --config is the user's own choice.
    source === repository && sources.indexOf(source) === index
      ? repositoryLayer(paths)
      : { source, values: guarded(parseConfig(readText(source), source), source, paths.workspace) },
  );
}

/** A Run that could change a file of settings in its workspace could widen the next one. */
function guarded(values: Config, path: string, workspace: string): Config {
  if (![path, realpathSync.native(path)].some((each) => isWithin(workspace, each))) return values;
  return { ...values, paths: { ...values.paths, deny_write: [...(values.paths?.deny_write ?? []), literal(path)] } };
}

/** Each setting that is set, by its dotted name. */
export function leaves(values: object, prefix = ""): [string, unknown][] {
  return Object.entries(values).flatMap(([key, value]): [string, unknown][] => {
    if (value === undefined) return [];
    return typeof value === "object" && !Array.isArray(value)
      ? leaves(value, `${prefix}${key}.`)
      : [[prefix + key, value]];
  });
}

/** The first layer that sets a key decides it. */
export function resolveSettings(given: readonly Layer[], workspace: string, environment: Environment): Settings {
  const layers = withPlanner(given);
  const typed = (pick: (values: Layer["values"]) => string[] | undefined): string[] => [
    ...new Set(layers.flatMap((layer) => (layer.typed && pick(layer.values)) || [])),
  ];
  const first = <T>(pick: (values: Layer["values"]) => T | undefined, among = layers): T | undefined =>
    among.map(({ values }) => pick(values)).find((value) => value !== undefined);
  const limit = (key: keyof typeof DEFAULTS.delegate): number =>
    first((values) => values.delegate?.[key]) ?? DEFAULTS.delegate[key];
  const provider = first((values) => values.provider);
  // A model, an address or an effort set beside another provider is that provider's.
  const fitting = layers.filter(({ values }) => (values.provider ?? provider) === provider);
  const model = first((values) => values.model, fitting);
  const sandbox = first((values) => values.sandbox?.kind) ?? DEFAULTS.sandbox.kind;
  const providers: Settings["providers"] = {};
  for (const [id, entry] of layers.flatMap(({ values }) => Object.entries(values.providers ?? {}))) {
    providers[id] = { ...entry, ...providers[id] };
  }
  return {
    provider,
    providers,
    model,
    baseUrl: first((values) => values.base_url, fitting),
    effort: first((values) => (values.model && values.model !== model ? undefined : values.effort), fitting) ?? "",
    contextWindowTokens: first((values) => values.context_window_tokens, fitting),
    maxOutputTokens: first((values) => values.max_output_tokens, fitting),
    backups: (first((values) => values.roles?.backups) ?? []).map(named),
    summarizer: first(({ roles }) => (roles?.summary ? named(roles.summary) : undefined)),
    delegate: first(({ roles }) => (roles?.delegate ? named(roles.delegate) : undefined)),
    delegation: {
      wallTimeMs: limit("wall_time_ms"),
      maxStepsPercent: limit("max_steps_percent"),
      contextTokensPercent: limit("context_tokens_percent"),
      model: undefined,
    },
    memory: first((values) => values.memory?.enabled) ?? DEFAULTS.memory.enabled,
    acceptsMemory: first((values) => values.memory?.auto_accept_project) ?? DEFAULTS.memory.auto_accept_project,
    maxCostUsd: first((values) => values.max_cost) ?? 0,
    maxTimeMs: first((values) => values.max_time_ms) ?? 0,
    maxTokens: first((values) => values.max_tokens) ?? 0,
    maxRuns: first((values) => values.max_runs) ?? GOAL_RUNS,
    mode: first((values) => values.mode) ?? DEFAULTS.mode,
    allow: CAPABILITIES.filter((name) => first((values) => grantOf(values, name, sandbox))),
    grants: ownGrants(layers),
    safe: first((values) => values.safe) ?? false,
    sandbox,
    verify: first((values) => values.checks) ?? [],
    detach: first((values) => values.detach) ?? false,
    worktree: first((values) => values.worktree) ?? false,
    policy: resolvePolicy(layers, workspace, environment),
    addDirs: typed(({ paths }) => paths?.mounts),
    reveal: typed(({ paths }) => paths?.reveal),
    domains: typed(({ network }) => network?.allow),
    commands: typed(({ commands }) => commands?.allow),
    sockets: typed(({ paths }) => paths?.sockets),
    writable: typed(({ paths }) => paths?.writable),
    passedVariables: typed(({ environment }) => environment?.pass),
    extensions: Extensions.create({
      systemPrompt: first((values) => values.system_prompt),
      appendedPrompt: first((values) => values.append_system_prompt),
      codeact: first((values) => values.codeact),
      drafts: first((values) => values.drafts),
      hooks: layers
        .toReversed()
        .flatMap(({ values }) => values.hooks ?? [])
        .map(({ timeout_ms: timeoutMs = HOOK_MS, ...hook }) => ({ ...hook, timeoutMs })),
    }),
    tools: [],
    serverVariables: [],
    attended: false,
    asks: undefined,
    child: false,
    keySlot: "",
    checkFiles: {
      tests: first((values) => values.verify?.test_files) ?? DEFAULTS.verify.test_files,
      config: first((values) => values.verify?.config_files) ?? DEFAULTS.verify.config_files,
      exempt: first((values) => values.verify?.exempt_files) ?? [],
    },
    undoBudgetBytes: undoBudgetOf(layers),
    otlpEndpoint: first((values) => values.telemetry?.otlp_endpoint) ?? "",
    maxSteps: first((values) => values.max_steps) ?? DEFAULTS.max_steps,
    maxActionsPerStep: first((values) => values.max_actions_per_step) ?? DEFAULTS.max_actions_per_step,
  };
}

/** In bytes. */
export function undoBudgetOf(layers: readonly Layer[]): number {
  const gigabytes = layers.find(({ values }) => values.undo?.max_gb)?.values.undo?.max_gb ?? DEFAULTS.undo.max_gb;
  return Math.ceil(gigabytes * 1e9);
}

/** For Runs whose servers nobody is there to open, and which would take ports from those who are. */
export function withoutForwarding(settings: Settings): Settings {
  return { ...settings, policy: settings.policy && { ...settings.policy, forwardPorts: false } };
}

/** An approval of sandboxed commands is none of commands on the host. */
function grantOf(
  { capabilities, commands }: Layer["values"],
  name: (typeof CAPABILITIES)[number],
  sandbox: string,
): boolean | undefined {
  const implied = commands?.sandboxed && sandbox !== "host" && (name === "execute" || name === "verify");
  return capabilities?.[name] ?? (implied || undefined);
}

function ownGrants(layers: readonly Layer[]): Settings["grants"] {
  const grants: Settings["grants"] = {};
  for (const { values } of layers.filter(({ typed }) => typed).reverse()) {
    if (values.commands?.sandboxed) {
      grants.sandboxed = true;
      // It overrides an older no.
      for (const name of ["execute", "verify"]) if (!grants[name]) delete grants[name];
    }
    Object.assign(grants, values.capabilities);
  }
  return grants;
}

function named(text: string): Pick<Config, "provider" | "model"> {
  const [provider = "", ...model] = text.split("/");
  return { provider: provider.toLowerCase(), model: model.join("/") || undefined };
}

/** In plan mode the planner comes before every file's model, and after one that was typed. */
function withPlanner(layers: readonly Layer[]): readonly Layer[] {
  const mode = layers.find(({ values }) => values.mode)?.values.mode;
  const planner = layers.find(({ values }) => values.roles?.planner)?.values.roles?.planner;
  const chosen = layers.some(({ typed, values }) => typed && (values.provider ?? values.model ?? values.base_url));
  if (mode !== "plan" || !planner || chosen) return layers;
  const values = named(planner);
  // What the files say of their own model is not true of the planner.
  const rest = layers.map((layer) => (layer.typed ? layer : { ...layer, values: { ...layer.values, provider: "" } }));
  return [{ source: "roles.planner", values }, ...rest];
}

/** An earlier Run's model, as a layer. */
export function modelLayer({ provider, model, baseUrl, effort }: RunOptions): Layer {
  const values = { provider, model, base_url: baseUrl || undefined, effort: (effort || undefined) as Config["effort"] };
  return { source: "the last Run", values };
}

/** All that flags and people gave an earlier Run, as a layer. */
export function runLayer(options: RunOptions): Layer {
  const { mode, grants, safe, sandbox, addDirs, reveal, domains, commands, policy, extensions } = options;
  const { source, values } = modelLayer(options);
  const { sandboxed, ...capabilities } = grants;
  const kind = sandbox === "no_kind" ? undefined : sandbox;
  return {
    source,
    typed: true,
    values: {
      ...values,
      mode: mode === "no_mode" ? undefined : mode,
      capabilities,
      safe,
      sandbox: { kind, image: kind === "docker" ? policy?.container?.image : undefined },
      paths: { mounts: addDirs, reveal, sockets: options.sockets, writable: options.writable },
      environment: { pass: options.passedVariables },
      network: { allow: domains.length > 0 ? domains : undefined },
      commands: { allow: commands, sandboxed },
      system_prompt: extensions?.systemPrompt || undefined,
      append_system_prompt: extensions?.appendedPrompt || undefined,
      codeact: extensions?.codeact || undefined,
      ...termsOf(options),
    },
  };
}

/** An earlier Run's checks and budgets. */
export function termsOf({ verify, maxSteps, maxCostUsd, maxTimeMs, maxTokens, maxRuns }: RunOptions): Layer["values"] {
  const budgets = {
    max_cost: maxCostUsd,
    max_time_ms: maxTimeMs,
    max_tokens: maxTokens,
    max_runs: maxRuns || undefined,
  };
  return { checks: verify, max_steps: maxSteps, ...budgets };
}

/** The layer for what follows a Run in another mode. A model that was only the planner does not come along. */
export function sequelLayer(options: RunOptions, files: readonly Layer[]): Layer {
  const layer = runLayer(options);
  const role = files.find(({ values }) => values.roles?.planner)?.values.roles?.planner;
  const { provider, model = options.model } = named(role ?? "");
  const planned = options.mode === "plan" && provider === options.provider && model === options.model;
  return planned ? { ...layer, values: { ...layer.values, ...NO_MODEL } } : layer;
}

export function untrustedWarnings(layers: readonly Layer[]): string[] {
  return layers.flatMap(({ source, untrusted = [], homeOnly = [] }) => [
    ...(untrusted.length > 0
      ? [
          `${source} is not trusted, so only its bans apply, and not ${oneLine(untrusted.join(", "))}. To review it: qi trust`,
        ]
      : []),
    ...homeOnly.map((key) => `${source} cannot set ${key}, which applies to all projects. Set it in config.toml.`),
  ]);
}
