// A layout lists what a sandbox shows, hides and makes read-only. Each backend only translates it. A protected
// path is one that is hidden or read-only inside what is shown, such as .env or .git/hooks.
import { isWithin } from "../../proto/sys/paths.ts";
import { rebasePath, tryLstat } from "../files/path-info.ts";
import type { PathMask } from "./masks.ts";
import type { UnmountablePath } from "./unmountable-paths.ts";
import type { View } from "./view/view.ts";

/** `target` is the path inside the sandbox, and `source` is the host path that backs it. */
export interface Mount {
  target: string;
  source: string;
  writable: boolean;
  /** The source is a directory that Qi owns, so the host's own files at `target` are not visible. */
  private?: boolean;
}

export interface LayoutOptions {
  writable: boolean;
  /**
   * The layout is for bubblewrap, Landlock or macOS, which also show the machine's system and toolchain directories. A
   * container does not.
   */
  local: boolean;
  /** Keeps git's history readable even if it holds a file that the policy denies. The caller must filter the output. */
  history?: boolean;
}

export interface Layout {
  /** The system and toolchain directories that are shown. A container has its own instead. */
  view?: View;
  /** The workspace, and the other directories and sockets that the Run was granted. */
  trees: Mount[];
  /** The read-only paths inside the writable trees. */
  readOnly: Mount[];
  /** The placeholders that are mounted over hidden files and directories. */
  masks: PathMask[];
  /**
   * The parent directories of protected paths. Each is made a mount point so that it cannot be renamed, which would
   * move a protected file to a path that the rules no longer match.
   */
  pins: Mount[];
  /**
   * Protected paths that cannot be mounted over, as they are symlinks or missing. They are checked after each command.
   */
  unmountable: UnmountablePath[];
  /**
   * The paths and inodes of all that is mounted. A change means that the running sandbox is stale and must be replaced.
   */
  stamp: string;
  /** A file in git's history that the policy denies reading. If there is one, git's object store is hidden. */
  deniedInHistory?: string;
}

export const UNRESTRICTED_LAYOUT: Layout = { trees: [], readOnly: [], masks: [], pins: [], unmountable: [], stamp: "" };

/** Whether the host's file at that path, or its mask, is visible in the sandbox. */
export function isShownIn({ trees, view }: Pick<Layout, "trees" | "view">, path: string): boolean {
  return trees.some(({ target }) => isWithin(target, path)) || (view?.shows(path) ?? false);
}

/** Whether a command's change to that path would succeed, and would stay. */
export function isWritableIn({ trees, readOnly, masks, unmountable }: Layout, path: string): boolean {
  const tree = treeOf(trees, path);
  if (!tree?.writable || [...readOnly, ...masks].some(({ target }) => isWithin(target, path))) return false;
  return !unmountable.some(({ source }) => isWithin(source, rebasePath(path, tree.target, tree.source)));
}

/** A throwaway copy or overlay of the directory `original`. */
export interface DirectoryCopy {
  original: string;
  /** The copy's path as a mount source. */
  files: string;
  /** Where the executor can read it, which differs if the copy is in another mount namespace. */
  executorPath: string;
}

/**
 * Rebases a layout onto the copies, of which inner ones come first. Outside the copies, only the trees in `writable`
 * stay writable.
 */
export function layoutOnCopies(layout: Layout, copies: readonly DirectoryCopy[], writable: readonly string[]): Layout {
  const exists = (source: string): boolean => {
    const copy = copies.find(({ files }) => isWithin(files, source));
    return tryLstat(copy ? rebasePath(source, copy.files, copy.executorPath) : source) !== undefined;
  };
  const moveToCopy = (mount: Mount): Mount => {
    const copy = copies.find(({ original }) => isWithin(original, mount.source));
    if (copy) return { ...mount, source: rebasePath(mount.source, copy.original, copy.files) };
    return { ...mount, writable: mount.writable && writable.includes(mount.target) };
  };
  const onCopy = (mounts: Mount[]): Mount[] => mounts.map(moveToCopy).filter(({ source }) => exists(source));
  const trees = onCopy(layout.trees);
  const isPresent = ({ target }: PathMask): boolean => {
    const tree = treeOf(trees, target);
    return !tree || exists(rebasePath(target, tree.target, tree.source));
  };
  return {
    ...layout,
    trees,
    readOnly: onCopy(layout.readOnly),
    masks: layout.masks.filter(isPresent),
    pins: [],
    unmountable: [],
  };
}

/** Returns the innermost tree that holds a target. */
export function treeOf(trees: readonly Mount[], target: string): Mount | undefined {
  return sortByDepth(trees).findLast((tree) => isWithin(tree.target, target));
}

/** Puts parents first, which is the order of mounting. Of two mounts for one target, the later is kept. */
export function sortByDepth<T extends { target: string }>(mounts: readonly T[]): T[] {
  const byTarget = new Map(mounts.map((each) => [each.target, each]));
  return [...byTarget.values()].sort((a, b) => a.target.length - b.target.length);
}
