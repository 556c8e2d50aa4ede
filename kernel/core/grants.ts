// What a Run has been granted, and what the user may still grant it.
import type { Authority, LeaseCapability, RunOptions } from "../../proto/gen/qi/v1/types.ts";

export function isGranted(authority: Authority, capability: LeaseCapability): boolean {
  return authority.leases.some((lease) => lease.capability === capability);
}

/** Whether the user may grant more during the Run. Its system text and tools then do not depend on the grants. */
export function canAskForGrants({ attended, safe, asks }: RunOptions): boolean {
  return attended && !safe && asks?.capabilities.length !== 0;
}

/** Whether the Run has the capability, or may be given it. */
export function isObtainable(options: RunOptions, authority: Authority, capability: LeaseCapability): boolean {
  if (isGranted(authority, capability)) return true;
  return canAskForGrants(options) && (options.asks?.capabilities.includes(capability) ?? true);
}
