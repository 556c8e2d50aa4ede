import { policyDigest } from "../proto/domain/digests.ts";
import type { ToolList } from "../proto/gen/qi/v1/extensions.ts";
import {
  type Authority,
  Denial,
  type Lease,
  type LeaseCapability,
  Policy,
  type PreparedCall,
  type Resource,
  type Sandbox,
  type TraceEntry,
} from "../proto/gen/qi/v1/types.ts";
import { quote } from "../proto/sys/shell.ts";
import { covers, isLive, needOf } from "./lease.ts";
import { listsPermit, modePermits, safePermits } from "./narrow.ts";
import { forbiddenCommand, outside, protectedFile } from "./protect.ts";
import { unmetRequests } from "./requests.ts";

export type Verdict = { trace: TraceEntry[] } & ({ sandbox: Sandbox } | { denial: Denial });

/** Why a rule passes, or its denial. One with nothing to say stays out of the trace. */
type Finding = string | Denial | undefined;

/** Denies unless every rule passes. The trace has the rules in order, up to the one that denied. */
export function judge(
  prepared: PreparedCall,
  authority: Authority,
  nowMs: number,
  tools: readonly ToolList[] = [],
): Verdict {
  const { policy = Policy.create() } = authority;
  const own = prepared.resources.filter(({ requested }) => !requested);
  const requested = prepared.resources.filter((each) => each.requested);
  const needs = [...new Set([prepared.capability, ...own.map((each) => needOf(prepared, each))])];
  const leased = (need: LeaseCapability): Finding =>
    lease(
      prepared,
      need,
      own.filter((each) => needOf(prepared, each) === need),
      authority,
      nowMs,
    );
  const rules: (readonly [string, () => Finding])[] = [
    ["request", (): Finding => incomplete(prepared, authority)],
    ["tools", (): Finding => listed(prepared, tools)],
    ...needs.map((need) => ["safe", (): Finding => safe(authority, need)] as const),
    ...needs.map((need) => ["mode", (): Finding => mode(authority, need)] as const),
    ["commands", (): Finding => forbiddenCommand(prepared, policy)],
    ...needs.map((need) => ["lease", (): Finding => leased(need)] as const),
    ["sandbox", (): Finding => unmetRequests(requested, authority, nowMs)],
    ["paths", (): Finding => protectedFile(prepared, policy)],
  ];
  const trace: TraceEntry[] = [];
  for (const [rule, apply] of rules) {
    const finding = apply();
    if (typeof finding === "string") trace.push({ rule, passed: true, detail: finding });
    else if (finding) return { trace: [...trace, { rule, passed: false, detail: finding.message }], denial: finding };
  }
  return { trace, sandbox: mirror(authority, prepared, tools, nowMs) };
}

function deny(code: string, message: string, missing?: LeaseCapability, flag?: string): Denial {
  return Denial.create({ code, message, missing, flag });
}

function incomplete({ capability, resources }: PreparedCall, { sandbox }: Authority): Finding {
  const whole = capability !== "no_capability" && resources.length > 0 && sandbox !== "no_kind";
  return whole ? undefined : deny("INCOMPLETE_REQUEST", "The request names no capability, resource or sandbox.");
}

function listed({ tool }: PreparedCall, lists: readonly ToolList[]): Finding {
  if (listsPermit(lists, tool)) return lists.length > 0 ? `${tool} is among its tools` : undefined;
  const allowed = lists[0]?.names.filter((name) => listsPermit(lists, name)).join(", ");
  return deny("TOOL_NOT_ALLOWED", `This part of the work has only these tools: ${allowed || "none"}.`);
}

function safe(authority: Authority, need: LeaseCapability): Finding {
  if (safePermits(authority, need)) return authority.safe ? "--safe allows reading" : "--safe is off";
  return deny("SAFE_MODE", `--safe allows only reading, and this needs the ${need} grant.`, need);
}

function mode(authority: Authority, need: LeaseCapability): Finding {
  if (modePermits(authority.mode, need)) return `${authority.mode} mode permits ${need}`;
  return deny("MODE_DENIED", `This needs the ${need} grant, which ${authority.mode} mode forbids.`, need);
}

function lease(
  call: PreparedCall,
  need: LeaseCapability,
  resources: Resource[],
  { leases }: Authority,
  nowMs: number,
): Finding {
  const held = leases.filter(({ capability }) => capability === need);
  if (held.length === 0) return deny("NOT_GRANTED", `This needs the ${need} grant, which was not given.`, need);
  const live = held.filter((each) => isLive(each, nowMs));
  if (live.length === 0) return deny("LEASE_EXPIRED", `The ${need} grant has expired.`, need);
  const whole = live.find((candidate) => resources.every((resource) => covers(candidate, resource)));
  if (whole) return `lease ${whole.id} covers it`;
  return uncovered(
    call,
    need,
    live,
    resources.find((resource) => !live.some((each) => covers(each, resource))),
  );
}

function uncovered(call: PreparedCall, need: LeaseCapability, live: Lease[], stray: Resource | undefined): Denial {
  const names = live.flatMap(({ resources }) => resources.map(({ name }) => name)).join(", ") || "nothing";
  switch (stray?.kind) {
    case "file":
      return outside(
        stray.name,
        call.workspace,
        need === "read" && stray.mount ? `--add-dir ${quote(stray.mount)}` : "",
      );
    case "host": {
      const host = URL.parse(stray.name)?.host;
      const flag = host && `--allow-domain ${quote(host)}`;
      return deny("HOST_NOT_ALLOWED", `The network grant reaches only: ${names}.`, undefined, flag);
    }
    case "command":
      return deny(
        "NOT_GRANTED",
        `Only these commands are approved, with no substitution, variable or redirection to a file: ${names}.`,
        need,
      );
    default:
      return deny("NOT_GRANTED", `No ${need} grant covers ${call.summary}.`, need);
  }
}

/** A command reaches what the Run was granted and no more. A read by one of Qi's own tools reaches nothing. */
function mirror(authority: Authority, call: PreparedCall, tools: readonly ToolList[], nowMs: number): Sandbox {
  const reaches = call.capability !== "read" || call.resources.some(({ kind }) => kind === "tool");
  const holds = (capability: LeaseCapability): boolean =>
    reaches &&
    safePermits(authority, capability) &&
    modePermits(authority.mode, capability) &&
    authority.leases.some((each) => each.capability === capability && isLive(each, nowMs));
  const writable = holds("write") && (call.capability === "write" || listsPermit(tools, "write", "edit"));
  return { kind: authority.sandbox, writable, network: holds("network"), policyDigest: policyDigest(authority.policy) };
}
