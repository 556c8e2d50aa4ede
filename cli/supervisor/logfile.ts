import { appendFileSync, renameSync, statSync } from "node:fs";

const ROTATE_AT_BYTES = 5 * 1024 * 1024;

/** Keeps one older file beside the log. A log that cannot be written must not stop the services. */
export function appendLog(path: string, data: string | Buffer): void {
  try {
    if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > ROTATE_AT_BYTES) renameSync(path, `${path}.1`);
    appendFileSync(path, data, { mode: 0o600 });
  } catch {}
}
