// Removes stale entries from an overlay's upper directory (Qi's private copies), so that they do not shadow newer
// changes in the lower directory (the user's own). Other entries stay, such as the packages that a Run installed.
import type { Dirent, Stats } from "node:fs";
import { readdir, unlink } from "node:fs/promises";
import { join } from "node:path";
import { removeTree } from "../../../proto/sys/remove.ts";
import { tryLstat } from "../../files/path-info.ts";
import { loadOverlayAttributes } from "./attributes.ts";

export async function dropOutdatedCopies(upper: string, lower: string): Promise<void> {
  const entries = await readEntries(upper);
  if (entries.length === 0) return;
  const parent = tryLstat(lower);
  const userNames = new Set((await readEntries(lower)).map(({ name }) => name));
  for (const entry of entries) {
    // Most entries are files that only the layer has.
    if (!userNames.has(entry.name) && !entry.isDirectory()) continue;
    const upperPath = join(upper, entry.name);
    const lowerPath = join(lower, entry.name);
    const outdated = entry.isDirectory()
      ? await reconcileDirectory(upperPath, lowerPath)
      : await isOutdated(upperPath, lowerPath, parent);
    if (outdated) await discard(upperPath);
  }
}

/** Removes the stale entries inside a directory, or returns true if the whole directory is stale. */
async function reconcileDirectory(upper: string, lower: string): Promise<boolean> {
  const { isCopy, isOpaque, makeTransparent } = await loadOverlayAttributes();
  const upperStats = tryLstat(upper);
  const lowerStats = tryLstat(lower);
  if (!upperStats) return false;
  // The upper directory is a copy-up of one that the user has since deleted or recreated.
  if (isCopy(upper) && (!lowerStats || lowerStats.birthtimeMs > upperStats.birthtimeMs)) return true;
  if (!lowerStats) return false;
  if (!lowerStats.isDirectory()) return lowerStats.ctimeMs > upperStats.birthtimeMs;
  if (isOpaque(upper)) {
    // A command replaced the user's directory. The replacement stays until the user changes anything in theirs.
    if (lowerStats.birthtimeMs <= upperStats.birthtimeMs) return changedSince(lower, upperStats.birthtimeMs);
    // The user created theirs later, so the two are merged.
    makeTransparent(upper);
  }
  await dropOutdatedCopies(upper, lower);
  return false;
}

/** Whether an upper file, symlink or whiteout is older than the user's last change to that path. */
function isOutdated(upper: string, lower: string, parent: Stats | undefined): Promise<boolean> {
  return changedSince(lower, tryLstat(upper)?.ctimeMs ?? Number.POSITIVE_INFINITY, parent);
}

async function changedSince(path: string, timeMs: number, parent?: Stats): Promise<boolean> {
  const stats = tryLstat(path);
  if (!stats) return false;
  if (!stats.isDirectory()) {
    // Adding a hard link also updates ctime, and package managers do that constantly. So a hard-linked file counts as
    // changed only if its directory's mtime is newer too.
    const isLinked = stats.nlink > 1 && parent !== undefined;
    return (isLinked ? Math.min(stats.ctimeMs, parent.mtimeMs) : stats.ctimeMs) > timeMs;
  }
  if (stats.ctimeMs > timeMs) return true;
  for (const { name } of await readEntries(path)) {
    if (await changedSince(join(path, name), timeMs, stats)) return true;
  }
  return false;
}

/** Falls back to `removeTree`, which handles directories, including the read-only ones in Go's module cache. */
async function discard(path: string): Promise<void> {
  await unlink(path).catch(() => removeTree(path));
}

/** Returns no entries for a missing or unreadable directory. */
function readEntries(directory: string): Promise<Dirent[]> {
  return readdir(directory, { withFileTypes: true }).catch(() => []);
}
