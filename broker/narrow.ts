// What takes authority away. Nothing here can add any: a lease is still needed afterwards.
import type { NarrowRequest } from "../proto/gen/qi/v1/broker.ts";
import type { ToolList } from "../proto/gen/qi/v1/extensions.ts";
import { Authority, type LeaseCapability, type Resource, type RunMode } from "../proto/gen/qi/v1/types.ts";

export function modePermits(mode: RunMode, capability: LeaseCapability): boolean {
  // A hook may be what keeps something from being read, and its sandbox still mirrors the mode.
  if (capability === "hook") return mode !== "no_mode";
  switch (mode) {
    case "no_mode":
      return false;
    case "ask":
      return capability === "read";
    case "plan":
      return capability === "read" || capability === "delegate";
    case "agent":
      return true;
  }
}

export function safePermits({ safe }: Authority, capability: LeaseCapability): boolean {
  return !safe || capability === "read" || capability === "hook";
}

export function listsPermit(lists: readonly ToolList[], ...tools: string[]): boolean {
  return lists.every(({ names }) => tools.some((tool) => names.includes(tool)));
}

/**
 * A child has what its parent can use now, with the worktree in the workspace's place. It starts
 * nothing that would outlive it, and no child of its own.
 */
export function narrow({ authority = Authority.create(), workspace, worktree }: NarrowRequest): Authority {
  const { mode, sandbox } = authority;
  // No sandbox keeps a command on the host from writing.
  const changing: LeaseCapability[] = sandbox === "host" ? ["write", "execute", "verify"] : ["write"];
  const withheld: LeaseCapability[] = ["delegate", "background", ...(worktree ? [] : changing)];
  const moved = (each: Resource): Resource =>
    worktree && each.kind === "file" && each.name === workspace ? { ...each, name: worktree } : each;
  const leases = authority.leases
    .filter(({ capability }) => !withheld.includes(capability))
    .filter(({ capability }) => modePermits(mode, capability) && safePermits(authority, capability))
    .map((lease) => ({ ...lease, resources: lease.resources.map(moved) }));
  const policy = authority.policy && { ...authority.policy, forwardPorts: false };
  return { ...authority, leases, policy, mode: mode === "plan" ? "ask" : mode };
}
