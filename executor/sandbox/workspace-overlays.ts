// Overlays on a workspace's own files: a throwaway view of all of it, and the dependencies that a worktree shares.
// The live workspace never has one, since a file that the user saves would stay stale under it.

import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { KeyedQueue } from "../base/keyed-queue.ts";
import { tryLstat, tryReaddir } from "../files/path-info.ts";
import type { ChangeRecorder } from "./change-recorder.ts";
import type { MountNamespace } from "./layer/namespace.ts";
import { type Layout, layoutOnCopy, type Mount, treeOf } from "./layout.ts";
import { listSharedIn, type SharedDirectory } from "./shared-dependencies.ts";
import { copyWorkspace } from "./workspace-copy.ts";

/** Asks for a view of the workspace that ends with its sandbox. */
export interface ThrowawayView {
  /** Changes the view before anything runs in it. */
  prepare(directory: string): Promise<void>;
  signal?: AbortSignal;
}

export class WorkspaceOverlays {
  readonly #recorder: ChangeRecorder;
  /** Two sandboxes that start together must not both mount one overlay. */
  readonly #queue = new KeyedQueue();

  constructor(recorder: ChangeRecorder) {
    this.#recorder = recorder;
  }

  /** Adds the worktree's shared directories to a layout. Where they can have no overlay, they are copied first. */
  async withShared(scope: Scope, layout: Layout, namespace: MountNamespace | undefined): Promise<Layout> {
    if (listSharedIn(scope).length === 0) return layout;
    const mounted = await this.#queue.run(scope.workspace, async () => {
      const all = listSharedIn(scope).filter((shared) => !isDormant(shared));
      const done: SharedDirectory[] = [];
      for (const shared of all) {
        if (namespace && !isProtected(scope, layout, shared) && (await mountShared(namespace, shared))) {
          done.push(shared);
        }
      }
      const unmounted = all.filter((shared) => !done.includes(shared));
      await this.#recorder.unshare(scope, unmounted);
      return done;
    });
    if (!namespace || mounted.length === 0) return layout;
    const reached = mounted.map(({ path, folder }): [string, string] => [
      path,
      namespace.pathFromOutside(join(folder, "merged")),
    ]);
    await this.#recorder.redirect(scope, reached);
    const writable = treeOf(layout.trees, scope.origin)?.writable ?? false;
    const trees = mounted.map(({ path, folder }) => ({
      target: join(scope.origin, path),
      source: join(folder, "merged"),
      writable,
    }));
    return withTrees(layout, trees);
  }

  /** Shows the user's own dependencies read-only, for a sandbox that does not use the project's layer. */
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

  /** Returns the layout over the view, and where the view lies. Without an overlay, the view is a copy. */
  async makeThrowaway(
    scope: Scope,
    plain: Layout,
    { scratch, namespace, writable }: { scratch: string; namespace?: MountNamespace; writable: readonly string[] },
    { prepare, signal }: ThrowawayView,
  ): Promise<{ layout: Layout; files: string }> {
    const { workspace, origin } = scope;
    await this.withShared(scope, plain, namespace);
    const shared = listSharedIn(scope).filter((each) => !isDormant(each));
    const lowers = [workspace, ...shared.map(({ folder }) => join(folder, "merged"))];
    const merged = namespace && (await mountViews(namespace, join(scratch, "views"), lowers));
    if (!namespace || !merged) {
      await this.#recorder.unshare(scope, shared);
      const files = join(scratch, "workspace");
      await copyWorkspace(workspace, files, { origin, masks: plain.masks }, signal);
      await prepare(files);
      return { files, layout: layoutOnCopy(plain, workspace, { files, reached: files }, writable) };
    }
    const [files = "", ...others] = merged;
    await prepare(namespace.pathFromOutside(files));
    const layout = layoutOnCopy(plain, workspace, { files, reached: namespace.pathFromOutside(files) }, writable);
    const dependencies = shared.map(({ path }, index) => ({
      target: join(origin, path),
      source: others[index] ?? "",
      writable: true,
    }));
    return { files, layout: withTrees(layout, dependencies) };
  }
}

function withTrees(layout: Layout, trees: readonly Mount[]): Layout {
  return trees.length > 0 ? { ...layout, trees: [...layout.trees, ...trees] } : layout;
}

/**
 * Whether the user has removed their directory, perhaps to install it again, and the worktree has nothing of its own
 * there.
 */
function isDormant({ lower, folder, isFilled }: SharedDirectory): boolean {
  return !tryLstat(lower) && !isFilled && tryReaddir(join(folder, "upper")).length === 0;
}

/** Whether the policy hides the directory or makes it read-only. That mount is on the worktree's own empty one. */
function isProtected({ origin }: Scope, { readOnly, masks }: Layout, { path }: SharedDirectory): boolean {
  return [...readOnly, ...masks].some(({ target }) => isWithin(target, join(origin, path)));
}

/** An overlay that is there already is made to show what the user has installed since. */
async function mountShared(namespace: MountNamespace, { folder, lower, isFilled }: SharedDirectory): Promise<boolean> {
  const directory = dirname(folder);
  const name = basename(folder);
  if (isFilled || !canOverlay(namespace, lower)) return false;
  if (namespace.isMounted(directory, name)) await namespace.refresh(directory, [name]);
  else await namespace.mount(directory, [name]);
  return namespace.isMounted(directory, name);
}

/** Returns where each view lies, or undefined if one cannot be mounted. Removing `directory` takes them off again. */
async function mountViews(
  namespace: MountNamespace,
  directory: string,
  lowers: readonly string[],
): Promise<string[] | undefined> {
  if (!canOverlay(namespace, lowers[0] ?? "")) return undefined;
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
 * An overlay does not show what is mounted inside its lower side, and cannot change the files of another user or group.
 */
function canOverlay({ hasOwnUsers }: MountNamespace, lower: string): boolean {
  const stats = tryLstat(lower);
  const isOwn = stats?.uid === process.getuid?.() && (!hasOwnUsers || stats?.gid === process.getgid?.());
  // /proc/self/mounts writes blanks and backslashes in octal.
  const escaped = lower.replace(
    /[ \t\n\\]/g,
    (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  if (!stats?.isDirectory() || !isOwn) return false;
  return !readFileSync("/proc/self/mounts", "utf8").includes(` ${escaped}/`);
}
