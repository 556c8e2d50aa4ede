import type { LeaseCapability, Wants } from "../proto/gen/qi/v1/types.ts";

export type DenialCode =
  | "INCOMPLETE_REQUEST"
  | "TOOL_NOT_ALLOWED"
  | "SAFE_MODE"
  | "MODE_DENIED"
  | "FORBIDDEN_COMMAND"
  | "NOT_GRANTED"
  | "LEASE_EXPIRED"
  | "OUTSIDE_WORKSPACE"
  | "HOST_NOT_ALLOWED"
  | "OUTSIDE_SANDBOX"
  | "PROTECTED_PATH"
  | "SENSITIVE_PATH";

/** Why a rule denies a call. */
export interface DenialReason {
  code: DenialCode;
  /** It states the fact, and names no flag. */
  message: string;
  /** The capability whose grant would have allowed the call, if there is one. */
  missing?: LeaseCapability;
  /** The paths, hosts or sockets whose grant would have satisfied this rule, if there are any. */
  remedy?: Partial<Wants>;
  /** All that the call lacks. It is set only if a person attends the Run and may be asked for it. */
  wants?: Wants;
}

export function denyOutsideWorkspace(path: string, workspace: string): DenialReason {
  return { code: "OUTSIDE_WORKSPACE", message: `${path} is outside the workspace, ${workspace}.` };
}
