import { hostEntry } from "../proto/domain/path-patterns.ts";
import type { IssueRequest } from "../proto/gen/qi/v1/broker.ts";
import {
  type Lease,
  type LeaseCapability,
  Policy,
  type PreparedCall,
  Resource,
  type ResourceKind,
} from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { approves } from "./commands.ts";

/** A lease also ends with its Run. */
const LEASE_LIFETIME_MS = 7 * 24 * 3_600_000;

/** Reading the workspace and the person's hooks are always leased, and under --safe nothing else is. */
export function issueLeases(
  { workspace, allow, checks, safe, hooks = [], policy = Policy.create() }: IssueRequest,
  nowMs: number,
): Lease[] {
  const lease = (id: string, capability: LeaseCapability, resources?: Resource[]): Lease => ({
    id,
    capability,
    resources: resources ?? [],
    unrestricted: !resources,
    expiresAtMs: nowMs + LEASE_LIFETIME_MS,
  });
  const named = (kind: ResourceKind, names: string[]): Resource[] =>
    names.map((name) => Resource.create({ kind, name }));
  const readable = named("file", [workspace, ...policy.mounts.map(({ path }) => path)]);
  const reading = lease("workspace", "read", [
    ...readable,
    ...named("artifacts", ["session"]),
    ...named("tool", ["*"]),
  ]);
  const always = [reading, ...(hooks.length > 0 ? [lease("hooks", "hook", named("check", hooks))] : [])];
  if (safe) return always;
  const bounds: Partial<Record<LeaseCapability, Resource[]>> = {
    write: named("file", [workspace]),
    network: policy.hosts && named("host", policy.hosts.names),
  };
  const approvals = named("command", policy.allowCommands);
  return [
    ...always,
    ...[...new Set(allow)]
      .filter((capability) => !["read", "hook", "no_capability"].includes(capability))
      .map((capability) => lease(`allow-${capability}`, capability, bounds[capability])),
    ...(approvals.length > 0 ? [lease("approved-commands", "execute", approvals)] : []),
    ...checks.map((name, index) => lease(`check-${index + 1}`, "verify", named("check", [name]))),
  ];
}

export function needOf(call: PreparedCall, { capability }: Resource): LeaseCapability {
  return capability === "no_capability" ? call.capability : capability;
}

export function isLive(lease: Lease, nowMs: number): boolean {
  return nowMs < lease.expiresAtMs;
}

export function covers(lease: Lease, { kind, name, area }: Resource): boolean {
  // The last three belong to the sandbox, and only the policy opens them.
  if (kind === "no_kind" || kind === "socket" || kind === "directory" || kind === "machine") return false;
  if (lease.unrestricted) return true;
  const held = lease.resources.flatMap((each) => (each.kind === kind && each.name) || []);
  switch (kind) {
    case "file":
      if (area === "temporary" || (area === "repository" && lease.capability === "read")) return held.length > 0;
      return held.some((directory) => isWithin(directory, name));
    case "command":
      return approves(held, name);
    case "host":
      return URL.canParse(name) && hostEntry(held, new URL(name)) !== undefined;
    case "tool":
      return held.includes("*");
    case "check":
    case "artifacts":
    case "children":
      return held.includes(name);
  }
}
