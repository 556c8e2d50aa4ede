// What to ask a person for, when a call is denied and they could lift that.

import { relative } from "node:path";
import { hostEntry, literal, pathTest } from "../proto/domain/path-patterns.ts";
import {
  type Asks,
  type Authority,
  Denial,
  type LeaseCapability,
  Policy,
  type PreparedCall,
  type Resource,
  Wants,
} from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { approves } from "./commands.ts";
import { covers, isLive, needOf } from "./lease.ts";
import { outside, protectedFile } from "./protect.ts";
import { provides } from "./requests.ts";

const LIFTABLE = ["NOT_GRANTED", "OUTSIDE_WORKSPACE", "HOST_NOT_ALLOWED", "SENSITIVE_PATH", "OUTSIDE_SANDBOX"];

/** The denial with all that the call lacks, or else the one that no grant would lift. */
export function withWants(
  denial: Denial,
  call: PreparedCall,
  authority: Authority,
  nowMs: number,
  asks?: Asks,
): Denial {
  if (!LIFTABLE.includes(denial.code) || call.capability === "hook") return denial;
  const { leases, policy = Policy.create(), sandbox } = authority;
  const { workspace, resources } = call;
  const isOutside = ({ kind, name, area }: Resource): boolean =>
    kind === "file" && area !== "temporary" && !isWithin(workspace, name);
  const stray = resources.find((each) => isOutside(each) && needOf(call, each) !== "read");
  if (stray) return outside(stray.name, workspace);
  const banned = protectedFile(
    { ...call, resources: resources.map((each) => ({ ...each, sensitive: false })) },
    policy,
  );
  if (banned) return banned;

  const wants = Wants.create();
  const askable = (capability: LeaseCapability): boolean => asks?.capabilities.includes(capability) ?? true;
  const revealed = pathTest(policy.reveal, workspace, "allow");
  for (const resource of resources) {
    const { kind, name, sensitive } = resource;
    const need = needOf(call, resource);
    if (sensitive && !revealed(name))
      wants.reveal.push(literal(isOutside(resource) ? name : `./${relative(workspace, name)}`));
    if (kind === "machine" || kind === "socket" || kind === "directory") {
      if (!provides(authority, resource, nowMs)) addRequest(wants, resource);
      continue;
    }
    if (leases.some((each) => each.capability === need && isLive(each, nowMs) && covers(each, resource))) continue;
    if (!isOutside(resource) && !askable(need)) return denial;
    if (kind === "host" && asks?.hosts && !(URL.canParse(name) && hostEntry(asks.hosts.names, new URL(name))))
      return denial;
    if (isOutside(resource) && resource.requested && !resource.mount) return denial;
    if (isOutside(resource)) wants.mounts.push(name);
    else if ((kind !== "command" && kind !== "tool") || need !== "execute") wants.allow.push(need);
    // A sandbox mirrors the grant, and a command that cannot write is of little use.
    else if (sandbox !== "host") wants.allow.push("execute", "write", "verify");
    else if (kind === "command" && !name.endsWith("*") && !/[;&|\n]/.test(name) && approves([name], name))
      wants.commands.push(name);
    else Object.assign(wants, { allow: [...wants.allow, "execute"], onlyOnce: true });
    if (kind === "host") wants.domains.push(URL.parse(name)?.host ?? name);
  }
  const places = [...wants.reveal, ...wants.mounts, ...wants.sockets, ...wants.writable];
  if (asks && !asks.places && (places.length > 0 || wants.unsandboxed)) return denial;
  return Denial.create({ ...denial, wants: { ...wants, allow: [...new Set(wants.allow)].filter(askable) } });
}

function addRequest(wants: Wants, { kind, name }: Resource): void {
  if (kind === "socket") wants.sockets.push(name);
  else if (kind === "directory") {
    wants.writable.push(name);
    wants.allow.push("write");
  } else {
    wants.unsandboxed = true;
    wants.onlyOnce = true;
  }
}
