// Works out what to ask a person for, when a call is denied and they could grant what it lacks.
import { relative } from "node:path";
import { createPathTest, escapePattern } from "../proto/domain/path-patterns.ts";
import {
  type Asks,
  type Authority,
  type LeaseCapability,
  Policy,
  type PreparedCall,
  type Resource,
  Wants,
} from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { isApproved } from "./command-rules.ts";
import { type DenialCode, type DenialReason, denyOutsideWorkspace } from "./denial.ts";
import { covers, isListedHost, listLiveLeases, neededCapability } from "./lease.ts";
import { checkProtectedPaths } from "./prohibitions.ts";
import { sandboxProvides } from "./sandbox-requests.ts";

/** A person's approval can lift these denials. */
const LIFTABLE_CODES: readonly DenialCode[] = [
  "NOT_GRANTED",
  "OUTSIDE_WORKSPACE",
  "HOST_NOT_ALLOWED",
  "SENSITIVE_PATH",
  "OUTSIDE_SANDBOX",
];

/**
 * Adds to the denial all that the call lacks. If the call would be denied even with that, this returns the later denial
 * instead, so that nobody is asked in vain. `asks` limits what the front end can ask its user for.
 */
export function addWants(
  denial: DenialReason,
  call: PreparedCall,
  authority: Authority,
  nowMs: number,
  asks?: Asks,
): DenialReason {
  if (!LIFTABLE_CODES.includes(denial.code) || call.capability === "hook") return denial;
  const unliftable = findUnliftableDenial(call, authority);
  if (unliftable) return unliftable;
  const wants = collectWants(call, authority, nowMs, asks);
  return wants ? { ...denial, wants } : denial;
}

function findUnliftableDenial(call: PreparedCall, { policy = Policy.create() }: Authority): DenialReason | undefined {
  const changedOutside = call.resources.find(
    (resource) => isOutsideFile(call, resource) && neededCapability(call, resource) !== "read",
  );
  if (changedOutside) return denyOutsideWorkspace(changedOutside.name, call.workspace);
  const asIfRevealed = call.resources.map((resource) => ({ ...resource, sensitive: false }));
  return checkProtectedPaths({ ...call, resources: asIfRevealed }, policy);
}

/** Returns undefined if the call lacks something that cannot be asked for. */
function collectWants(call: PreparedCall, authority: Authority, nowMs: number, asks?: Asks): Wants | undefined {
  const wants = Wants.create({ reveal: listPatternsToReveal(call, authority) });
  for (const resource of call.resources) {
    const { kind } = resource;
    if (kind === "machine" || kind === "socket" || kind === "directory") {
      if (!sandboxProvides(authority, resource, nowMs)) addSandboxWant(wants, resource);
      continue;
    }
    const leases = listLiveLeases(authority, neededCapability(call, resource), nowMs);
    if (leases.some((lease) => covers(lease, resource))) continue;
    if (!canAskForResource(call, resource, asks)) return undefined;
    addLeaseWant(wants, call, resource, authority);
  }
  const places = [...wants.reveal, ...wants.mounts, ...wants.sockets, ...wants.writable];
  const wantsPlaces = places.length > 0 || wants.unsandboxed;
  if (wantsPlaces && asks && !asks.places) return undefined;
  wants.allow = [...new Set(wants.allow)].filter((capability) => canAskForCapability(capability, asks));
  return wants;
}

/** Each pattern matches one sensitive file and no other. */
function listPatternsToReveal(call: PreparedCall, { policy = Policy.create() }: Authority): string[] {
  const isRevealed = createPathTest(policy.reveal, call.workspace, "allow");
  return call.resources
    .filter(({ sensitive, name }) => sensitive && !isRevealed(name))
    .map((file) => escapePattern(isOutsideFile(call, file) ? file.name : `./${relative(call.workspace, file.name)}`));
}

function canAskForResource(call: PreparedCall, resource: Resource, asks?: Asks): boolean {
  if (isOutsideFile(call, resource)) return !resource.requested || resource.mount !== "";
  if (!canAskForCapability(neededCapability(call, resource), asks)) return false;
  if (resource.kind === "host" && asks?.hosts) return isListedHost(asks.hosts.names, resource.name);
  return true;
}

function canAskForCapability(capability: LeaseCapability, asks?: Asks): boolean {
  return asks?.capabilities.includes(capability) ?? true;
}

function addSandboxWant(wants: Wants, { kind, name }: Resource): void {
  if (kind === "socket") {
    wants.sockets.push(name);
  } else if (kind === "directory") {
    wants.writable.push(name);
    wants.allow.push("write");
  } else {
    wants.unsandboxed = true;
    wants.onlyOnce = true;
  }
}

function addLeaseWant(wants: Wants, call: PreparedCall, resource: Resource, { sandbox }: Authority): void {
  const { kind, name } = resource;
  const need = neededCapability(call, resource);
  const runsProgram = need === "execute" && (kind === "command" || kind === "tool");
  if (isOutsideFile(call, resource)) {
    wants.mounts.push(name);
  } else if (!runsProgram) {
    wants.allow.push(need);
    if (kind === "host") wants.domains.push(URL.parse(name)?.host ?? name);
  } else if (sandbox !== "host") {
    // A sandbox gives only what was granted, and a command that cannot write is of little use.
    wants.allow.push("execute", "write", "verify");
  } else if (kind === "command" && canBeApprovalRule(name)) {
    wants.commands.push(name);
  } else {
    // With no sandbox, a lasting `execute` would grant everything.
    wants.allow.push("execute");
    wants.onlyOnce = true;
  }
}

/** Whether the line, kept as a rule, would approve that one command and no other. */
function canBeApprovalRule(line: string): boolean {
  return !line.endsWith("*") && !/[;&|\n]/.test(line) && isApproved([line], line);
}

function isOutsideFile({ workspace }: PreparedCall, { kind, name, area }: Resource): boolean {
  return kind === "file" && area !== "temporary" && !isWithin(workspace, name);
}
