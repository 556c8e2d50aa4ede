import { runWithTimeLimit } from "../../../../proto/sys/time-limit.ts";

/** Nothing, if a parser fails or takes longer: the text is then shown plain. */
export function tryWithin<T>(ms: number, work: () => T): T | undefined {
  try {
    return runWithTimeLimit(work, ms);
  } catch {
    return undefined;
  }
}
