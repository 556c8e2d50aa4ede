// A layer is the settings from one source. Lists of layers have the highest precedence first: flags, what is inherited
// from an earlier Run, the project's policy.toml in the home, the repository's .qi/policy.toml, config.toml, and the
// defaults.

import type { Config, SettingKeys } from "./schema.ts";
import type { NameWith } from "./table.ts";

/** A layer has the keys of a configuration file, and those that only flags can set. */
export type LayerValues = Config & SettingKeys<NameWith<"key">>;

export interface Layer {
  /** The file's path, or a label such as "flags". */
  source: string;
  values: LayerValues;
  /** True if the values came from flags or the user's choices, not from a file. The Run records them for a resume. */
  isExplicit?: boolean;
  /** The keys that were left out of a repository's file because it is not trusted. */
  untrusted?: string[];
  /** The keys that were left out because they affect all projects, so that this file may not set them. */
  homeOnly?: string[];
  /** An untrusted file's network allow-list, which applies only if no other layer has one. */
  untrustedHosts?: string[];
}

/** Returns the value of the first layer that has one. */
export function firstValue<T>(layers: readonly Layer[], pick: (values: LayerValues) => T | undefined): T | undefined {
  return layers.map(({ values }) => pick(values)).find((value) => value !== undefined);
}

export function replaceValues(layer: Layer, replacements: LayerValues): Layer {
  return { ...layer, values: { ...layer.values, ...replacements } };
}
