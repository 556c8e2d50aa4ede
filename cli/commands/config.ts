import { existsSync } from "node:fs";
import { DEFAULT_LAYER, fileLayers } from "../config/settings.ts";
import { json, table } from "../view/text.ts";
import { type Invocation, pathsOf, print, workspaceOf } from "./invocation.ts";

export async function configCommand(invocation: Invocation): Promise<undefined> {
  const paths = pathsOf(invocation, workspaceOf(invocation));
  const { policy, config } = paths;
  const settings = new Map<string, { value: unknown; source: string }>();
  for (const { source, values } of [DEFAULT_LAYER, ...(await fileLayers(paths)).reverse()]) {
    for (const [key, value] of leaves(values)) settings.set(key, { value, source });
  }
  if (invocation.flags.json) return print(json({ files: { policy, config }, settings: Object.fromEntries(settings) }));
  const files = Object.entries({ policy, config }).map(([name, path]) => [
    name,
    `${path}${existsSync(path) ? "" : " (absent)"}`,
  ]);
  const names = { [policy]: "policy", [config]: "config" };
  const rows = [...settings].flatMap(([key, { value, source }]) =>
    [value].flat().map((each) => [key, names[source] ?? source, JSON.stringify(each)]),
  );
  return print(`${table(files)}\n\n${table([["KEY", "FROM", "VALUE"], ...rows.sort()])}`);
}

function leaves(values: object, prefix = ""): [string, unknown][] {
  return Object.entries(values).flatMap(([key, value]): [string, unknown][] =>
    typeof value === "object" && !Array.isArray(value) ? leaves(value, `${prefix}${key}.`) : [[prefix + key, value]],
  );
}
