import { errorMessage, logError, problemOf } from "../../proto/rpc/errors.ts";
import { isProgrammingError } from "../../proto/sys/errors.ts";
import { describeProblem, type Language } from "./problem-words/index.ts";

/** Returns what a person is told of an error, whether a service sent it or it was thrown here. */
export function describeError(error: unknown, language: Language = "en"): string {
  return describeProblem({ message: errorMessage(error), problem: problemOf(error) }, language);
}

/** Returns what a person is told of a mistake in Qi's own code: its stack, with which they can report it. */
export function describeBug(error: unknown): string {
  const stack = error instanceof Error ? error.stack : undefined;
  return `This is a bug in Qi: ${stack ?? String(error)}`;
}

/**
 * Logs the error only if it is a mistake in Qi's own code. Use it where a failure is harmless or reported elsewhere.
 */
export function logIfBug(error: unknown): void {
  if (isProgrammingError(error)) logError(error);
}
