// A command may ask for more than its sandbox gives: hosts, paths, sockets, or no sandbox at all.
import { type Authority, Policy, type Resource, Wants } from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import type { DenialReason } from "./denial.ts";
import { covers, listLiveLeases } from "./lease.ts";

/** Whether the sandbox that this authority gives already has a requested resource. */
export function sandboxProvides(authority: Authority, resource: Resource, nowMs: number): boolean {
  const { sandbox, policy = Policy.create() } = authority;
  switch (resource.kind) {
    case "machine":
      return sandbox === "host";
    case "socket":
      return policy.sockets.includes(resource.name);
    case "directory": {
      const mayWrite = listLiveLeases(authority, "write", nowMs).length > 0;
      return mayWrite && policy.writable.some((directory) => isWithin(directory, resource.name));
    }
    default:
      return listLiveLeases(authority, resource.capability, nowMs).some((lease) => covers(lease, resource));
  }
}

/** The denial names all that is lacking at once, so that one more grant lets the command through. */
export function checkSandboxRequests(
  requested: readonly Resource[],
  authority: Authority,
  nowMs: number,
): DenialReason | undefined {
  const lacking = requested.filter((resource) => !sandboxProvides(authority, resource, nowMs));
  if (lacking.length === 0) return undefined;
  const names = lacking.map(({ kind, name }) => (kind === "machine" ? "to run outside it" : name)).join(", ");
  const message = `Nothing ran: the command needs more than the sandbox gives (${names}).`;
  const remedy = findRemedy(lacking, authority);
  if (remedy) return { code: "OUTSIDE_SANDBOX", message, remedy };
  return { code: "OUTSIDE_SANDBOX", message: `${message} No grant opens all of that. Ask for less.` };
}

/** Returns undefined if one of the resources is a path that cannot be mounted. */
function findRemedy(lacking: readonly Resource[], { leases }: Authority): Wants | undefined {
  const remedy = Wants.create();
  for (const { kind, name, mount } of lacking) {
    switch (kind) {
      case "machine":
        remedy.unsandboxed = true;
        break;
      case "socket":
        remedy.sockets.push(name);
        break;
      case "directory":
        remedy.writable.push(name);
        break;
      case "host":
        remedy.domains.push(URL.parse(name)?.host ?? name);
        break;
      default:
        if (!mount) return undefined;
        remedy.mounts.push(mount);
    }
  }
  const hasWriteLease = leases.some(({ capability }) => capability === "write");
  if (remedy.writable.length > 0 && !hasWriteLease) remedy.allow.push("write");
  return remedy;
}
