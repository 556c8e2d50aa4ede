// The bytes that the broker signs and the executor checks.
import { Claims, Policy, PreparedCall } from "../gen/qi/v1/types.ts";
import { sha256 } from "../sys/hash.ts";

export function callDigest(prepared: PreparedCall): string {
  return sha256(PreparedCall.encode(prepared).finish());
}

export function signedBytes(claims: Claims): Uint8Array {
  return Claims.encode(claims).finish();
}

export function policyDigest(policy: Policy = Policy.create()): string {
  return sha256(Policy.encode(policy).finish());
}
