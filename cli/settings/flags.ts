// Converts a Run's flags into the settings layer that overrides the config files. The SDK and editors pass their
// options as flags too.

import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { Refusal } from "../../proto/sys/errors.ts";
import type { Environment } from "../supervisor/home.ts";
import { type ConfigPaths, configPaths } from "./config-paths.ts";
import { getKey, setKey } from "./dotted-keys.ts";
import type { Layer, LayerValues } from "./layers.ts";
import type { Setting } from "./setting.ts";
import { type NameWith, SETTINGS, type SettingValue } from "./table.ts";

/** The parsed flags, by their names in table.ts. `C` is `-C DIR`, which selects the workspace. */
export type RunFlags = { [Name in NameWith<"flag">]?: SettingValue<Name> } & { C?: string };

/** What this client was started with: Qi's home, the environment variables and the flags. */
export interface LaunchContext {
  home: string;
  environment: Environment;
  flags: RunFlags;
}

export function resolveWorkspace({ flags }: LaunchContext): string {
  const directory = flags.C ?? ".";
  try {
    // The trailing "/." makes this fail if the path is not a directory.
    return realpathSync.native(`${directory}/.`);
  } catch {
    throw new Refusal(
      flags.C
        ? `The workspace ${directory}: there is no such directory. Name one that exists.`
        : "The current directory: there is no such directory. Name the workspace with -C DIR.",
    );
  }
}

export function pathsOf({ home, flags, environment }: LaunchContext, workspace: string): ConfigPaths {
  return configPaths(home, workspace, flags.config ?? environment.QI_CONFIG);
}

export function buildFlagLayer({ flags, environment }: LaunchContext): Layer {
  const given: Record<string, unknown> = flags;
  const used = SETTINGS.filter(({ name, flag }) => flag && given[name] !== undefined);
  const values: LayerValues = {};
  for (const setting of used) {
    const problem = setting.flag?.findProblem?.(given, environment);
    if (problem) throw new Refusal(problem);
    if (setting.key) setKey(values, setting.key, toLayerValue(setting, given[setting.name]));
  }
  for (const [key, value] of used.flatMap(({ flag }) => Object.entries(flag?.implies ?? {}))) {
    if (getKey(values, key) === undefined) setKey(values, key, value);
  }
  return { source: "flags", isExplicit: true, values };
}

function toLayerValue({ type, flag }: Setting, value: unknown): unknown {
  if (type.kind === "grants") return Object.fromEntries((value as string[]).map((name) => [name, true]));
  return flag?.isRelativeToCwd ? (value as string[]).map(resolveFromCwd) : value;
}

/** Also strips `unix://`, because a socket's path is often given as a URL. */
function resolveFromCwd(given: string): string {
  const path = given.replace(/^unix:\/\//, "");
  return path.startsWith("~") ? path : resolve(path);
}
