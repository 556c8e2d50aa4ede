// Directories of dependencies that a worktree shares with the user's workspace instead of copying them. In the worktree
// each is an empty directory, on which a sandbox mounts an overlay. Whatever cannot work with that has it copied after
// all.
import { chmodSync, lstatSync, mkdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { PreparedCall } from "../../proto/gen/qi/v1/types.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { readTextOrEmpty, tryLstat, tryReaddir } from "../files/path-info.ts";

export interface SharedDirectory {
  /** The path from the workspace. */
  path: string;
  /** This folder has `upper`, `work` and `merged` for the overlay, and `lower`, which is a link. */
  folder: string;
  /** The user's own directory. */
  lower: string;
  /** Someone has put files into the empty directory, which an overlay would hide. */
  isFilled: boolean;
}

/** A smaller directory is copied, since a mount costs each sandbox something. */
const MIN_ENTRIES = 200;
const MIN_BYTES: number = 4 * 1024 * 1024;
export const MAX_SHARED_DIRECTORIES = 16;

/** Returns those of the directories that are worth sharing, the nearest to the top first. */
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
    const folder = join(foldersOf(worktree), `${index}`);
    const path = relative(source, lower);
    for (const name of ["upper", "work", "merged"]) mkdirSync(join(folder, name), { recursive: true });
    chmodSync(join(folder, "upper"), lstatSync(lower).mode);
    symlinkSync(lower, join(folder, "lower"));
    writeFileSync(join(folder, "path.v1"), path, { flush: true });
  }
}

/** A directory that has gone from the worktree is no longer shared. */
export function listShared(worktree: string): SharedDirectory[] {
  return tryReaddir(foldersOf(worktree)).flatMap(({ name }) => {
    const folder = join(foldersOf(worktree), name);
    const path = readTextOrEmpty(join(folder, "path.v1"));
    if (path === "" || !tryLstat(join(worktree, path))?.isDirectory()) return [];
    return {
      path,
      folder,
      lower: readlinkSync(join(folder, "lower")),
      isFilled: tryReaddir(join(worktree, path)).length > 0,
    };
  });
}

/** A scope's workspace shares nothing unless it is a worktree. */
export function listSharedIn({ workspace, origin }: Scope): SharedDirectory[] {
  return workspace === origin ? [] : listShared(workspace);
}

/** Lists the shared directories that a file tool would look into, or move. */
export function listSharedReachedBy({ tool, resources }: PreparedCall, scope: Scope): SharedDirectory[] {
  const files = resources.flatMap(({ kind, name }) => (kind === "file" ? name : []));
  if (files.length === 0) return [];
  return listSharedIn(scope).filter(({ path }) => {
    const directory = join(scope.workspace, path);
    return files.some((file) => isWithin(directory, file) || (tool === "move" && isWithin(file, directory)));
  });
}

function foldersOf(worktree: string): string {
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
