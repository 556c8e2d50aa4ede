// Adds what the user has approved to a Run's own grants. It starts from what the Run had, and not from the config
// files, which may allow more than that: they can have changed, or the Run had another --config.
import { Policy, type RunOptions, type Wants } from "../../../../proto/gen/qi/v1/types.ts";
import { resolvePolicy } from "../../../settings/policy.ts";
import type { Environment } from "../../../supervisor/home.ts";

export type Grants = Pick<
  RunOptions,
  "allow" | "grants" | "policy" | "addDirs" | "reveal" | "domains" | "commands" | "sockets" | "writable"
>;

export function addGrants(had: RunOptions, adds: Wants, workspace: string, environment: Environment): Grants {
  const before = had.policy ?? Policy.create();
  const mounts = [...before.mounts.map(({ path }) => path), ...adds.mounts];
  const paths = { mounts, reveal: adds.reveal, sockets: adds.sockets, writable: adds.writable };
  const added = resolvePolicy([{ source: "the workbench", values: { paths } }], workspace, environment);
  return {
    allow: unite(had.allow, adds.allow),
    grants: { ...had.grants, ...Object.fromEntries(adds.allow.map((name) => [name, true])) },
    addDirs: unite(had.addDirs, adds.mounts),
    reveal: unite(had.reveal, adds.reveal),
    domains: unite(had.domains, adds.domains),
    commands: unite(had.commands, adds.commands),
    sockets: unite(had.sockets, adds.sockets),
    writable: unite(had.writable, adds.writable),
    policy: {
      ...before,
      mounts: added.mounts,
      reveal: unite(before.reveal, added.reveal),
      sockets: unite(before.sockets, added.sockets),
      writable: unite(before.writable, added.writable),
      allowCommands: unite(before.allowCommands, adds.commands),
      hosts: addHosts(had, adds.domains),
    },
  };
}

/** Adds the bans (denied paths and commands, and sensitive files) that the config files have now. */
export function addBans(grants: Grants, now: Policy = Policy.create()): Grants {
  const policy = { ...(grants.policy ?? Policy.create()) };
  for (const ban of ["denyRead", "denyWrite", "denyCommands", "sensitive"] as const)
    policy[ban] = unite(policy[ban], now[ban]);
  return { ...grants, policy };
}

/** A Run that had no network gets just the new hosts, and not also those that its settings list. */
function addHosts({ allow, policy }: RunOptions, domains: string[]): Policy["hosts"] {
  if (domains.length === 0) return policy?.hosts;
  if (!allow.includes("network")) return { names: domains };
  return policy?.hosts && { names: unite(policy.hosts.names, domains) };
}

function unite<T>(first: readonly T[], second: readonly T[]): T[] {
  return [...new Set([...first, ...second])];
}
