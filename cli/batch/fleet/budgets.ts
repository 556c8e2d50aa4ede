// The budgets that a task can lower, as the table of settings names them.

import { getKey, setKey } from "../../settings/dotted-keys.ts";
import { readFileLayers } from "../../settings/file-layers.ts";
import { buildFlagLayer, type LaunchContext, pathsOf, type RunFlags } from "../../settings/flags.ts";
import { firstValue } from "../../settings/layers.ts";
import { type NameWith, SETTINGS, type Table } from "../../settings/table.ts";

export type TaskBudgets = { [Name in NameWith<"taskBudget"> as Table[Name]["sdkOption"]]?: number };

/** A task has its budgets in this order, on which its id depends. `option` is the budget's name in a task. */
export const TASK_BUDGETS = SETTINGS.filter(({ taskBudget }) => taskBudget)
  .sort((a, b) => Number(a.taskBudget) - Number(b.taskBudget))
  .map((setting) => ({ ...setting, option: setting.sdkOption as keyof TaskBudgets }));

export function budgetsFromFlags(flags: RunFlags): TaskBudgets {
  return Object.fromEntries(TASK_BUDGETS.map(({ name, option }) => [option, getKey(flags, name)]));
}

/** Returns the worker's flags, with the lower of its own budget and the task's for each. */
export async function applyTaskBudgets(
  launch: LaunchContext,
  directory: string,
  asked: TaskBudgets,
): Promise<LaunchContext> {
  const layers = [buildFlagLayer(launch), ...(await readFileLayers(pathsOf(launch, directory)))];
  const flags = { ...launch.flags };
  for (const { name, option, key = "" } of TASK_BUDGETS) {
    const own = firstValue(layers, (values) => getKey(values, key));
    const limits = [own, asked[option]].filter((limit) => typeof limit === "number");
    if (limits.length > 0) setKey(flags, name, Math.min(...limits));
  }
  return { ...launch, flags };
}
