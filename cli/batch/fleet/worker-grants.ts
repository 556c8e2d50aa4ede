// What a task may do on this worker: no more than the worker was given.
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Settings } from "../../settings/settings.ts";

/** Whoever may run any command may run a check. */
export function checkWorkerGrants({ allow }: Settings, wanted: readonly string[]): void {
  const granted: string[] = allow.includes("execute") ? [...allow, "verify"] : allow;
  const lacking = [...new Set(wanted)].filter((name) => !granted.includes(name)).join(",");
  if (lacking)
    throw new Refusal(
      `It needs ${lacking}, which its worker does not grant. Start the workers with --allow ${lacking}`,
    );
}

/** `allow` is a part of what the settings grant. Approved commands go with `execute`. */
export function narrowGrants(settings: Settings, allow: readonly string[] | undefined): Settings {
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
  return listOutsideAccess(settings).length === 0;
}

export function listOutsideAccess({ allow, sandbox, policy, extensions }: Settings): string[] {
  return [
    ...(sandbox === "host" ? ["--sandbox host"] : []),
    ...(allow.includes("network") ? ["the network grant"] : []),
    ...(policy?.writable.length ? ["paths.writable"] : []),
    ...(policy?.sockets.length ? ["paths.sockets"] : []),
    ...(extensions?.servers ?? []).map(({ name }) => `the MCP server ${name}`),
  ];
}
