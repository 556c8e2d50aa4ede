// Helpers for `catch` blocks that expect I/O or input errors, but must not swallow a bug in Qi's own code. The
// recording threads load this file, so it must not import gRPC (which proto/rpc/errors.ts does).

import { log } from "../../proto/rpc/log.ts";
import { isProgrammingError, messageOf } from "../../proto/sys/errors.ts";

/**
 * Logs the error only if it is a programming error. Use it where the code must continue, as in a timer or a clean-up.
 */
export function logIfBug(error: unknown): void {
  if (isProgrammingError(error)) logFailure("The executor met a bug", error);
}

/** Logs an error with its stack. `what` says which operation failed. */
export function logFailure(what: string, error: unknown): void {
  log("error", `${what}: ${messageOf(error)}`, { stack: error instanceof Error ? error.stack : undefined });
}
