// What takes authority away. Nothing here can add any: a lease is still needed afterwards.
import type { Authority, LeaseCapability, RunMode } from "../proto/gen/qi/v1/types.ts";

export function modePermits(mode: RunMode, capability: LeaseCapability): boolean {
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
  return !safe || capability === "read";
}
