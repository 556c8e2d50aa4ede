// Overlays on a workspace's own files: a throwaway view of all of it, and the dependencies that a worktree shares.
// The live workspace never has one, since a file that the user saves would stay stale under it.
import { chmodSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { isWithin } from "../../proto/sys/paths.ts";
import { Turns } from "../base/queues.ts";
import type { Changes } from "../changes/changes.ts";
import { type SharedDirectory, sharedIn } from "../changes/worktree/shared.ts";
import { entriesOf, look } from "../files/places.ts";
import { copyWorkspace } from "../files/scratch.ts";
import type { MountNamespace } from "./layer/namespace.ts";
import { type Layout, type Mount, onCopy, treeOf } from "./layout.ts";

/** A sandbox on a view of the workspace that ends with it. */
export interface Throwaway {
  /** Changes the view before anything runs in it. */
  prepare(directory: string): Promise<void>;
  signal?: AbortSignal;
}

export class Overlays {
  readonly #changes: Changes;
  /** Two sandboxes that start together must not both mount one overlay. */
  readonly #turns = new Turns();

  constructor(changes: Changes) {
    this.#changes = changes;
  }

  /** Adds the worktree's shared directories to a layout. Where they can have no overlay, they are copied first. */
  async withShared(scope: Scope, layout: Layout, namespace: MountNamespace | undefined): Promise<Layout> {
    if (sharedIn(scope).length === 0) return layout;
    const mounted = await this.#turns.take(scope.workspace, async () => {
      const all = sharedIn(scope).filter((shared) => !isDormant(shared));
      const done: SharedDirectory[] = [];
      for (const shared of all)
        if (namespace && !isWalled(scope, layout, shared) && (await mountShared(namespace, shared))) done.push(shared);
      await this.#changes.unshare(
        scope,
        all.filter((shared) => !done.includes(shared)),
      );
      return done;
    });
    if (!namespace || mounted.length === 0) return layout;
    const reached = mounted.map(
      ({ path, folder }) => [path, namespace.reach(join(folder, "merged"))] as [string, string],
    );
    await this.#changes.redirect(scope, reached);
    const writable = treeOf(layout.trees, scope.origin)?.writable ?? false;
    return withTrees(
      layout,
      mounted.map(({ path, folder }) => ({
        target: join(scope.origin, path),
        source: join(folder, "merged"),
        writable,
      })),
    );
  }

  /** For a sandbox that is apart from the project's layer. It reads the user's own dependencies. */
  withUsersDependencies(scope: Scope, layout: Layout): Layout {
    const shown = sharedIn(scope).filter(
      (shared) => look(shared.lower)?.isDirectory() && !isWalled(scope, layout, shared),
    );
    return withTrees(
      layout,
      shown.map(({ path, lower }) => ({ target: join(scope.origin, path), source: lower, writable: false })),
    );
  }

  /** Returns the layout over the view, and where the view lies. Without an overlay, the view is a copy. */
  async makeThrowaway(
    scope: Scope,
    plain: Layout,
    { own, namespace, writable }: { own: string; namespace?: MountNamespace; writable: readonly string[] },
    { prepare, signal }: Throwaway,
  ): Promise<{ layout: Layout; files: string }> {
    const { workspace, origin } = scope;
    await this.withShared(scope, plain, namespace);
    const shared = sharedIn(scope).filter((each) => !isDormant(each));
    const lowers = [workspace, ...shared.map(({ folder }) => join(folder, "merged"))];
    const merged = namespace && (await mountViews(namespace, join(own, "views"), lowers));
    if (!namespace || !merged) {
      await this.#changes.unshare(scope, shared);
      const files = join(own, "workspace");
      await copyWorkspace(workspace, files, { origin, covers: plain.covers }, signal);
      await prepare(files);
      return { files, layout: onCopy(plain, workspace, { files, reached: files }, writable) };
    }
    const [files = "", ...others] = merged;
    await prepare(namespace.reach(files));
    const layout = onCopy(plain, workspace, { files, reached: namespace.reach(files) }, writable);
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

/** The user has removed their directory, perhaps to install it again, and the worktree has nothing of its own there. */
function isDormant({ lower, folder, isFilled }: SharedDirectory): boolean {
  return !look(lower) && !isFilled && entriesOf(join(folder, "upper")).length === 0;
}

/** The policy hides or freezes the directory, and that is done to the worktree's own. */
function isWalled({ origin }: Scope, { frozen, covers }: Layout, { path }: SharedDirectory): boolean {
  return [...frozen, ...covers].some(({ target }) => isWithin(target, join(origin, path)));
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
    chmodSync(join(folder, "upper"), (look(lower)?.mode ?? 0) | 0o700);
    symlinkSync(lower, join(folder, "lower"));
    return `${index}`;
  });
  await namespace.mount(directory, names);
  const isMounted = names.every((name) => namespace.isMounted(directory, name));
  return isMounted ? names.map((name) => join(directory, name, "merged")) : undefined;
}

/** An overlay does not show what is mounted inside its lower side, and cannot change the files of another user or group. */
function canOverlay({ hasOwnUsers }: MountNamespace, lower: string): boolean {
  const stats = look(lower);
  const isOwn = stats?.uid === process.getuid?.() && (!hasOwnUsers || stats?.gid === process.getgid?.());
  const escaped = lower.replace(
    /[ \t\n\\]/g,
    (character) => `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}`,
  );
  return Boolean(stats?.isDirectory()) && isOwn && !readFileSync("/proc/self/mounts", "utf8").includes(` ${escaped}/`);
}
