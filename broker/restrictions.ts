// The mode, safe mode, lists of tools and delegation each take authority away. None can add any, because a call that
// passes them still needs a lease.
import type { NarrowRequest } from "../proto/gen/qi/v1/broker.ts";
import type { ToolList } from "../proto/gen/qi/v1/extensions.ts";
import { Authority, type LeaseCapability, type Resource, type RunMode } from "../proto/gen/qi/v1/types.ts";

export function modePermits(mode: RunMode, capability: LeaseCapability): boolean {
  // Hooks run in every mode, because one may guard what is read. A hook's sandbox still follows the mode.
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

export function safeModePermits({ safe }: Authority, capability: LeaseCapability): boolean {
  return !safe || capability === "read" || capability === "hook";
}

/** Whether every list has at least one of the tools. */
export function toolListsPermit(lists: readonly ToolList[], ...tools: string[]): boolean {
  return lists.every(({ names }) => tools.some((tool) => names.includes(tool)));
}

/**
 * A child has what its parent can use now, with the worktree in the workspace's place. It starts nothing that would
 * outlive it, and no child of its own. Without a worktree it can change nothing.
 */
export function narrowForChild({ authority = Authority.create(), workspace, worktree }: NarrowRequest): Authority {
  const { mode, sandbox } = authority;
  const denied: LeaseCapability[] = ["delegate", "background", "deliver"];
  if (!worktree) denied.push("write");
  // On the host, no sandbox keeps a command from writing.
  if (!worktree && sandbox === "host") denied.push("execute", "verify");

  const moveToWorktree = (resource: Resource): Resource => {
    const isWorkspace = resource.kind === "file" && resource.name === workspace;
    return worktree && isWorkspace ? { ...resource, name: worktree } : resource;
  };
  const leases = authority.leases
    .filter(({ capability }) => !denied.includes(capability))
    .filter(({ capability }) => modePermits(mode, capability) && safeModePermits(authority, capability))
    .map((lease) => ({ ...lease, resources: lease.resources.map(moveToWorktree) }));
  const policy = authority.policy && { ...authority.policy, forwardPorts: false };
  return { ...authority, leases, policy, mode: mode === "plan" ? "ask" : mode };
}
