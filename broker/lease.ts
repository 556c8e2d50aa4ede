import type { IssueRequest } from "../proto/gen/qi/v1/broker.ts";
import type { Lease, LeaseCapability, Resource } from "../proto/gen/qi/v1/types.ts";
import { isWithin } from "../proto/runtime/paths.ts";

/** A lease also ends with its Run. */
const LEASE_LIFETIME_MS = 7 * 24 * 3_600_000;

/** Reading the workspace is always leased, and under --safe nothing else is. */
export function issueLeases({ workspace, allow, checks, safe }: IssueRequest, nowMs: number): Lease[] {
  const lease = (id: string, capability: LeaseCapability, resources?: Resource[]): Lease => ({
    id,
    capability,
    resources: resources ?? [],
    unrestricted: !resources,
    expiresAtMs: nowMs + LEASE_LIFETIME_MS,
  });
  const files: Resource[] = [{ kind: "file", name: workspace }];
  const reading = lease("workspace", "read", [...files, { kind: "artifacts", name: "session" }]);
  if (safe) return [reading];
  return [
    reading,
    ...[...new Set(allow)]
      .filter((capability) => capability !== "read" && capability !== "no_capability")
      .map((capability) => lease(`allow-${capability}`, capability, capability === "write" ? files : undefined)),
    ...checks.map((name, index) => lease(`check-${index + 1}`, "verify", [{ kind: "check", name }])),
  ];
}

export function isLive(lease: Lease, nowMs: number): boolean {
  return nowMs < lease.expiresAtMs;
}

export function covers(lease: Lease, resource: Resource): boolean {
  if (resource.kind === "no_kind") return false;
  if (lease.unrestricted) return true;
  return lease.resources.some(
    ({ kind, name }) =>
      kind === resource.kind &&
      name !== "" &&
      (kind === "file" ? isWithin(name, resource.name) : name === resource.name),
  );
}
