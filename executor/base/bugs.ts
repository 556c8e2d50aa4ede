// Tells a mistake in Qi's own code from a fault of the input or the machine, for the `catch` blocks that expect the
// second kind. The recording threads load this file, so it must not import gRPC, as proto/rpc/errors.ts does.

import { log } from "../../proto/rpc/log.ts";
import { codeOf, isProgrammingError, messageOf } from "../../proto/sys/errors.ts";

/** Node throws these as a TypeError or a RangeError, although a path, a URL or a server's answer is at fault. */
const INPUT_FAULT_CODES = [
  "ERR_INVALID_ARG_VALUE",
  "ERR_INVALID_URL",
  "ERR_INVALID_PROTOCOL",
  "ERR_INVALID_CHAR",
  "ERR_INVALID_HTTP_TOKEN",
  "ERR_INVALID_MIME_SYNTAX",
  "ERR_ENCODING_NOT_SUPPORTED",
  "ERR_FS_FILE_TOO_LARGE",
];
/** `fetch` reports a network failure, a bad header and a URL with a password as TypeErrors that have no code. */
const FETCH_FAULT = /^(fetch failed|terminated)$|^Headers\b|to a ByteString|includes credentials/;

export function isBug(error: unknown): boolean {
  if (!isProgrammingError(error)) return false;
  return !INPUT_FAULT_CODES.includes(codeOf(error) ?? "") && !FETCH_FAULT.test(messageOf(error));
}

/** Lets a bug out of a `catch` block, so that it ends the call and is reported there. */
export function rethrowIfBug(error: unknown): void {
  if (isBug(error)) throw error;
}

/** Logs a bug in a place that has to go on regardless, such as a timer or a clean-up. */
export function logIfBug(error: unknown): void {
  if (isBug(error)) logFailure("The executor met a bug", error);
}

/** Logs an error with its stack, after a few words on what it stopped. */
export function logFailure(what: string, error: unknown): void {
  log("error", `${what}: ${messageOf(error)}`, { stack: error instanceof Error ? error.stack : undefined });
}
