// A layout says what a sandbox shows, hides and keeps unchanged. Each backend only translates it.
import { isWithin } from "../../proto/sys/paths.ts";
import { rebasePath, tryLstat } from "../files/path-info.ts";
import type { PathMask } from "./masks.ts";
import type { UnmountablePath } from "./unmountable-paths.ts";
import type { View } from "./view/view.ts";

/** A target is a path as commands see it, and a source is where the content really is. */
export interface Mount {
  target: string;
  source: string;
  writable: boolean;
  /** The source is a directory of Qi's, with none of the machine's files in it. */
  private?: boolean;
}

export interface LayoutOptions {
  writable: boolean;
  /** The sandbox shows parts of this machine beside the trees, as the local sandbox does and a container does not. */
  local: boolean;
  /** The repository's history stays open even if it holds a file that the policy denies. The caller filters it. */
  history?: boolean;
}

export interface Layout {
  /** Only the local sandbox has a view of the machine. */
  view?: View;
  /** The workspace, and the other trees that the Run was given. */
  trees: Mount[];
  /** The read-only paths inside the writable trees. */
  readOnly: Mount[];
  masks: PathMask[];
  /**
   * These directories must keep their names, or the next search would miss what they hold. A mount on each stops a
   * rename.
   */
  pins: Mount[];
  /** No mount can protect these paths, as they are links or absent. They are checked after a command instead. */
  unmountable: UnmountablePath[];
  /** This text changes when a mount or a mask has come off, and the sandbox then has to be replaced. */
  stamp: string;
  /** A file in git's history that the policy denies. If there is one, the history is closed. */
  deniedInHistory?: string;
}

export const UNRESTRICTED_LAYOUT: Layout = { trees: [], readOnly: [], masks: [], pins: [], unmountable: [], stamp: "" };

/** Whether a command finds the machine's own file at that path, or at least its mask. */
export function isShownIn({ trees, view }: Pick<Layout, "trees" | "view">, path: string): boolean {
  return trees.some(({ target }) => isWithin(target, path)) || (view?.shows(path) ?? false);
}

/**
 * Returns the same layout over a throwaway view of the workspace. Beside that view, only the `writable` trees can be
 * written. A sandbox mounts the view from `files`, and the executor sees it at `reached`.
 */
export function layoutOnCopy(
  layout: Layout,
  workspace: string,
  { files, reached }: { files: string; reached: string },
  writable: readonly string[],
): Layout {
  const exists = (source: string): boolean => tryLstat(rebasePath(source, files, reached)) !== undefined;
  const moveToCopy = (mount: Mount): Mount => {
    if (isWithin(workspace, mount.source)) return { ...mount, source: rebasePath(mount.source, workspace, files) };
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
