// Decides whether a call may run, and in which sandbox.
import { policyDigest } from "../proto/domain/digests.ts";
import type { ToolList } from "../proto/gen/qi/v1/extensions.ts";
import {
  type Authority,
  type Lease,
  type LeaseCapability,
  Policy,
  type PreparedCall,
  type Resource,
  type Sandbox,
  type TraceEntry,
} from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/sys/paths.ts";
import { type DenialReason, denyOutsideWorkspace } from "./denial.ts";
import { covers, listLiveLeases, neededCapability } from "./lease.ts";
import { checkCommandBans, checkProtectedPaths } from "./prohibitions.ts";
import { modePermits, safeModePermits, toolListsPermit } from "./restrictions.ts";
import { checkSandboxRequests } from "./sandbox-requests.ts";

export type Verdict = { trace: TraceEntry[] } & ({ sandbox: Sandbox } | { denial: DenialReason });

/** A rule gives the reason why it passes, or its denial. One that passes with undefined stays out of the trace. */
type RuleResult = string | DenialReason | undefined;

/** Denies unless every rule passes. The trace has the rules in order, up to the one that denied. */
export function judge(
  call: PreparedCall,
  authority: Authority,
  nowMs: number,
  toolLists: readonly ToolList[] = [],
): Verdict {
  const trace: TraceEntry[] = [];
  for (const [rule, result] of applyRules(call, authority, nowMs, toolLists)) {
    if (result === undefined) continue;
    if (typeof result !== "string") {
      trace.push({ rule, passed: false, detail: result.message });
      return { trace, denial: result };
    }
    trace.push({ rule, passed: true, detail: result });
  }
  return { trace, sandbox: describeSandbox(call, authority, nowMs, toolLists) };
}

/** Yields each rule's name and result. No rule is applied until the caller asks for its result. */
function* applyRules(
  call: PreparedCall,
  authority: Authority,
  nowMs: number,
  toolLists: readonly ToolList[],
): Generator<[string, RuleResult]> {
  const { policy = Policy.create() } = authority;
  // What a command requests beyond its sandbox has a rule of its own.
  const requested = call.resources.filter((resource) => resource.requested);
  const used = call.resources.filter((resource) => !resource.requested);
  const needs = new Set([call.capability, ...used.map((resource) => neededCapability(call, resource))]);

  yield ["request", checkComplete(call, authority)];
  yield ["tools", checkToolLists(call, toolLists)];
  for (const need of needs) yield ["safe", checkSafeMode(authority, need)];
  for (const need of needs) yield ["mode", checkMode(authority, need)];
  yield ["commands", checkCommandBans(call, policy)];
  for (const need of needs) {
    const resources = used.filter((resource) => neededCapability(call, resource) === need);
    yield ["lease", checkLeases(call, need, resources, authority, nowMs)];
  }
  yield ["sandbox", checkSandboxRequests(requested, authority, nowMs)];
  yield ["paths", checkProtectedPaths(call, policy)];
}

function checkComplete({ capability, resources }: PreparedCall, { sandbox }: Authority): RuleResult {
  if (capability !== "no_capability" && resources.length > 0 && sandbox !== "no_kind") return undefined;
  return { code: "INCOMPLETE_REQUEST", message: "The request names no capability, resource or sandbox." };
}

function checkToolLists({ tool }: PreparedCall, lists: readonly ToolList[]): RuleResult {
  if (lists.length === 0) return undefined;
  if (toolListsPermit(lists, tool)) return `${tool} is among its tools`;
  const allowed = lists[0]?.names.filter((name) => toolListsPermit(lists, name)).join(", ");
  return { code: "TOOL_NOT_ALLOWED", message: `This part of the work has only these tools: ${allowed || "none"}.` };
}

function checkSafeMode(authority: Authority, need: LeaseCapability): RuleResult {
  if (safeModePermits(authority, need)) return authority.safe ? "safe mode allows reading" : "safe mode is off";
  const message = `Safe mode allows only reading, and this needs the ${need} grant.`;
  return { code: "SAFE_MODE", message, missing: need };
}

function checkMode({ mode }: Authority, need: LeaseCapability): RuleResult {
  if (modePermits(mode, need)) return `${mode} mode permits ${need}`;
  return { code: "MODE_DENIED", message: `This needs the ${need} grant, which ${mode} mode forbids.`, missing: need };
}

/** One lease has to cover all of the resources. */
function checkLeases(
  call: PreparedCall,
  need: LeaseCapability,
  resources: Resource[],
  authority: Authority,
  nowMs: number,
): RuleResult {
  if (!authority.leases.some(({ capability }) => capability === need)) {
    return { code: "NOT_GRANTED", message: `This needs the ${need} grant, which was not given.`, missing: need };
  }
  const leases = listLiveLeases(authority, need, nowMs);
  if (leases.length === 0) return { code: "LEASE_EXPIRED", message: `The ${need} grant has expired.`, missing: need };
  const covering = leases.find((lease) => resources.every((resource) => covers(lease, resource)));
  if (covering) return `lease ${covering.id} covers it`;
  const uncovered = resources.find((resource) => !leases.some((lease) => covers(lease, resource)));
  return denyUncovered(call, need, leases, uncovered, authority.policy?.writable ?? []);
}

function denyUncovered(
  call: PreparedCall,
  need: LeaseCapability,
  leases: Lease[],
  uncovered: Resource | undefined,
  writable: readonly string[],
): DenialReason {
  const leased = leases.flatMap(({ resources }) => resources.map(({ name }) => name)).join(", ") || "nothing";
  switch (uncovered?.kind) {
    case "file": {
      const mounts = need === "read" && uncovered.mount ? [uncovered.mount] : [];
      const { code, message } = denyOutsideWorkspace(uncovered.name, call.workspace);
      const isForCommands = need === "write" && writable.some((directory) => isWithin(directory, uncovered.name));
      const advice = isForCommands ? " File tools do not write there, but commands may." : "";
      return { code, message: message + advice, remedy: { mounts } };
    }
    case "host": {
      const host = URL.parse(uncovered.name)?.host;
      const message = `The network grant reaches only: ${leased}.`;
      return { code: "HOST_NOT_ALLOWED", message, remedy: { domains: host ? [host] : [] } };
    }
    case "command": {
      const message = `Only these commands are approved, with no substitution, variable or redirection to a file: ${leased}.`;
      return { code: "NOT_GRANTED", message, missing: need };
    }
    default:
      return { code: "NOT_GRANTED", message: `No ${need} grant covers ${call.summary}.`, missing: need };
  }
}

/**
 * A command can write and use the network only as far as its Run can. A read by one of Qi's own tools can do neither.
 */
function describeSandbox(
  call: PreparedCall,
  authority: Authority,
  nowMs: number,
  toolLists: readonly ToolList[],
): Sandbox {
  const isBuiltInRead = call.capability === "read" && !call.resources.some(({ kind }) => kind === "tool");
  const mayUse = (capability: LeaseCapability): boolean =>
    !isBuiltInRead &&
    safeModePermits(authority, capability) &&
    modePermits(authority.mode, capability) &&
    listLiveLeases(authority, capability, nowMs).length > 0;
  // Where the lists of tools leave out those that write, a command may not write either.
  const hasWritingTool = call.capability === "write" || toolListsPermit(toolLists, "write", "edit", "apply_patch");
  return {
    kind: authority.sandbox,
    writable: mayUse("write") && hasWritingTool,
    network: mayUse("network"),
    policyDigest: policyDigest(authority.policy),
  };
}
