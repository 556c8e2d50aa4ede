import { existsSync } from "node:fs";
import { pathsOf, workspaceOf } from "../../settings/flags.ts";
import { DEFAULT_LAYER, fileLayers, leaves } from "../../settings/settings.ts";
import { json, table } from "../../view/text.ts";
import { type Invocation, print, warnOfUntrusted } from "./invocation.ts";
import { listsOf } from "./policy.ts";

export async function configCommand(invocation: Invocation): Promise<undefined> {
  const paths = pathsOf(invocation, workspaceOf(invocation));
  const { policy, repository, config } = paths;
  const files = { policy, repository, config };
  const layers = await fileLayers(paths);
  warnOfUntrusted(layers);
  const settings = new Map<string, { value: unknown; source: string }>();
  const rows = new Map<string, string[][]>();
  const names = Object.fromEntries(Object.entries(files).map(([name, path]) => [path, name]));
  for (const { source, values } of [DEFAULT_LAYER, ...layers.toReversed()]) {
    for (const [key, value] of leaves(values)) {
      const adds = (key in listsOf() || ["hooks", "skills.directories"].includes(key)) && settings.has(key);
      settings.set(key, { value: adds ? [value, settings.get(key)?.value].flat() : value, source });
      const own = [value].flat().map((each) => [key, names[source] ?? source, JSON.stringify(each)]);
      rows.set(key, [...own, ...((adds && rows.get(key)) || [])]);
    }
  }
  if (invocation.flags.json) return print(json({ files, settings: Object.fromEntries(settings) }));
  const places = Object.entries(files).map(([name, path]) => [name, `${path}${existsSync(path) ? "" : " (absent)"}`]);
  return print(`${table(places)}\n\n${table([["KEY", "FROM", "VALUE"], ...[...rows.values()].flat().sort()])}`);
}
