import { runWithTimeLimit } from "../../../../proto/sys/time-limit.ts";

/** Runs a parser. Returns undefined if it fails or takes longer than `ms`, and the caller then shows plain text. */
export function tryWithTimeout<T>(ms: number, work: () => T): T | undefined {
  try {
    return runWithTimeLimit(work, ms);
  } catch {
    return undefined;
  }
}
