// What a task may do on this worker: no more than the worker was given.
import { Refusal } from "../../../proto/sys/errors.ts";
import { type Origin, pathsOf } from "../../settings/flags.ts";
import { fileLayers, type Settings } from "../../settings/settings.ts";
import type { Terms } from "./orders.ts";

/** The worker's flags, with the lower of each budget. */
export async function budgeted(origin: Origin, directory: string, terms: Terms): Promise<Origin> {
  const files = await fileLayers(pathsOf(origin, directory));
  const lower = (own?: number, asked?: number): number | undefined =>
    own && asked ? Math.min(own, asked) : (own ?? asked);
  const { flags } = origin;
  const budgets = {
    maxSteps: lower(flags.maxSteps ?? files.find(({ values }) => values.max_steps)?.values.max_steps, terms.maxSteps),
    maxCost: lower(flags.maxCost, terms.maxCost),
    maxTokens: lower(flags.maxTokens, terms.maxTokens),
    maxTime: lower(flags.maxTime, terms.maxTimeMs),
  };
  return { ...origin, flags: { ...flags, ...budgets } };
}

/** Whoever may run any command may run a check. */
export function checkWithin({ allow }: Settings, wanted: readonly string[]): void {
  const granted: string[] = allow.includes("execute") ? [...allow, "verify"] : allow;
  const lacking = [...new Set(wanted)].filter((name) => !granted.includes(name)).join(",");
  if (lacking)
    throw new Refusal(
      `It needs ${lacking}, which its worker does not grant. Start the workers with --allow ${lacking}`,
    );
}

/** `allow` is a part of what the settings grant. Approved commands go with `execute`. */
export function narrowed(settings: Settings, allow: readonly string[] | undefined): Settings {
  if (!allow) return settings;
  const { policy } = settings;
  return {
    ...settings,
    allow: settings.allow.filter((name) => allow.includes(name) || (name === "verify" && allow.includes("execute"))),
    policy: allow.includes("execute") ? policy : policy && { ...policy, allowCommands: [] },
  };
}

/** Whether all that a Run can do is to its own workspace. */
export function isConfined(settings: Settings): boolean {
  return waysOut(settings).length === 0;
}

export function waysOut({ allow, sandbox, policy, extensions }: Settings): string[] {
  return [
    ...(sandbox === "host" ? ["--sandbox host"] : []),
    ...(allow.includes("network") ? ["the network grant"] : []),
    ...(policy?.writable.length ? ["paths.writable"] : []),
    ...(policy?.sockets.length ? ["paths.sockets"] : []),
    ...(extensions?.servers ?? []).map(({ name }) => `the MCP server ${name}`),
  ];
}
