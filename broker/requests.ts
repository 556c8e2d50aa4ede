// What a command asks for beyond its sandbox: hosts, paths, sockets, or no sandbox at all.
import { type Authority, Denial, type LeaseCapability, Policy, type Resource } from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { quote } from "../proto/sys/shell.ts";
import { covers, isLive } from "./lease.ts";

/** Whether the sandbox that this authority gives already has a requested resource. */
export function provides(
  { leases, sandbox, policy = Policy.create() }: Authority,
  resource: Resource,
  nowMs: number,
): boolean {
  const held = (need: LeaseCapability): Authority["leases"] =>
    leases.filter((lease) => lease.capability === need && isLive(lease, nowMs));
  switch (resource.kind) {
    case "machine":
      return sandbox === "host";
    case "socket":
      return policy.sockets.includes(resource.name);
    case "directory":
      return held("write").length > 0 && policy.writable.some((directory) => isWithin(directory, resource.name));
    default:
      return held(resource.capability).some((lease) => covers(lease, resource));
  }
}

/** Names all that is lacking at once, so that one set of flags lets the command through. */
export function unmetRequests(requested: readonly Resource[], authority: Authority, nowMs: number): Denial | undefined {
  const lacking = requested.filter((resource) => !provides(authority, resource, nowMs));
  if (lacking.length === 0) return undefined;
  const writes = authority.leases.some(({ capability }) => capability === "write");
  const flags = lacking.map((resource) => flagFor(resource, writes));
  const flag = flags.includes("") ? "" : flags.join(" ");
  const what = lacking.map(({ kind, name }) => (kind === "machine" ? "to run outside it" : name)).join(", ");
  const remedy = flag ? `Only the user can allow it, with ${flag}` : "No grant opens all of that. Ask for less.";
  const message = `Nothing ran: the command needs more than the sandbox gives (${what}). ${remedy}`;
  return Denial.create({ code: "OUTSIDE_SANDBOX", message, flag });
}

function flagFor({ kind, name, mount }: Resource, writes: boolean): string {
  switch (kind) {
    case "machine":
      return "--sandbox host";
    case "socket":
      return `--allow-socket ${quote(name)}`;
    case "directory":
      return `${writes ? "" : "--allow write "}--writable-dir ${quote(name)}`;
    case "host":
      return `--allow-domain ${quote(URL.parse(name)?.host ?? name)}`;
    default:
      return mount && `--add-dir ${quote(mount)}`;
  }
}
