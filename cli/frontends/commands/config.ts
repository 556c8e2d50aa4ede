import { existsSync } from "node:fs";
import { Argument } from "commander";
import { listKeys } from "../../settings/dotted-keys.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { pathsOf, workspaceOf } from "../../settings/flags.ts";
import { defaultLayer } from "../../settings/settings.ts";
import { json, table } from "../../view/text.ts";
import type { CommandGroup } from "./command-group.ts";
import { type Invocation, print, warnOfUntrusted } from "./invocation.ts";
import { listRules } from "./policy.ts";
import { settingOption } from "./setting-flags.ts";

export function declareConfigCommand(qi: CommandGroup): void {
  qi.add("config", "check the configuration, and show each setting with its source", configCommand)
    .addArgument(new Argument("[action]").choices(["show"]))
    .addOption(settingOption("config"));
}

async function configCommand(invocation: Invocation): Promise<undefined> {
  const paths = pathsOf(invocation, workspaceOf(invocation));
  const { policy, repository, config } = paths;
  const files = { policy, repository, config };
  const layers = await readFileLayers(paths);
  warnOfUntrusted(layers);
  const settings = new Map<string, { value: unknown; source: string }>();
  const rows = new Map<string, string[][]>();
  const names = Object.fromEntries(Object.entries(files).map(([name, path]) => [path, name]));
  for (const { source, values } of [defaultLayer(), ...layers.toReversed()]) {
    for (const [key, value] of listKeys(values)) {
      const adds = (key in listRules() || ["hooks", "skills.directories"].includes(key)) && settings.has(key);
      settings.set(key, { value: adds ? [value, settings.get(key)?.value].flat() : value, source });
      const own = [value].flat().map((each) => [key, names[source] ?? source, JSON.stringify(each)]);
      rows.set(key, [...own, ...((adds && rows.get(key)) || [])]);
    }
  }
  if (invocation.flags.json) return print(json({ files, settings: Object.fromEntries(settings) }));
  const places = Object.entries(files).map(([name, path]) => [name, `${path}${existsSync(path) ? "" : " (absent)"}`]);
  return print(`${table(places)}\n\n${table([["KEY", "FROM", "VALUE"], ...[...rows.values()].flat().sort()])}`);
}
