import { existsSync } from "node:fs";
import { Argument } from "commander";
import { listKeys } from "../../settings/dotted-keys.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { pathsOf, resolveWorkspace } from "../../settings/flags.ts";
import type { Layer } from "../../settings/layers.ts";
import { defaultLayer } from "../../settings/settings.ts";
import { formatTable, json } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warnOfUntrusted } from "./invocation.ts";
import { listRules } from "./policy.ts";
import { settingOption } from "./setting-flags.ts";

/** A setting's value, and the config file (or the built-in defaults) that it comes from. */
interface SourcedValue {
  value: unknown;
  source: string;
}

type SourcedValues = [SourcedValue, ...SourcedValue[]];

export function declareConfigCommand(qi: CommandGroup): void {
  qi.add("config", "check the configuration, and show each setting with its source", configCommand)
    .addArgument(new Argument("[action]").choices(["show"]))
    .addOption(settingOption("config"));
}

async function configCommand(invocation: Invocation): Promise<undefined> {
  const paths = pathsOf(invocation, resolveWorkspace(invocation));
  const { policy, repository, config } = paths;
  const files = { policy, repository, config };
  const layers = await readFileLayers(paths);
  warnOfUntrusted(layers);
  const sourcedValues = collectValuesByKey([defaultLayer(), ...layers.toReversed()]);
  if (invocation.flags.json) {
    const settings = Object.fromEntries([...sourcedValues].map(([key, keyValues]) => [key, mergeValues(keyValues)]));
    return print(json({ files, settings }));
  }
  const fileNames = new Map(Object.entries(files).map(([name, path]) => [path, name]));
  const rows: string[][] = [];
  for (const [key, keyValues] of sourcedValues) {
    for (const { value, source } of keyValues) {
      for (const item of [value].flat()) rows.push([key, fileNames.get(source) ?? source, JSON.stringify(item)]);
    }
  }
  const fileRows = Object.entries(files).map(([name, path]) => [name, existsSync(path) ? path : `${path} (absent)`]);
  return print(`${formatTable(fileRows)}\n\n${formatTable([["KEY", "FROM", "VALUE"], ...rows.sort()])}`);
}

/**
 * Returns the values in effect for each config key, highest precedence first. A layer is the settings from one source,
 * and `layers` is ordered from lowest precedence to highest.
 */
function collectValuesByKey(layers: readonly Layer[]): Map<string, SourcedValues> {
  const sourcedValues = new Map<string, SourcedValues>();
  for (const { source, values } of layers) {
    for (const [key, value] of listKeys(values)) {
      const lowerPrecedence = isAdditive(key) ? (sourcedValues.get(key) ?? []) : [];
      sourcedValues.set(key, [{ value, source }, ...lowerPrecedence]);
    }
  }
  return sourcedValues;
}

/** True if the key's lists from all layers are concatenated. For any other key, the highest-precedence layer wins. */
function isAdditive(key: string): boolean {
  return key in listRules() || key === "hooks" || key === "skills.directories";
}

function mergeValues(sourcedValues: SourcedValues): SourcedValue {
  const [highest] = sourcedValues;
  if (sourcedValues.length === 1) return highest;
  return { value: sourcedValues.flatMap(({ value }) => value), source: highest.source };
}
