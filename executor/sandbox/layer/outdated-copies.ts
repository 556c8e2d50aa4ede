// A private copy must not hide what the user has done since. This drops each entry of a layer's upper directory
// whose counterpart in the user's own is newer, and keeps the rest, such as the packages that a Run added.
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

/** Drops what is outdated inside a directory, or returns true if the whole directory is. */
async function reconcileDirectory(upper: string, lower: string): Promise<boolean> {
  const { isCopy, isOpaque, makeTransparent } = await loadOverlayAttributes();
  const own = tryLstat(upper);
  const theirs = tryLstat(lower);
  if (!own) return false;
  // The copy holds changes to a directory that the user has since deleted, or made anew.
  if (isCopy(upper) && (!theirs || theirs.birthtimeMs > own.birthtimeMs)) return true;
  if (!theirs) return false;
  if (!theirs.isDirectory()) return theirs.ctimeMs > own.birthtimeMs;
  if (isOpaque(upper)) {
    // A command replaced the user's directory, and that stands until the user changes theirs.
    if (theirs.birthtimeMs <= own.birthtimeMs) return changedSince(lower, own.birthtimeMs);
    makeTransparent(upper);
  }
  await dropOutdatedCopies(upper, lower);
  return false;
}

/** Judges a file, a link, or the device that marks a deletion. */
function isOutdated(upper: string, lower: string, parent: Stats | undefined): Promise<boolean> {
  return changedSince(lower, tryLstat(upper)?.ctimeMs ?? Number.POSITIVE_INFINITY, parent);
}

async function changedSince(path: string, timeMs: number, parent?: Stats): Promise<boolean> {
  const stats = tryLstat(path);
  if (!stats) return false;
  if (!stats.isDirectory()) {
    // Another hard link to a file moves its ctime too, and package managers make such links all the time.
    const isLinked = stats.nlink > 1 && parent !== undefined;
    return (isLinked ? Math.min(stats.ctimeMs, parent.mtimeMs) : stats.ctimeMs) > timeMs;
  }
  if (stats.ctimeMs > timeMs) return true;
  for (const { name } of await readEntries(path)) {
    if (await changedSince(join(path, name), timeMs, stats)) return true;
  }
  return false;
}

/** Go leaves directories that their owner may not write in, and only `removeTree` gets through those. */
async function discard(path: string): Promise<void> {
  await unlink(path).catch(() => removeTree(path));
}

/** A directory that has gone, or that cannot be read, has no entries to compare. */
function readEntries(directory: string): Promise<Dirent[]> {
  return readdir(directory, { withFileTypes: true }).catch(() => []);
}
