import type { MemoryChange } from "../../proto/gen/qi/v1/kernel.ts";
import type { Memory } from "../../proto/gen/qi/v1/types.ts";
import type { Environment } from "../supervisor/home.ts";
import type { Connection } from "./client.ts";
import { listSecretValues } from "./environment.ts";

/**
 * Adds or edits a memory. The request carries fingerprints of this environment's secrets and of the stored API keys, so
 * that the kernel can refuse a text that contains one.
 */
export async function changeMemory(
  qi: Connection,
  environment: Environment,
  change: Partial<MemoryChange>,
): Promise<Memory> {
  const keys = listSecretValues(environment).filter((value) => change.text?.includes(value));
  const { secrets } = await qi.retrying(() => qi.gateway.fingerprint({ keys }));
  return qi.kernel.changeMemory({ ...change, secrets });
}

/** A memory is current until it is corrected or forgotten. */
export function isCurrent({ status }: Memory): boolean {
  return status === "accepted" || status === "proposed";
}
