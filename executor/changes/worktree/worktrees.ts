// A Session's worktree: a copy of the workspace that lasts until the user applies or drops it. It has its own copy of
// the repository, so nothing done in it affects the user's branches, index or stash.

import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { refusal } from "../../../proto/domain/problems/index.ts";
import { hasMounts } from "../../../proto/domain/sandboxes.ts";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../../proto/gen/qi/v1/types.ts";
import { problemOf } from "../../../proto/rpc/errors.ts";
import { messageOf, Refusal, required, rethrowIfBug } from "../../../proto/sys/errors.ts";
import { isWithin, worktreePath } from "../../../proto/sys/paths.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { GitReader } from "../../files/git/reader.ts";
import {
  findProjectRepository,
  locateRepository,
  makeSourceLocator,
  outerRepositoryCopy,
} from "../../files/git/repository.ts";
import { rebasePath, tryLstat, tryRealpath } from "../../files/path-info.ts";
import { createProtectedPathFinder, dependenciesIn } from "../../files/protected-paths.ts";
import { pathRulesOf } from "../../files/sensitive.ts";
import { LayoutBuilder } from "../../sandbox/layout-builder.ts";
import { WITHHELD_MARK } from "../../sandbox/masks.ts";
import { findLinkToOriginal, relinkCopy } from "../../sandbox/relink-copy.ts";
import { chooseShared, listSharedIn, shareDirectories } from "../../sandbox/shared-dependencies.ts";
import { copyTree, copyWorkspace } from "../../sandbox/workspace-copy.ts";
import type { Changes } from "../changes.ts";

/** The copy includes the git history. A sandbox on the worktree hides it again if its own policy requires that. */
const COPY_LAYOUT = { writable: true, local: false, history: true };

/**
 * Copies the user's directory (`origin`), or a parent Session's worktree, to `scope.workspace`. Sensitive files become
 * placeholders, and dependency directories are shared through overlays instead of being copied.
 */
export async function openWorktree(home: string, scope: Scope, changes: Changes, signal: AbortSignal): Promise<void> {
  const { origin, workspace } = scope;
  const source = scope.parentWorktree || origin;
  await removeTree(dirname(workspace));
  try {
    mkdirSync(dirname(workspace), { recursive: true, mode: 0o700 });
    if (source !== origin) await copyInForParent(scope, changes);
    const { masks, trees } = await new LayoutBuilder(home, { ...scope, workspace: source }).build(COPY_LAYOUT);
    const dependencies = dependenciesIn(
      createProtectedPathFinder(pathRulesOf({ ...scope, workspace: source })).search(source),
    );
    const isVisible = (path: string): boolean =>
      !masks.some(({ target }) => isWithin(target, rebasePath(path, source, origin)));
    const tracked = await listTrackedDependencies(home, { ...scope, workspace: source });
    const isUntracked = (path: string): boolean => !tracked.some((file) => isWithin(path, file));
    // A sandbox that cannot mount the worktree at the workspace's path cannot mount shared dependencies either.
    const isAtOwnPath = !hasMounts(scope.sandbox);
    const emptied = isAtOwnPath ? [] : chooseShared(dependencies.filter(isVisible).filter(isUntracked));
    await copyWorkspace(source, workspace, { origin, masks, emptied }, signal);
    if (isAtOwnPath) await relinkCopy(workspace, [source, origin]);
    shareDirectories(workspace, source, emptied);
    // The only writable tree that is neither in the workspace nor granted by the policy is an outer git directory.
    const outer = trees.find(
      ({ target, writable }) => writable && !isWithin(origin, target) && !scope.policy?.writable.includes(target),
    );
    if (outer) await copyTree([outer.source], outerRepositoryCopy(workspace), signal);
    await changes.call(scope, "writeBaseListing", [scope]);
  } catch (error) {
    await removeTree(dirname(workspace));
    rethrowIfBug(error);
    throw new Refusal(`No worktree could be made: ${messageOf(error)}`, "other", problemOf(error));
  }
}

/**
 * Lists tracked files inside dependency directories. Changes to them must merge, so those directories are not shared.
 */
async function listTrackedDependencies(home: string, scope: Scope): Promise<string[]> {
  const repository = findProjectRepository(home, scope);
  if (!repository) return [];
  const git = new GitReader(home, scope, locateRepository(repository, makeSourceLocator(scope, repository)));
  const names = await git.list(["ls-files", "-z", "--", "*node_modules/*", "*site-packages/*"]);
  return (names ?? []).map((name) => rebasePath(join(repository.top, name), scope.origin, scope.workspace));
}

/**
 * Copies the parent's shared directories into its worktree, so that the child can copy them. While shared, they are
 * split across an overlay's two layers.
 */
function copyInForParent(child: Scope, changes: Changes): Promise<void> {
  // The parent's Session id is taken from the path of its worktree.
  const session = { ...required(child.session, "session"), id: basename(dirname(dirname(child.parentWorktree))) };
  const parent = { ...child, session, workspace: child.parentWorktree };
  return changes.copyInShared(parent, listSharedIn(parent));
}

/**
 * Replaces the placeholders in a worktree by the real files that the user has allowed to be read ("revealed") since it
 * was made.
 */
export async function refreshWorktree(scope: Scope, changes: Changes): Promise<void> {
  const { origin, workspace, policy } = scope;
  if (!existsSync(workspace)) throw refusal("worktreeGone", { path: workspace, session: scope.session?.id ?? "" });
  // Without mounts, an absolute path in a file, as in a virtualenv, can lead back to the user's directory. To rewrite
  // it now would be a change in the worktree, which `qi worktree apply` would bring to the user's files.
  const link = hasMounts(scope.sandbox) ? undefined : await findLinkToOriginal(workspace, [origin]);
  if (link)
    throw refusal("worktreeNeedsMounts", {
      path: rebasePath(link, workspace, origin),
      session: scope.session?.id ?? "",
    });
  if (!policy?.reveal.length) return;
  const { revealed } = pathRulesOf(scope);
  const rulesBeforeReveal = pathRulesOf({ ...scope, policy: { ...policy, reveal: [] } });
  for (const { path, kind } of createProtectedPathFinder(rulesBeforeReveal).listBelow(workspace)) {
    const userFile = rebasePath(path, workspace, origin);
    const arePlainFiles = [path, userFile].every((each) => tryRealpath(each) === each && tryLstat(each)?.isFile());
    if (kind !== "withheld" || !revealed(path) || !arePlainFiles) continue;
    if (!readFileSync(path).includes(WITHHELD_MARK)) continue;
    await copyTree([userFile], path);
    await changes.call(scope, "addToBaseListing", [scope, path]);
  }
}

export async function removeWorktree(home: string, session: SessionRef): Promise<void> {
  const directory = dirname(worktreePath(home, session));
  if (existsSync(directory)) await removeTree(directory);
}
