import { appendFileSync, renameSync, statSync } from "node:fs";
import { isProgrammingError } from "../../proto/sys/errors.ts";

const ROTATE_AT_BYTES = 5 * 1024 * 1024;

/** Appends to a log file, and rotates it to PATH.1 when it grows too large. */
export function appendLog(path: string, data: string | Buffer): void {
  try {
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    if (size > ROTATE_AT_BYTES) renameSync(path, `${path}.1`);
    appendFileSync(path, data, { mode: 0o600 });
  } catch (error) {
    // A log that cannot be written, as on a full disk, must not stop the services.
    if (isProgrammingError(error)) throw error;
  }
}
