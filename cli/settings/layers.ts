// Settings come in layers, listed from the one that counts most: flags, what an earlier Run passes on, the project's
// policy.toml, the repository's own, config.toml, and the defaults.

import type { Config, SettingKeys } from "./schema.ts";
import type { NameWith } from "./table.ts";

/** A layer has the keys of a configuration file, and those that only flags can set. */
export type LayerValues = Config & SettingKeys<NameWith<"key">>;

export interface Layer {
  source: string;
  values: LayerValues;
  /** A person gave the layer for this Run, so a resumed Run inherits its rules. */
  isTyped?: boolean;
  /** The keys that were left out of a repository's file because it is not trusted. */
  untrusted?: string[];
  /** The keys that were left out of a repository's file because they apply to the whole home. */
  homeOnly?: string[];
  /** An untrusted file's allow-list, which applies if no other layer has one. */
  untrustedHosts?: string[];
}

/** Returns the value of the first layer that has one. */
export function firstValue<T>(layers: readonly Layer[], pick: (values: LayerValues) => T | undefined): T | undefined {
  return layers.map(({ values }) => pick(values)).find((value) => value !== undefined);
}

export function replaceValues(layer: Layer, replacements: LayerValues): Layer {
  return { ...layer, values: { ...layer.values, ...replacements } };
}
