// The table of a Run's settings. An entry gives a setting its flag, its SDK option, its configuration key, its
// validation, its field in the kernel's RunOptions, and the later work that inherits it. setting.ts explains each part.
// `--help` lists the flags in the order of this table.
import { CAPABILITIES, EFFORTS, MAX_RUNS, MAX_STEPS, MAX_TOKENS, MODES, SANDBOXES } from "./choices.ts";
import type { Inheritor, Setting, ValueOf } from "./setting.ts";

const DEFAULT_STEPS = 200;
const DEFAULT_GOAL_RUNS = 20;

const BATCH_INHERITORS = ["fleetTask", "evalTrial"] as const;
const ACCESS_INHERITORS = ["resumedRun", "watcher"] as const;
const MODEL_INHERITORS = ["resumedRun", "continuedRun", "watcher", ...BATCH_INHERITORS] as const;
const BUDGET_INHERITORS = ["resumedRun", "resumedGoal", "watcher", ...BATCH_INHERITORS] as const;
const PROMPT_INHERITORS = ["resumedRun", "watcher", ...BATCH_INHERITORS] as const;
const DELIVERY_INHERITORS = ["resumedRun", "watcher"] as const;
const PUSHES = { "delivery.commit": true, "delivery.push": true };

const TABLE = {
  // What a Run may do.
  allow: {
    type: { kind: "grants" },
    flag: {
      usage: "--allow <list>",
      help: `give these grants, separated by commas: ${CAPABILITIES.join(", ")}`,
      group: "access",
    },
    sdkOption: "allow",
    key: "capabilities",
    inFiles: true,
    inheritedBy: [...ACCESS_INHERITORS, ...BATCH_INHERITORS],
    // `grants.sandboxed` is not a capability. `approvesSandboxedCommands` below inherits it.
    inherit: ({ grants: { sandboxed: _, ...capabilities } }): unknown => capabilities,
  },
  verify: {
    type: { kind: "checks" },
    flag: {
      usage: "--verify <command>",
      help: "a command that must pass on the final files; may repeat",
      group: "access",
    },
    sdkOption: "verify",
    key: "checks",
    field: "verify",
    inheritedBy: [...ACCESS_INHERITORS, "resumedGoal"],
  },
  noVerify: {
    type: { kind: "switch" },
    flag: {
      usage: "--no-verify",
      help: "do not look for the project's own check; run only those of --verify",
      group: "access",
    },
    sdkOption: "noVerify",
    key: "verify.no_verify",
    inFiles: true,
    field: "noVerify",
    inheritedBy: ACCESS_INHERITORS,
    inherit: ({ noVerify }): unknown => noVerify || undefined,
  },
  noBaseline: {
    type: { kind: "switch" },
    flag: {
      usage: "--no-baseline",
      help: "do not run the check on your earlier files to learn how it stood",
      group: "access",
    },
    sdkOption: "noBaseline",
    key: "verify.no_baseline",
    inFiles: true,
    field: "noBaseline",
    inheritedBy: [...ACCESS_INHERITORS, ...BATCH_INHERITORS],
    inherit: ({ noBaseline }): unknown => noBaseline || undefined,
  },
  noNewFailures: {
    type: { kind: "switch" },
    flag: {
      usage: "--no-new-failures",
      help: "accept tests that still fail, if they failed before the Run",
      group: "access",
    },
    sdkOption: "noNewFailures",
    key: "verify.no_new_failures",
    inFiles: true,
    field: "noNewFailures",
    inheritedBy: [...ACCESS_INHERITORS, ...BATCH_INHERITORS],
    inherit: ({ noNewFailures }): unknown => noNewFailures || undefined,
  },
  mayChange: {
    type: { kind: "paths" },
    flag: {
      usage: "--may-change <glob>",
      help: "let the model change these tests or test settings with no review; may repeat",
      group: "access",
    },
    sdkOption: "mayChange",
    key: "verify.may_change",
    inFiles: true,
    field: "mayChange",
    inheritedBy: ACCESS_INHERITORS,
    inherit: ({ mayChange }): unknown => (mayChange.length > 0 ? mayChange : undefined),
  },
  allowDomain: {
    type: { kind: "hosts" },
    flag: {
      usage: "--allow-domain <host>",
      help: "grant the network, but only to the hosts that you name; may repeat",
      group: "access",
      implies: { "capabilities.network": true },
    },
    sdkOption: "allowDomain",
    key: "network.allow",
    inFiles: true,
    field: "domains",
    isMerged: true,
    inheritedBy: [...ACCESS_INHERITORS, "fleetTask"],
    // An empty allow-list would mean no host, whereas an absent one means any.
    inherit: ({ domains }): unknown => (domains.length > 0 ? domains : undefined),
  },
  addDir: {
    type: { kind: "paths" },
    flag: {
      usage: "--add-dir <dir>",
      help: "let the model read this directory or file too; may repeat",
      group: "access",
      isRelativeToCwd: true,
    },
    sdkOption: "addDir",
    key: "paths.mounts",
    inFiles: true,
    field: "addDirs",
    isMerged: true,
    inheritedBy: ACCESS_INHERITORS,
  },
  writableDir: {
    type: { kind: "paths" },
    flag: {
      usage: "--writable-dir <dir>",
      help: "let commands write in this directory too, if write is granted; may repeat",
      group: "access",
      isRelativeToCwd: true,
    },
    sdkOption: "writableDir",
    key: "paths.writable",
    inFiles: true,
    field: "writable",
    isMerged: true,
    inheritedBy: ACCESS_INHERITORS,
  },
  allowSocket: {
    type: { kind: "paths" },
    flag: {
      usage: "--allow-socket <path>",
      help: "let commands connect to this Unix socket; may repeat",
      group: "access",
      isRelativeToCwd: true,
    },
    sdkOption: "allowSocket",
    key: "paths.sockets",
    inFiles: true,
    field: "sockets",
    isMerged: true,
    inheritedBy: ACCESS_INHERITORS,
  },
  passEnv: {
    type: { kind: "variables" },
    flag: {
      usage: "--pass-env <name>",
      help: "give commands a variable that Qi would withhold as a secret; may repeat",
      group: "access",
      findProblem({ passEnv }, environment): string | undefined {
        const unset = (passEnv as string[]).find((name) => environment[name] === undefined);
        return unset && `--pass-env ${unset}: there is no such variable here. Export it first.`;
      },
    },
    sdkOption: "passEnv",
    key: "environment.pass",
    inFiles: true,
    field: "passedVariables",
    isMerged: true,
    inheritedBy: ACCESS_INHERITORS,
  },
  reveal: {
    type: { kind: "paths" },
    flag: {
      usage: "--reveal <path>",
      help: "let the model read a sensitive file, such as .env; may repeat",
      group: "access",
    },
    sdkOption: "reveal",
    key: "paths.reveal",
    inFiles: true,
    field: "reveal",
    isMerged: true,
    inheritedBy: ACCESS_INHERITORS,
  },
  approvedCommands: {
    type: { kind: "commandRules" },
    key: "commands.allow",
    inFiles: true,
    field: "commands",
    isMerged: true,
    inheritedBy: ACCESS_INHERITORS,
  },
  // This grants `execute` and `verify`, unless the sandbox is `host`.
  approvesSandboxedCommands: {
    type: { kind: "switch" },
    key: "commands.sandboxed",
    inFiles: true,
    inheritedBy: ACCESS_INHERITORS,
    inherit: ({ grants }): unknown => grants.sandboxed,
  },
  safe: {
    type: { kind: "switch" },
    flag: { usage: "--safe", help: "let the model only read, whatever the configuration grants", group: "access" },
    sdkOption: "safe",
    key: "safe",
    field: "safe",
    inheritedBy: ACCESS_INHERITORS,
  },
  mode: {
    type: { kind: "choice", choices: MODES },
    flag: {
      usage: "--mode <mode>",
      help: "agent does the work, while ask answers and plan writes a plan, without changing anything",
      group: "access",
    },
    sdkOption: "mode",
    key: "mode",
    inFiles: true,
    field: "mode",
    default: "agent",
    inheritedBy: ACCESS_INHERITORS,
  },
  sandbox: {
    type: { kind: "choice", choices: SANDBOXES },
    flag: {
      usage: "--sandbox <kind>",
      help: "where commands run; landlock is weaker than local, and host is no sandbox",
      group: "access",
    },
    sdkOption: "sandbox",
    key: "sandbox.kind",
    inFiles: true,
    field: "sandbox",
    default: "local",
    inheritedBy: [...ACCESS_INHERITORS, ...BATCH_INHERITORS],
  },
  image: {
    type: { kind: "text" },
    flag: {
      usage: "--image <name>",
      help: "run commands in a container of this Docker image",
      group: "access",
      implies: { "sandbox.kind": "docker" },
      findProblem: ({ sandbox = "docker" }): string | undefined =>
        sandbox === "docker" ? undefined : "--image is for --sandbox docker. Leave one of them out.",
    },
    sdkOption: "image",
    key: "sandbox.image",
    inFiles: true,
    inheritedBy: [...ACCESS_INHERITORS, ...BATCH_INHERITORS],
    inherit: ({ sandbox, policy }): unknown => (sandbox === "docker" ? policy?.container?.image : undefined),
  },
  // This setting has no config key, because it selects the config file.
  config: {
    type: { kind: "text" },
    flag: { usage: "--config <file>", help: "read this file in place of $QI_HOME/config.toml", group: "access" },
    sdkOption: "config",
    inheritedBy: ["watcher", ...BATCH_INHERITORS],
  },

  // The model. settings.ts resolves these four together, because each applies only to the provider that it was set
  // with.
  provider: {
    type: { kind: "name" },
    flag: { usage: "--provider <name>", help: "who serves the model, such as anthropic or ollama", group: "model" },
    sdkOption: "provider",
    key: "provider",
    inFiles: true,
    field: "provider",
    inheritedBy: MODEL_INHERITORS,
  },
  model: {
    type: { kind: "text" },
    flag: { usage: "--model <name>", help: "the provider's name for the model", group: "model" },
    sdkOption: "model",
    key: "model",
    inFiles: true,
    field: "model",
    inheritedBy: MODEL_INHERITORS,
  },
  baseUrl: {
    type: { kind: "address" },
    flag: {
      usage: "--base-url <url>",
      help: "the address of the provider's API, or of a compatible server",
      group: "model",
    },
    sdkOption: "baseUrl",
    key: "base_url",
    field: "baseUrl",
    inheritedBy: MODEL_INHERITORS,
  },
  effort: {
    type: { kind: "choice", choices: EFFORTS },
    flag: { usage: "--effort <level>", help: "how hard the model thinks", group: "model" },
    sdkOption: "effort",
    key: "effort",
    inFiles: true,
    field: "effort",
    inheritedBy: MODEL_INHERITORS,
  },

  // Budgets.
  maxSteps: {
    type: { kind: "count", max: MAX_STEPS },
    flag: {
      usage: "--max-steps <n>",
      help: `stop after this many model calls, of which the last is a summary (default ${DEFAULT_STEPS}, at most ${MAX_STEPS})`,
      group: "model",
    },
    sdkOption: "maxSteps",
    key: "max_steps",
    inFiles: true,
    field: "maxSteps",
    default: DEFAULT_STEPS,
    inheritedBy: BUDGET_INHERITORS,
    fleetBudgetOrder: 1,
  },
  maxCost: {
    type: { kind: "dollars" },
    flag: { usage: "--max-cost <usd>", help: "stop once the Run has cost this many US dollars", group: "model" },
    sdkOption: "maxCost",
    key: "max_cost",
    field: "maxCostUsd",
    inheritedBy: BUDGET_INHERITORS,
    fleetBudgetOrder: 2,
  },
  maxTime: {
    type: { kind: "duration" },
    flag: { usage: "--max-time <duration>", help: "stop after this long, such as 90s, 20m or 1h30m", group: "model" },
    sdkOption: "maxTimeMs",
    key: "max_time_ms",
    field: "maxTimeMs",
    inheritedBy: BUDGET_INHERITORS,
    fleetBudgetOrder: 4,
  },
  maxWait: {
    type: { kind: "duration" },
    flag: {
      usage: "--max-wait <duration>",
      help: "fail after waiting this long for a provider (default 15m; 12h if detached or a goal)",
      group: "model",
    },
    sdkOption: "maxWaitMs",
    key: "max_wait_ms",
    inFiles: true,
    field: "maxWaitMs",
    inheritedBy: BUDGET_INHERITORS,
    inherit: ({ maxWaitMs }): unknown => maxWaitMs || undefined,
  },
  maxTokens: {
    type: { kind: "count", max: MAX_TOKENS },
    flag: { usage: "--max-tokens <n>", help: "stop once the Run has used this many tokens", group: "model" },
    sdkOption: "maxTokens",
    key: "max_tokens",
    field: "maxTokens",
    inheritedBy: BUDGET_INHERITORS,
    fleetBudgetOrder: 3,
  },
  maxRuns: {
    type: { kind: "count", max: MAX_RUNS },
    flag: { usage: "--max-runs <n>", help: `pause after this many Runs (default ${DEFAULT_GOAL_RUNS})` },
    key: "max_runs",
    field: "maxRuns",
    default: DEFAULT_GOAL_RUNS,
    inheritedBy: ["resumedRun", "resumedGoal"],
    // A Run that was stored before this setting existed has 0 here, which means "not set".
    inherit: ({ maxRuns }): unknown => maxRuns || undefined,
  },
  maxActionsPerStep: {
    type: { kind: "count", max: 64 },
    key: "max_actions_per_step",
    inFiles: true,
    field: "maxActionsPerStep",
    default: 16,
    inheritedBy: [],
  },
  compactAtTokens: {
    type: { kind: "count", max: 2 ** 31 },
    key: "compact_at_tokens",
    inFiles: true,
    field: "compactAtTokens",
    inheritedBy: [],
  },

  // What the model is told.
  systemPrompt: {
    type: { kind: "systemPrompt" },
    flag: {
      usage: "--system-prompt <text>",
      help: "replace what Qi tells the model about its role and conduct",
      group: "model",
    },
    sdkOption: "systemPrompt",
    key: "system_prompt",
    inFiles: true,
    field: "extensions.systemPrompt",
    inheritedBy: PROMPT_INHERITORS,
  },
  appendSystemPrompt: {
    type: { kind: "systemPrompt" },
    flag: { usage: "--append-system-prompt <text>", help: "add this text to what Qi tells the model", group: "model" },
    sdkOption: "appendSystemPrompt",
    key: "append_system_prompt",
    inFiles: true,
    field: "extensions.appendedPrompt",
    inheritedBy: PROMPT_INHERITORS,
  },
  codeact: {
    type: { kind: "switch" },
    flag: {
      usage: "--codeact",
      help: "let the model call tools from a JavaScript program; needs the execute grant",
      group: "model",
    },
    sdkOption: "codeact",
    key: "codeact",
    inFiles: true,
    field: "extensions.codeact",
    inheritedBy: PROMPT_INHERITORS,
    // False is not inherited, so that a config file can still turn it on for the resumed Run.
    inherit: ({ extensions }): unknown => extensions?.codeact || undefined,
  },
  // This is set by the commands that ask the model to draft a skill.
  draftsSkill: { type: { kind: "switch" }, key: "drafts", field: "extensions.drafts", inheritedBy: [] },
  memory: {
    type: { kind: "switch" },
    key: "memory.enabled",
    inFiles: true,
    field: "memory",
    default: true,
    inheritedBy: [],
  },
  // A memory that the model proposes for the project is accepted without asking the user.
  acceptsMemory: {
    type: { kind: "switch" },
    key: "memory.auto_accept_project",
    inFiles: true,
    field: "acceptsMemory",
    default: true,
    inheritedBy: [],
  },

  // Where and how it runs.
  worktree: {
    type: { kind: "switch" },
    flag: { usage: "--worktree", help: "work in a copy of the workspace, which you apply or drop afterwards" },
    sdkOption: "worktree",
    key: "worktree",
    field: "worktree",
    inheritedBy: ["watcher"],
  },

  // Where a Run's changes go once it has completed.
  branch: {
    type: { kind: "text" },
    flag: {
      usage: "--branch <name>",
      help: "when the Run completes, commit its changes to this branch",
      implies: { "delivery.commit": true },
    },
    sdkOption: "branch",
    key: "delivery.branch",
    field: "branch",
    inheritedBy: DELIVERY_INHERITORS,
  },
  commit: {
    type: { kind: "switch" },
    key: "delivery.commit",
    field: "commit",
    inheritedBy: DELIVERY_INHERITORS,
  },
  push: {
    type: { kind: "switch" },
    flag: {
      usage: "--push",
      help: "when the Run completes, commit to a branch and push it",
      implies: { "delivery.commit": true },
    },
    sdkOption: "push",
    key: "delivery.push",
    field: "push",
    inheritedBy: DELIVERY_INHERITORS,
  },
  remote: {
    type: { kind: "text" },
    flag: { usage: "--remote <name>", help: "push to this remote (default: origin)", implies: PUSHES },
    sdkOption: "remote",
    key: "delivery.remote",
    field: "remote",
    inheritedBy: DELIVERY_INHERITORS,
  },
  pr: {
    type: { kind: "switch" },
    flag: { usage: "--pr", help: "when the Run completes, commit, push, and open a pull request", implies: PUSHES },
    sdkOption: "pr",
    key: "delivery.pull_request",
    field: "pullRequest",
    inheritedBy: DELIVERY_INHERITORS,
  },

  detach: {
    type: { kind: "switch" },
    flag: { usage: "--detach", help: "print the Session's id, and leave the Run going in the background" },
    key: "detach",
    field: "detach",
    inheritedBy: [],
  },
  otlpEndpoint: {
    type: { kind: "address" },
    key: "telemetry.otlp_endpoint",
    inFiles: true,
    field: "otlpEndpoint",
    inheritedBy: [],
  },
} as const satisfies Record<string, Setting>;

export type Table = typeof TABLE;
export type SettingName = keyof Table;

/** The names of the settings whose entries have this property. */
export type NameWith<Property extends keyof Setting> = {
  [Name in SettingName]: Property extends keyof Table[Name] ? Name : never;
}[SettingName];

export type SettingValue<Name extends SettingName> = ValueOf<Table[Name]["type"]>;

/** The SDK's options that are settings. Their values are checked when a script passes them. */
export type TableOptions = { [Name in NameWith<"sdkOption"> as Table[Name]["sdkOption"]]?: unknown };

export type NamedSetting = Setting & { name: SettingName };

export const SETTINGS: readonly NamedSetting[] = Object.entries<Setting>(TABLE).map(([name, setting]) => ({
  ...setting,
  name: name as SettingName,
}));

export function listInherited(inheritor: Inheritor): NamedSetting[] {
  return SETTINGS.filter(({ inheritedBy }) => inheritedBy.includes(inheritor));
}
