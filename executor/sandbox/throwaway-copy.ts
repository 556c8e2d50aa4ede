// Makes a throwaway view by copying the files, where overlayfs is unavailable.
import { mkdirSync, rmdirSync, symlinkSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { listAncestors, tryReaddir } from "../files/path-info.ts";
import type { MountNamespace } from "./layer/namespace.ts";
import { type Layout, layoutOnCopies, type Mount } from "./layout.ts";
import { relinkCopy } from "./relink-copy.ts";
import { copyWorkspace } from "./workspace-copy.ts";

/** Requests a temporary, writable view of the workspace, which is discarded with its sandbox. */
export interface ThrowawayView {
  /** Changes the view before anything runs in it. */
  prepare(directory: string): Promise<void>;
  /** With this, the repository around a subdirectory workspace gets such a view too. */
  repository?: { top: string; prepare(directory: string): Promise<void> };
  signal?: AbortSignal;
}

export interface ThrowawayPlace {
  scratch: string;
  namespace?: MountNamespace;
  /** The directories outside the workspace in which commands may write. They get a view too, where that is possible. */
  writable: readonly string[];
  hasMounts: boolean;
}

/** Returns the view's layout, and the directory that stands for the workspace. */
export async function copyForThrowaway(
  { workspace, origin }: Scope,
  layout: Layout,
  { scratch, writable, hasMounts }: ThrowawayPlace,
  { prepare, repository, signal }: ThrowawayView,
): Promise<{ layout: Layout; files: string }> {
  const { masks } = layout;
  const top = repository?.top ?? origin;
  const root = join(scratch, "workspace");
  const copyOfTop = hasMounts ? root : placeCopyAmongNeighbours(root, top, layout);
  const files = join(copyOfTop, relative(top, origin));
  if (repository) {
    await copyWorkspace(top, copyOfTop, { origin: top, masks, emptied: [origin] }, signal);
    rmdirSync(files);
  }
  await copyWorkspace(workspace, files, { origin, masks }, signal);
  await prepare(files);
  await repository?.prepare(copyOfTop);
  if (!hasMounts) await relinkCopy(files, [workspace, origin]);
  if (!hasMounts && repository) await relinkCopy(copyOfTop, [top]);
  const copies = [{ original: workspace, files, executorPath: files }];
  if (repository) copies.push({ original: top, files: copyOfTop, executorPath: copyOfTop });
  const onCopies = layoutOnCopies(layout, copies, writable);
  // Without mounts, an absolute path still leads to the user's own directory, so that stays writable beside its copy.
  const withOriginal = (tree: Mount): Mount[] =>
    !hasMounts && writable.includes(tree.target) && tree.source !== tree.target
      ? [
          { ...tree, source: tree.target },
          { ...tree, target: tree.source },
        ]
      : [tree];
  return { files, layout: { ...onCopies, trees: onCopies.trees.flatMap(withOriginal) } };
}

/**
 * Returns the path for a copy in a sandbox without mounts, which is the original's own path below `root`. A project may
 * name its neighbours by relative paths, as a monorepo's packages, path dependencies and Yarn's cache do, so links to
 * those surround the copy. The links grant nothing, since the sandbox judges a file by where it really is.
 */
function placeCopyAmongNeighbours(root: string, original: string, { trees, view }: Layout): string {
  const shown = [
    ...trees.map(({ target }) => target),
    ...(view?.entries ?? []).flatMap(({ path }) => (view?.shows(path) ? path : [])),
  ];
  mkdirSync(join(root, dirname(original)), { recursive: true });
  for (const directory of new Set(["/", ...listAncestors(original)])) {
    for (const { name } of tryReaddir(directory)) {
      const path = join(directory, name);
      const leadsToShown = shown.some((each) => isWithin(path, each) || isWithin(each, path));
      // The copy's git must not take the user's repository for its own.
      if (leadsToShown && !isWithin(path, original) && name !== ".git") symlinkSync(path, join(root, path));
    }
  }
  return join(root, original);
}
