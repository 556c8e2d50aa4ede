// What a policy keeps from a Run, whatever was granted.
import { relative } from "node:path";
import { pathTest } from "../proto/domain/path-patterns.ts";
import { Denial, type Policy, type PreparedCall, type Resource } from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { quote } from "../proto/sys/shell.ts";
import { forbids } from "./commands.ts";
import { needOf } from "./lease.ts";

export function forbiddenCommand(
  { resources, capability }: PreparedCall,
  { denyCommands }: Policy,
): Denial | undefined {
  for (const { kind, name } of resources) {
    const message =
      (kind === "command" || kind === "check") && forbids(denyCommands, name, capability === "background");
    if (message) return Denial.create({ code: "FORBIDDEN_COMMAND", message });
  }
  return undefined;
}

export function protectedFile(call: PreparedCall, policy: Policy): Denial | undefined {
  const { workspace } = call;
  const unreadable = pathTest(policy.denyRead, workspace, "forbid");
  const unwritable = pathTest(policy.denyWrite, workspace, "forbid");
  const revealed = pathTest(policy.reveal, workspace, "allow");
  const denialOf = (resource: Resource): Denial | undefined => {
    const { name, sensitive } = resource;
    const shown = isWithin(workspace, name) ? relative(workspace, name) : name;
    const kept = (from: string): Denial =>
      Denial.create({ code: "PROTECTED_PATH", message: `The policy protects ${shown} from ${from}.` });
    if (unreadable(name)) return kept("reading and writing");
    if (needOf(call, resource) !== "read" && unwritable(name)) return kept("writing");
    if (!sensitive || revealed(name)) return undefined;
    const flag = `--reveal ${quote(shown)}`;
    const message = `${shown} may hold secrets. Only the user can grant its content, with ${flag}.`;
    return Denial.create({ code: "SENSITIVE_PATH", message, flag });
  };
  return call.resources
    .filter(({ kind, area }) => (kind === "file" || kind === "directory") && area !== "temporary")
    .map(denialOf)
    .find(Boolean);
}

export function outside(path: string, workspace: string, flag = ""): Denial {
  return Denial.create({ code: "OUTSIDE_WORKSPACE", message: `${path} is outside the workspace, ${workspace}.`, flag });
}
