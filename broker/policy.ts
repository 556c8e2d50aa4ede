import {
  type Authority,
  Denial,
  type LeaseCapability,
  type PreparedCall,
  type Sandbox,
  type TraceEntry,
} from "../proto/gen/qi/v1/types.ts";
import { covers, isLive } from "./lease.ts";
import { modePermits, safePermits } from "./narrow.ts";

export type Verdict = { trace: TraceEntry[] } & ({ sandbox: Sandbox } | { denial: Denial });

/** Denies unless every rule passes. The trace has the rules in order, up to the one that denied. */
export function judge(prepared: PreparedCall, authority: Authority, nowMs: number): Verdict {
  const { capability, resources } = prepared;
  const trace: TraceEntry[] = [];
  const deny = (rule: string, code: string, detail: string, missing?: LeaseCapability): Verdict => ({
    trace: [...trace, { rule, passed: false, detail }],
    denial: Denial.create({ code, message: detail, missing }),
  });

  if (capability === "no_capability" || resources.length === 0 || authority.sandbox === "no_kind") {
    return deny("request", "INCOMPLETE_REQUEST", "The request names no capability, resource or sandbox.");
  }

  if (!safePermits(authority, capability)) {
    return deny("safe", "SAFE_MODE", `--safe allows only reading, and this needs the ${capability} grant.`, capability);
  }
  trace.push({ rule: "safe", passed: true, detail: authority.safe ? "--safe allows reading" : "--safe is off" });

  if (!modePermits(authority.mode, capability)) {
    return deny(
      "mode",
      "MODE_DENIED",
      `This needs the ${capability} grant, which ${authority.mode} mode forbids.`,
      capability,
    );
  }
  trace.push({ rule: "mode", passed: true, detail: `${authority.mode} mode permits ${capability}` });

  const held = authority.leases.filter((lease) => lease.capability === capability);
  if (held.length === 0) {
    return deny("lease", "NOT_GRANTED", `This needs the ${capability} grant, which was not given.`, capability);
  }
  const live = held.filter((lease) => isLive(lease, nowMs));
  if (live.length === 0) return deny("lease", "LEASE_EXPIRED", `The ${capability} grant has expired.`, capability);

  const lease = live.find((candidate) => resources.every((resource) => covers(candidate, resource)));
  if (!lease) {
    const stray = resources.find((resource) => !live.some((candidate) => covers(candidate, resource)));
    return stray?.kind === "file"
      ? deny("lease", "OUTSIDE_WORKSPACE", `${stray.name} is outside the workspace, ${prepared.workspace}.`)
      : deny("lease", "NOT_GRANTED", `No ${capability} grant covers ${prepared.summary}.`, capability);
  }
  trace.push({ rule: "lease", passed: true, detail: `lease ${lease.id} covers it` });

  return { trace, sandbox: mirror(authority, capability, nowMs) };
}

/** A command reaches what the Run was granted and no more. A read reaches nothing. */
function mirror(authority: Authority, needed: LeaseCapability, nowMs: number): Sandbox {
  const holds = (capability: LeaseCapability): boolean =>
    needed !== "read" &&
    safePermits(authority, capability) &&
    modePermits(authority.mode, capability) &&
    authority.leases.some((lease) => lease.capability === capability && isLive(lease, nowMs));
  return { kind: authority.sandbox, writable: holds("write"), network: holds("network") };
}
