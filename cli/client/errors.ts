import { errorMessage, logError, problemOf } from "../../proto/rpc/errors.ts";
import { isProgrammingError } from "../../proto/sys/errors.ts";
import { describeProblem, type Language } from "./problem-words/index.ts";

/** Returns the user-facing message for an error, whether it came from a service or was thrown here. */
export function describeError(error: unknown, language: Language = "en"): string {
  return describeProblem({ message: errorMessage(error), problem: problemOf(error) }, language);
}

/** Returns the user-facing message for a bug in Qi. It includes the stack, for the bug report. */
export function describeBug(error: unknown): string {
  const stack = error instanceof Error ? error.stack : undefined;
  return `This is a bug in Qi: ${stack ?? String(error)}`;
}

/** Logs the error only if it is a bug in Qi. Use it where a failure is harmless or is reported elsewhere. */
export function logIfBug(error: unknown): void {
  if (isProgrammingError(error)) logError(error);
}
