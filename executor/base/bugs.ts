// What a `catch` block that expects a fault of the input or the machine does with a mistake in Qi's own code.
// The recording threads load this file, so it must not import gRPC, as proto/rpc/errors.ts does.

import { log } from "../../proto/rpc/log.ts";
import { isProgrammingError, messageOf } from "../../proto/sys/errors.ts";

/** Logs a bug in a place that has to go on regardless, such as a timer or a clean-up. */
export function logIfBug(error: unknown): void {
  if (isProgrammingError(error)) logFailure("The executor met a bug", error);
}

/** Logs an error with its stack, after a few words on what it stopped. */
export function logFailure(what: string, error: unknown): void {
  log("error", `${what}: ${messageOf(error)}`, { stack: error instanceof Error ? error.stack : undefined });
}
