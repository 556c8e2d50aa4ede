// Dependency directories, such as node_modules, that a worktree shares with the user's workspace instead of copying. In
// the worktree each is an empty directory, on which a sandbox mounts an overlay. Where an overlay cannot be used, the
// directory is copied on demand.
import { chmodSync, lstatSync, mkdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { PreparedCall } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { readTextOrEmpty, tryLstat, tryReaddir } from "../files/path-info.ts";

export interface SharedDirectory {
  /** The path relative to the workspace. */
  path: string;
  /** This folder has `upper`, `work` and `merged` for the overlay, and `lower`, which is a link. */
  folder: string;
  /** The user's own directory. */
  lower: string;
  /** The worktree's mount point is no longer empty, so an overlay would hide files. */
  hasOwnFiles: boolean;
}

/** A directory below both of these limits is copied, since each mount slows every sandbox's start. */
const MIN_ENTRIES = 200;
const MIN_BYTES: number = 4 * 1024 * 1024;
export const MAX_SHARED_DIRECTORIES = 16;

/** Returns the directories that are large enough to share, preferring shorter paths. */
export function chooseShared(directories: readonly string[]): string[] {
  const chosen: string[] = [];
  for (const directory of directories.toSorted((a, b) => a.length - b.length)) {
    if (chosen.length < MAX_SHARED_DIRECTORIES && isLarge(directory)) chosen.push(directory);
  }
  return chosen;
}

/** Prepares the overlays for directories of `source` that have been left empty in the worktree. */
export function shareDirectories(worktree: string, source: string, directories: readonly string[]): void {
  for (const [index, lower] of directories.entries()) {
    const folder = join(overlayRootOf(worktree), `${index}`);
    const path = relative(source, lower);
    for (const name of ["upper", "work", "merged"]) mkdirSync(join(folder, name), { recursive: true });
    chmodSync(join(folder, "upper"), lstatSync(lower).mode);
    symlinkSync(lower, join(folder, "lower"));
    writeFileSync(join(folder, "path.v1"), path, { flush: true });
  }
}

/** Lists a worktree's shared directories, except those that have been deleted from the worktree. */
export function listShared(worktree: string): SharedDirectory[] {
  return tryReaddir(overlayRootOf(worktree)).flatMap(({ name }) => {
    const folder = join(overlayRootOf(worktree), name);
    const path = readTextOrEmpty(join(folder, "path.v1"));
    if (path === "" || !tryLstat(join(worktree, path))?.isDirectory()) return [];
    return {
      path,
      folder,
      lower: readlinkSync(join(folder, "lower")),
      hasOwnFiles: tryReaddir(join(worktree, path)).length > 0,
    };
  });
}

/** Returns nothing unless the scope is in a worktree, which is when `workspace` differs from the user's `origin`. */
export function listSharedIn({ workspace, origin }: Scope): SharedDirectory[] {
  return workspace === origin ? [] : listShared(workspace);
}

/** Lists the shared directories that a file tool would look into, or move. */
export function listSharedTouchedBy({ tool, resources }: PreparedCall, scope: Scope): SharedDirectory[] {
  const files = resources.flatMap(({ kind, name }) => (kind === "file" ? name : []));
  if (files.length === 0) return [];
  return listSharedIn(scope).filter(({ path }) => {
    const directory = join(scope.workspace, path);
    return files.some((file) => isWithin(directory, file) || (tool === "move" && isWithin(file, directory)));
  });
}

function overlayRootOf(worktree: string): string {
  return join(dirname(worktree), "shared");
}

function isLarge(top: string): boolean {
  const directories = [top];
  let count = 0;
  let bytes = 0;
  for (const directory of directories) {
    for (const entry of tryReaddir(directory)) {
      const path = join(directory, entry.name);
      count += 1;
      bytes += entry.isFile() ? (lstatSync(path, { throwIfNoEntry: false })?.size ?? 0) : 0;
      if (count >= MIN_ENTRIES || bytes >= MIN_BYTES) return true;
      if (entry.isDirectory()) directories.push(path);
    }
  }
  return false;
}
