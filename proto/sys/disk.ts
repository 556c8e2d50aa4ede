import { closeSync, fsyncSync, mkdirSync, openSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Replaces one of a service's own files, whole or not at all. */
export function writeDurably(path: string, data: Uint8Array): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  writeFileSync(`${path}.new`, data, { flush: true, mode: 0o600 });
  renameSync(`${path}.new`, path);
  syncDirectory(dirname(path));
}

/** Makes the creation, removal or renaming of an entry survive a power cut. */
export function syncDirectory(directory: string): void {
  const descriptor = openSync(directory, "r");
  try {
    fsyncSync(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
