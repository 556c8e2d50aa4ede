// A lease is one capability that a Run holds, over some resources or over all. This file issues leases and reads them.
import { findHostEntry } from "../proto/domain/path-patterns.ts";
import type { IssueRequest } from "../proto/gen/qi/v1/broker.ts";
import {
  type Authority,
  type Lease,
  type LeaseCapability,
  Policy,
  type PreparedCall,
  Resource,
  type ResourceKind,
} from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { isApproved } from "./command-rules.ts";

/** A lease also ends with its Run. */
const LEASE_LIFETIME_MS = 7 * 24 * 3_600_000;
/** Asking for one of these adds no lease. */
const NOT_GRANTABLE: readonly LeaseCapability[] = ["read", "hook", "deliver", "no_capability"];

export function issueAuthority(request: IssueRequest, nowMs: number): Authority {
  const { mode, safe, sandbox, policy } = request;
  return { leases: issueLeases(request, nowMs), mode, safe, sandbox, policy };
}

/** Reading the workspace and running the user's hooks are always leased. In safe mode nothing else is. */
export function issueLeases(
  { workspace, allow, checks, safe, hooks = [], deliveryBranch, policy = Policy.create() }: IssueRequest,
  nowMs: number,
): Lease[] {
  const leases: Lease[] = [];
  /** A lease that is given no list of resources is unrestricted. */
  const addLease = (id: string, capability: LeaseCapability, resources?: Resource[]): void => {
    const expiresAtMs = nowMs + LEASE_LIFETIME_MS;
    leases.push({ id, capability, resources: resources ?? [], unrestricted: !resources, expiresAtMs });
  };

  addLease("workspace", "read", [
    ...toResources("file", [workspace, ...policy.mounts.map(({ path }) => path)]),
    ...toResources("artifacts", ["session"]),
    ...toResources("tool", ["*"]),
  ]);
  // A hook is named by its command line, as a check is, so they share that kind of resource.
  if (hooks.length > 0) addLease("hooks", "hook", toResources("check", hooks));
  if (safe) return leases;

  const limits: Partial<Record<LeaseCapability, Resource[]>> = {
    write: toResources("file", [workspace]),
    network: policy.hosts && toResources("host", policy.hosts.names),
  };
  for (const capability of new Set(allow)) {
    if (!NOT_GRANTABLE.includes(capability)) addLease(`allow-${capability}`, capability, limits[capability]);
  }
  if (deliveryBranch) addLease("delivery", "deliver", toResources("branch", [deliveryBranch]));
  const approvedCommands = toResources("command", policy.allowCommands);
  if (approvedCommands.length > 0) addLease("approved-commands", "execute", approvedCommands);
  for (const [index, check] of checks.entries())
    addLease(`check-${index + 1}`, "verify", toResources("check", [check]));
  return leases;
}

function toResources(kind: ResourceKind, names: string[]): Resource[] {
  return names.map((name) => Resource.create({ kind, name }));
}

/** A resource needs its call's capability, unless it names another. */
export function neededCapability(call: PreparedCall, { capability }: Resource): LeaseCapability {
  return capability === "no_capability" ? call.capability : capability;
}

export function listLiveLeases({ leases }: Authority, capability: LeaseCapability, nowMs: number): Lease[] {
  return leases.filter((lease) => lease.capability === capability && nowMs < lease.expiresAtMs);
}

export function covers(lease: Lease, { kind, name, area }: Resource): boolean {
  // The last three kinds belong to the sandbox, and only the policy opens them.
  if (kind === "no_kind" || kind === "socket" || kind === "directory" || kind === "machine") return false;
  if (lease.unrestricted) return true;
  const leased = lease.resources.filter((each) => each.kind === kind && each.name !== "").map((each) => each.name);
  switch (kind) {
    case "file": {
      // The Session's /tmp goes with any lease on files, and the rest of the repository with one to read them.
      const goesWithWorkspace = area === "temporary" || (area === "repository" && lease.capability === "read");
      return goesWithWorkspace ? leased.length > 0 : leased.some((directory) => isWithin(directory, name));
    }
    case "command":
      return isApproved(leased, name);
    case "host":
      return isListedHost(leased, name);
    case "tool":
      return leased.includes("*");
    case "check":
    case "artifacts":
    case "children":
    case "branch":
      return leased.includes(name);
  }
}

export function isListedHost(entries: readonly string[], address: string): boolean {
  return URL.canParse(address) && findHostEntry(entries, new URL(address)) !== undefined;
}
