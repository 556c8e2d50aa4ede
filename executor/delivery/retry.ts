import { setTimeout as sleep } from "node:timers/promises";
import { overridable } from "../../proto/sys/failpoints.ts";

const WAITS_MS = [1000, 5000, 30_000, 120_000];

/** Repeats a step that failed in a way that time may mend. The step has to look first whether it is still needed. */
export async function retryForAWhile<T>(
  step: () => Promise<T>,
  isTransient: (error: unknown) => boolean,
  signal: AbortSignal,
): Promise<T> {
  for (const waitMs of overridable("waits of a delivery", WAITS_MS)) {
    try {
      return await step();
    } catch (error) {
      if (!isTransient(error)) throw error;
    }
    await sleep(waitMs, undefined, { signal });
  }
  return step();
}
