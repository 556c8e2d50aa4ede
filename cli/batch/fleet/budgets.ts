// The budgets (Steps, cost, tokens and time) that a fleet task can set. A task can lower its worker's budgets, but
// never raise them.

import { getKey, setKey } from "../../settings/dotted-keys.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { buildFlagLayer, type LaunchContext, pathsOf, type RunFlags } from "../../settings/flags.ts";
import { firstValue } from "../../settings/layers.ts";
import { type NameWith, SETTINGS, type Table } from "../../settings/table.ts";

export type TaskBudgets = { [Name in NameWith<"fleetBudgetOrder"> as Table[Name]["sdkOption"]]?: number };

/**
 * The budget settings from settings/table.ts, each with `option`, its field name in a task. The task id hashes these
 * fields in this order, so do not reorder them.
 */
export const TASK_BUDGETS = SETTINGS.filter(({ fleetBudgetOrder }) => fleetBudgetOrder)
  .sort((a, b) => Number(a.fleetBudgetOrder) - Number(b.fleetBudgetOrder))
  .map((setting) => ({ ...setting, option: setting.sdkOption as keyof TaskBudgets }));

/** Returns the budgets that the command-line flags set, as fields of a task. */
export function budgetsFromFlags(flags: RunFlags): TaskBudgets {
  return Object.fromEntries(TASK_BUDGETS.map(({ name, option }) => [option, getKey(flags, name)]));
}

/**
 * Returns a copy of the worker's launch context (its home, environment and flags) in which each budget flag is the
 * lower of the worker's limit and the task's.
 */
export async function applyTaskBudgets(
  workerLaunch: LaunchContext,
  directory: string,
  taskBudgets: TaskBudgets,
): Promise<LaunchContext> {
  // The worker's limit comes from its flags, or else from its config files.
  const workerConfigLayers = [
    buildFlagLayer(workerLaunch),
    ...(await readFileLayers(pathsOf(workerLaunch, directory))),
  ];
  const flags = { ...workerLaunch.flags };
  for (const { name, option, key = "" } of TASK_BUDGETS) {
    const workerLimit = firstValue(workerConfigLayers, (values) => getKey(values, key));
    const limits = [workerLimit, taskBudgets[option]].filter((limit) => typeof limit === "number");
    if (limits.length > 0) setKey(flags, name, Math.min(...limits));
  }
  return { ...workerLaunch, flags };
}
