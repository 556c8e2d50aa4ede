// What a later Run in a Session takes over from an earlier one. The table's `inheritedBy` decides.

import { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { getKey, setKey } from "./dotted-keys.ts";
import { firstValue, type Layer, type LayerValues, replaceValues } from "./layers.ts";
import type { Inheritor, Setting } from "./setting.ts";
import { parseModelName } from "./settings.ts";
import { listInherited } from "./table.ts";

const SOURCE = "the last Run";
const UNSET: RunOptions = RunOptions.create();

export function inheritValues(earlier: RunOptions, inheritor: Inheritor): LayerValues {
  const values: LayerValues = {};
  for (const setting of listInherited(inheritor)) {
    if (setting.key) setKey(values, setting.key, inheritValue(setting, earlier));
  }
  return values;
}

function inheritValue({ inherit, field }: Setting, earlier: RunOptions): unknown {
  if (inherit) return inherit(earlier);
  if (!field) return undefined;
  const value = getKey(earlier, field);
  // An empty text or an enum's zero value was never set. False, 0 and an empty list are choices, and are passed on.
  const isUnset = value === "" || (typeof value === "string" && value === getKey(UNSET, field));
  return isUnset ? undefined : value;
}

/** Returns a layer with an earlier Run's model. */
export function continuedRunLayer(earlier: RunOptions): Layer {
  return { source: SOURCE, values: inheritValues(earlier, "continuedRun") };
}

/** Returns a layer with all that flags and people gave an earlier Run. */
export function resumedRunLayer(earlier: RunOptions): Layer {
  return { source: SOURCE, isTyped: true, values: inheritValues(earlier, "resumedRun") };
}

/** Returns the layer for the Run that carries out a plan. A model that was only the planner is not passed on. */
export function acceptedPlanLayer(planning: RunOptions, files: readonly Layer[]): Layer {
  const layer = resumedRunLayer(planning);
  const planner = firstValue(files, ({ roles }) => roles?.planner);
  const { provider, model = planning.model } = parseModelName(planner ?? "");
  const usedPlanner = planning.mode === "plan" && provider === planning.provider && model === planning.model;
  return usedPlanner ? withoutModel(layer) : layer;
}

export function withoutModel(layer: Layer): Layer {
  return replaceValues(layer, { provider: undefined, model: undefined, base_url: undefined, effort: undefined });
}
