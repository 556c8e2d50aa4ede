// What a command line, a script or an editor says of a Run, as the first layer of its settings.
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Config } from "./schema.ts";
import { type ConfigPaths, configPaths, type Layer } from "./settings.ts";

export interface RunFlags extends Pick<Config, "mode" | "provider" | "model" | "effort"> {
  C?: string;
  allow?: string[];
  verify?: string[];
  safe?: boolean;
  sandbox?: NonNullable<Config["sandbox"]>["kind"];
  baseUrl?: string;
  maxSteps?: number;
  maxCost?: number;
  maxTime?: number;
  maxTokens?: number;
  maxRuns?: number;
  config?: string;
  detach?: boolean;
  addDir?: string[];
  reveal?: string[];
  passEnv?: string[];
  allowSocket?: string[];
  writableDir?: string[];
  allowDomain?: string[];
  image?: string;
  worktree?: boolean;
  systemPrompt?: string;
  appendSystemPrompt?: string;
  codeact?: boolean;
  /** Set by qi skills draft. */
  drafts?: boolean;
}

export interface Origin {
  home: string;
  environment: Environment;
  flags: RunFlags;
}

export function workspaceOf({ flags }: Origin): string {
  const directory = flags.C ?? ".";
  try {
    return realpathSync.native(`${directory}/.`);
  } catch {
    throw new Refusal(
      flags.C
        ? `The workspace ${directory}: there is no such directory. Name one that exists.`
        : "The current directory: there is no such directory. Name the workspace with -C DIR.",
    );
  }
}

export function pathsOf({ home, flags, environment }: Origin, workspace: string): ConfigPaths {
  return configPaths(home, workspace, flags.config ?? environment.QI_CONFIG);
}

export function flagLayer({ flags, environment }: Origin): Layer {
  const { provider, model, effort, mode, safe, verify: checks, detach, worktree, allowDomain, image } = flags;
  if (image && (flags.sandbox ?? "docker") !== "docker")
    throw new Refusal("--image is for --sandbox docker. Leave one of them out.");
  const unset = flags.passEnv?.find((name) => environment[name] === undefined);
  if (unset) throw new Refusal(`--pass-env ${unset}: there is no such variable here. Export it first.`);
  const granted = [...(flags.allow ?? []), ...(allowDomain ? ["network"] : [])];
  const renamed = {
    capabilities: Object.fromEntries(granted.map((name) => [name, true])),
    base_url: flags.baseUrl,
    max_steps: flags.maxSteps,
    max_cost: flags.maxCost,
    max_time_ms: flags.maxTime,
    max_tokens: flags.maxTokens,
    max_runs: flags.maxRuns,
    sandbox: { kind: flags.sandbox ?? (image ? "docker" : undefined), image },
    paths: {
      mounts: flags.addDir?.map(fromHere),
      writable: flags.writableDir?.map(fromHere),
      sockets: flags.allowSocket?.map((path) => fromHere(path.replace(/^unix:\/\//, ""))),
      reveal: flags.reveal,
    },
    environment: { pass: flags.passEnv },
    network: { allow: allowDomain },
    system_prompt: flags.systemPrompt,
    append_system_prompt: flags.appendSystemPrompt,
  } as const;
  return {
    source: "flags",
    typed: true,
    values: {
      provider,
      model,
      effort,
      mode,
      safe,
      checks,
      detach,
      worktree,
      codeact: flags.codeact,
      drafts: flags.drafts,
      ...renamed,
    },
  };
}

/** A flag's path starts at the current directory, where a file's starts at the workspace. */
function fromHere(path: string): string {
  return path.startsWith("~") ? path : resolve(path);
}
