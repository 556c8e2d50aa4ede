// Keeps the directory of sockets from vanishing. It lies in /tmp, where people, and cleaners such as systemd-tmpfiles,
// delete things.
import { lstatSync, lutimesSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { rethrowIfBug } from "../../proto/sys/errors.ts";
import { socketDirectory, socketPath } from "../../proto/sys/paths.ts";
import { ensureSocketDirectory } from "./home.ts";

/** Cleaners remove what has not been touched for some days. */
const TOUCH_AFTER_MS = 3_600_000;

/** Returns false if the directory cannot be made, or if another user has taken its name. */
export function restoreSocketDirectory(home: string): boolean {
  try {
    ensureSocketDirectory(home);
    return true;
  } catch (error) {
    rethrowIfBug(error);
    return false;
  }
}

/** Renews the times of the directory and of all that is in it, once they are old. Using a socket does not. */
export function touchOldSockets(home: string): void {
  const directory = socketDirectory(home);
  const now = new Date();
  try {
    if (now.getTime() - lstatSync(socketPath(home, "supervisor")).mtimeMs < TOUCH_AFTER_MS) return;
    const entries = readdirSync(directory, { withFileTypes: true });
    // A sandbox can write in the subdirectories, so nothing below them is followed.
    for (const { name } of entries) lutimesSync(join(directory, name), now, now);
    lutimesSync(directory, now, now);
  } catch (error) {
    // A sandbox's socket may have gone meanwhile.
    rethrowIfBug(error);
  }
}

export function removeSocketDirectory(home: string): void {
  // This throws if the directory is not private to this user, so nobody else's is deleted.
  const directory = ensureSocketDirectory(home);
  rmSync(directory, { recursive: true });
}
