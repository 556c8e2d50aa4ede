// Where the content of a view's writable places is kept: one folder for each, in a layer's directory.
import { accessSync, constants, mkdirSync, rmSync } from "node:fs";
import { basename, join, relative } from "node:path";
import { sha256 } from "../../../proto/sys/hash.ts";
import { isWithin } from "../../../proto/sys/paths.ts";
import { look, resolved } from "../../files/places.ts";
import type { Mount } from "../layout.ts";
import { isLayered, type Place, type View } from "../view/view.ts";

export interface Storage {
  layer: string;
  /** What stands at XDG_CACHE_HOME. */
  cache: string;
  /** A directory that ends with the sandbox. */
  own: string;
  /** The sandbox is on a copy of the workspace. */
  onCopy: boolean;
}

export function folderName({ path }: Place): string {
  return `${basename(path)
    .replace(/[^\w.-]/g, "_")
    .slice(0, 40)}-${sha256(path).slice(0, 12)}`;
}

/** A directory that the user could not write in stays read-only, as it is in their own shell. */
export function wantsOverlay(place: Place, { onCopy }: Storage): boolean {
  if (!isLayered(place) || (place.kind === "builds" && onCopy)) return false;
  try {
    accessSync(place.path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** The mount for one of a view's places, given whether it has an overlay. Returns nothing for one that is gone. */
export function mountFor(place: Place, storage: Storage, overlaid: boolean): Mount[] {
  const { path: target, kind } = place;
  const folder = join(storage.layer, folderName(place));
  const directory = (source: string, writable = true): Mount[] => {
    mkdirSync(source, { recursive: true, mode: 0o700 });
    return [{ target, source, writable, private: true }];
  };
  if (overlaid) return [{ target, source: join(folder, "merged"), writable: true }];
  if (kind === "shared_cache") return directory(storage.cache);
  if (kind === "blank") return directory(join(storage.own, folderName(place)), false);
  if (kind === "builds") return directory(join(storage.own, folderName(place)));
  if (kind === "private") return directory(join(folder, "private"));
  const exists = look(target) !== undefined;
  // The same directory becomes the overlay's upper one, once the user has that cache too.
  if (kind === "caches" || (kind === "packages" && !exists))
    return directory(join(folder, exists ? "private" : "upper"));
  return exists ? [{ target, source: target, writable: false }] : [];
}

/**
 * Removes the files of settings that commands have made in a private directory, where the user has none. Such a file
 * could replace a check's test runner. Returns their paths as commands see them.
 */
export function removePlantedSettings(view: View, mounts: readonly Mount[]): string[] {
  const planted: string[] = [];
  for (const path of view.settings.keys()) {
    const mount = mounts.findLast(({ target }) => isWithin(target, path));
    if (!mount?.private || view.places.some((place) => isWithin(path, place.path))) continue;
    if (removeInside(mount.source, relative(mount.target, path))) planted.push(path);
  }
  return planted;
}

/** A command may have put a link on the way, and then that link is what goes. Returns whether anything was there. */
export function removeInside(root: string, name: string): boolean {
  let path = resolved(root) ?? root;
  for (const part of name.split("/")) {
    path = join(path, part);
    const stats = look(path);
    if (!stats) return false;
    if (stats.isSymbolicLink()) break;
  }
  rmSync(path, { recursive: true, force: true });
  return true;
}
