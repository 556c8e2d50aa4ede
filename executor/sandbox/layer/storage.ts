// Decides which host directory backs each toolchain directory (view entry) that a sandbox shows. The layer's directory
// keeps a project's private writes to them, with one folder for each entry. files/toolchains/catalog.ts defines the
// kinds of entry.
import { accessSync, constants, mkdirSync, rmSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { sha256 } from "../../../proto/sys/hash.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { tryLstat, tryRealpath } from "../../files/path-info.ts";
import type { Mount } from "../layout.ts";
import { isLayered, type View, type ViewEntry } from "../view/view.ts";

export interface LayerStorage {
  /** The layer's directory. */
  layer: string;
  /** The host directory that is mounted at XDG_CACHE_HOME. */
  cache: string;
  /** A directory that is deleted with the sandbox. */
  scratch: string;
  /** The sandbox works on a copy of the workspace, which must not reuse the user's build output. */
  onCopy: boolean;
}

export function folderName({ path }: ViewEntry): string {
  const name = basename(path).replace(/[^\w.-]/g, "_");
  return `${name.slice(0, 40)}-${sha256(path).slice(0, 12)}`;
}

/** Whether the entry should get an overlay. A directory that the user cannot write to stays read-only. */
export function wantsOverlay(entry: ViewEntry, { onCopy }: LayerStorage): boolean {
  if (!isLayered(entry) || (entry.kind === "builds" && onCopy)) return false;
  try {
    accessSync(entry.path, constants.W_OK);
    return true;
  } catch {
    // The directory is missing, or the user may not write in it.
    return false;
  }
}

/** Returns the mount for one of a view's entries, given whether it has an overlay, or none if its path is gone. */
export function mountFor(entry: ViewEntry, storage: LayerStorage, overlaid: boolean): Mount[] {
  const { path: target, kind } = entry;
  const folder = join(storage.layer, folderName(entry));
  const directory = (source: string, writable = true): Mount[] => {
    mkdirSync(source, { recursive: true, mode: 0o700 });
    return [{ target, source, writable, private: true }];
  };
  if (overlaid) return [{ target, source: join(folder, "merged"), writable: true }];
  if (kind === "shared_cache") return directory(storage.cache);
  if (kind === "blank") return directory(join(storage.scratch, folderName(entry)), false);
  if (kind === "builds") return directory(join(storage.scratch, folderName(entry)));
  if (kind === "private") return directory(join(folder, "private"));
  const exists = tryLstat(target) !== undefined;
  // If the user has no such cache yet, writes go to `upper`, so that they carry over once an overlay is mounted.
  if (kind === "caches" || (kind === "packages" && !exists)) {
    return directory(join(folder, exists ? "private" : "upper"));
  }
  return exists ? [{ target, source: target, writable: false }] : [];
}

/**
 * Removes toolchain settings files that commands have created in a private directory, where the user has none. Such a
 * file could replace a check's test runner. Returns their paths inside the sandbox.
 */
export function removePlantedSettings(view: View, mounts: readonly Mount[]): string[] {
  const planted: string[] = [];
  for (const path of view.settings.keys()) {
    const mount = mounts.findLast(({ target }) => isWithin(target, path));
    if (!mount?.private || view.entries.some((entry) => isWithin(path, entry.path))) continue;
    if (removeInside(mount.source, relative(mount.target, path))) planted.push(path);
  }
  return planted;
}

/**
 * Removes a path below `root`, and returns whether it existed. Symlinks are not followed: if a component of the path is
 * one, only that symlink is removed.
 */
export function removeInside(root: string, name: string): boolean {
  let path = tryRealpath(root) ?? root;
  for (const part of name.split("/")) {
    path = join(path, part);
    const stats = tryLstat(path);
    if (!stats) return false;
    if (stats.isSymbolicLink()) break;
  }
  rmSync(path, { recursive: true, force: true });
  return true;
}
