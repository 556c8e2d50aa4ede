// Mounts overlayfs on workspace files, for two uses: a throwaway view of the whole workspace, whose changes are
// discarded, and the dependency directories that a worktree shares (see shared-dependencies.ts). The live workspace
// never gets an overlay, since files that the user saves would appear stale through it.

import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { KeyedQueue } from "../base/keyed-queue.ts";
import { findProjectRepository } from "../files/git/repository.ts";
import { tryLstat, tryReaddir } from "../files/path-info.ts";
import type { ChangeRecorder } from "./change-recorder.ts";
import type { MountNamespace } from "./layer/namespace.ts";
import { type DirectoryCopy, type Layout, layoutOnCopies, type Mount, treeOf } from "./layout.ts";
import { listSharedIn, type SharedDirectory } from "./shared-dependencies.ts";
import { copyForThrowaway, type ThrowawayPlace, type ThrowawayView } from "./throwaway-copy.ts";

export class WorkspaceOverlays {
  readonly #recorder: ChangeRecorder;
  /** Two sandboxes that start together must not both mount one overlay. */
  readonly #queue = new KeyedQueue();

  constructor(recorder: ChangeRecorder) {
    this.#recorder = recorder;
  }

  /** Adds the worktree's shared directories to a layout. Any that cannot be overlaid are copied into the worktree. */
  async withShared(scope: Scope, layout: Layout, namespace: MountNamespace | undefined): Promise<Layout> {
    if (listSharedIn(scope).length === 0) return layout;
    const mounted = await this.#queue.run(scope.workspace, async () => {
      const all = listSharedIn(scope).filter((shared) => !hasNothingToMount(shared));
      const done: SharedDirectory[] = [];
      for (const shared of all) {
        if (namespace && !isProtected(scope, layout, shared) && (await mountShared(namespace, shared))) {
          done.push(shared);
        }
      }
      const unmounted = all.filter((shared) => !done.includes(shared));
      await this.#recorder.copyInShared(scope, unmounted);
      return done;
    });
    if (!namespace || mounted.length === 0) return layout;
    const mountPaths = mounted.map(({ path, folder }): [string, string] => [
      path,
      namespace.pathFromOutside(join(folder, "merged")),
    ]);
    await this.#recorder.setSharedMounts(scope, mountPaths);
    const writable = treeOf(layout.trees, scope.origin)?.writable ?? false;
    const trees = mounted.map(({ path, folder }) => ({
      target: join(scope.origin, path),
      source: join(folder, "merged"),
      writable,
    }));
    return withTrees(layout, trees);
  }

  /**
   * Mounts the user's own dependencies read-only, for a sandbox outside the mount namespace that has their overlays.
   */
  withUsersDependencies(scope: Scope, layout: Layout): Layout {
    const shown = listSharedIn(scope).filter(
      (shared) => tryLstat(shared.lower)?.isDirectory() && !isProtected(scope, layout, shared),
    );
    const trees = shown.map(({ path, lower }) => ({
      target: join(scope.origin, path),
      source: lower,
      writable: false,
    }));
    return withTrees(layout, trees);
  }

  /** Creates a throwaway view, and returns its layout and its directory (`files`). Without overlayfs, it is a copy. */
  async makeThrowaway(
    scope: Scope,
    baseLayout: Layout,
    place: ThrowawayPlace,
    wanted: ThrowawayView,
  ): Promise<{ layout: Layout; files: string }> {
    const { workspace, origin } = scope;
    const { scratch, namespace, writable } = place;
    const view = coverWritableInRepository(scope, wanted, writable);
    // This is called only to mount the shared directories, which become lower directories below.
    await this.withShared(scope, baseLayout, namespace);
    const shared = listSharedIn(scope).filter((each) => !hasNothingToMount(each));
    const project = view.repository ? [workspace, view.repository.top] : [workspace];
    // An overlay would cut a command off from a socket in that directory.
    const isOverlayWanted = (directory: string): boolean =>
      !project.some((each) => isWithin(each, directory)) &&
      !scope.policy?.sockets.some((each) => isWithin(directory, each));
    const others = writable.filter(
      (directory) => isOverlayWanted(directory) && namespace && canOverlay(namespace, directory),
    );
    const originals = [...project, ...others];
    const lowers = [...originals, ...shared.map(({ folder }) => join(folder, "merged"))];
    const isPossible = namespace && originals.every((original) => canOverlay(namespace, original));
    const merged = isPossible && (await mountViews(namespace, join(scratch, "views"), lowers));
    if (!merged) {
      await this.#recorder.copyInShared(scope, shared);
      return copyForThrowaway(scope, baseLayout, place, view);
    }
    const copies = originals.map((original, index): DirectoryCopy => {
      const files = merged[index] ?? "";
      return { original, files, executorPath: namespace.pathFromOutside(files) };
    });
    const [files = "", repositoryFiles = ""] = merged;
    await view.prepare(namespace.pathFromOutside(files));
    await view.repository?.prepare(namespace.pathFromOutside(repositoryFiles));
    const mergedShared = merged.slice(originals.length);
    const dependencies = shared.map(({ path }, index) => ({
      target: join(origin, path),
      source: mergedShared[index] ?? "",
      writable: true,
    }));
    return { files, layout: withTrees(layoutOnCopies(baseLayout, copies, writable), dependencies) };
  }
}

/**
 * What a run on other files builds must not reach the user's directories, where a build tool would later take it for
 * the output of the present files. A view of the whole repository keeps it out even where there is no overlay.
 */
function coverWritableInRepository(scope: Scope, view: ThrowawayView, writable: readonly string[]): ThrowawayView {
  const top = findProjectRepository(scope.home, scope)?.top ?? scope.origin;
  const isNeeded = !view.repository && top !== scope.origin && writable.some((directory) => isWithin(top, directory));
  return isNeeded ? { ...view, repository: { top, prepare: async (): Promise<void> => {} } } : view;
}

function withTrees(layout: Layout, trees: readonly Mount[]): Layout {
  return trees.length > 0 ? { ...layout, trees: [...layout.trees, ...trees] } : layout;
}

/**
 * Whether there is nothing to mount: the user has removed their directory, perhaps to reinstall it, and the worktree
 * has no files of its own there.
 */
function hasNothingToMount({ lower, folder, hasOwnFiles }: SharedDirectory): boolean {
  return !tryLstat(lower) && !hasOwnFiles && tryReaddir(join(folder, "upper")).length === 0;
}

/**
 * Whether the policy hides the directory or makes it read-only. That protection is mounted on the worktree's empty
 * directory, so it would not apply to an overlay.
 */
function isProtected({ origin }: Scope, { readOnly, masks }: Layout, { path }: SharedDirectory): boolean {
  return [...readOnly, ...masks].some(({ target }) => isWithin(target, join(origin, path)));
}

/**
 * Mounts the overlay and returns whether that worked. An existing one is remounted, to show the user's later installs.
 */
async function mountShared(
  namespace: MountNamespace,
  { folder, lower, hasOwnFiles }: SharedDirectory,
): Promise<boolean> {
  const directory = dirname(folder);
  const name = basename(folder);
  if (hasOwnFiles || !canOverlay(namespace, lower)) return false;
  if (namespace.isMounted(directory, name)) await namespace.refresh(directory, [name]);
  else await namespace.mount(directory, [name]);
  return namespace.isMounted(directory, name);
}

/**
 * Mounts an overlay on each lower directory, and returns the merged directories, or undefined if any mount fails.
 * Removing `directory` unmounts them.
 */
async function mountViews(
  namespace: MountNamespace,
  directory: string,
  lowers: readonly string[],
): Promise<string[] | undefined> {
  const names = lowers.map((lower, index) => {
    const folder = join(directory, `${index}`);
    for (const name of ["upper", "work", "merged"]) mkdirSync(join(folder, name), { recursive: true });
    chmodSync(join(folder, "upper"), (tryLstat(lower)?.mode ?? 0) | 0o700);
    symlinkSync(lower, join(folder, "lower"));
    return `${index}`;
  });
  await namespace.mount(directory, names);
  const isMounted = names.every((name) => namespace.isMounted(directory, name));
  return isMounted ? names.map((name) => join(directory, name, "merged")) : undefined;
}

/**
 * Requires that the user owns the directory and that nothing is mounted inside it. An overlay does not show nested
 * mounts, and cannot copy up the files of another user or group.
 */
function canOverlay({ hasUserNamespace }: MountNamespace, lower: string): boolean {
  const stats = tryLstat(lower);
  const isOwn = stats?.uid === process.getuid?.() && (!hasUserNamespace || stats?.gid === process.getgid?.());
  // /proc/self/mounts escapes whitespace and backslashes in octal.
  const escaped = lower.replace(
    /[ \t\n\\]/g,
    (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  if (!stats?.isDirectory() || !isOwn) return false;
  return !readFileSync("/proc/self/mounts", "utf8").includes(` ${escaped}/`);
}
