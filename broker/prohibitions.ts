// The commands and files that a policy keeps from a Run, whatever was granted.
import { relative } from "node:path";
import { createPathTest } from "../proto/domain/path-patterns.ts";
import type { Policy, PreparedCall } from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { findBan } from "./command-rules.ts";
import type { DenialReason } from "./denial.ts";
import { neededCapability } from "./lease.ts";

export function checkCommandBans(call: PreparedCall, { denyCommands }: Policy): DenialReason | undefined {
  // A call with this capability goes to a running background task, so its "command" is text to type into that task.
  const isTaskInput = call.capability === "background";
  for (const { kind, name } of call.resources) {
    if (kind !== "command" && kind !== "check") continue;
    const message = findBan(denyCommands, name, isTaskInput);
    if (message) return { code: "FORBIDDEN_COMMAND", message };
  }
  return undefined;
}

export function checkProtectedPaths(call: PreparedCall, policy: Policy): DenialReason | undefined {
  const { workspace } = call;
  const isUnreadable = createPathTest(policy.denyRead, workspace, "forbid");
  const isUnwritable = createPathTest(policy.denyWrite, workspace, "forbid");
  const isRevealed = createPathTest(policy.reveal, workspace, "allow");
  for (const resource of call.resources) {
    const { kind, area, name, sensitive } = resource;
    if ((kind !== "file" && kind !== "directory") || area === "temporary") continue;
    const shownPath = isWithin(workspace, name) ? relative(workspace, name) : name;
    if (isUnreadable(name)) {
      return { code: "PROTECTED_PATH", message: `The policy protects ${shownPath} from reading and writing.` };
    }
    if (neededCapability(call, resource) !== "read" && isUnwritable(name)) {
      return { code: "PROTECTED_PATH", message: `The policy protects ${shownPath} from writing.` };
    }
    if (sensitive && !isRevealed(name)) {
      return { code: "SENSITIVE_PATH", message: `${shownPath} may hold secrets.`, remedy: { reveal: [shownPath] } };
    }
  }
  return undefined;
}
