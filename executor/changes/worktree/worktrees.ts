// A Session's worktree: a copy of the workspace that lasts until a person applies or drops it. It has its own
// copy of the repository, so nothing done in it reaches the user's branches, index or stash.
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Scope } from "../../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal, required } from "../../../proto/sys/errors.ts";
import { isWithin, worktreePath } from "../../../proto/sys/paths.ts";
import { removeTree } from "../../../proto/sys/remove.ts";
import { dependenciesIn, finderOf } from "../../files/finder.ts";
import { GitReader } from "../../files/git.ts";
import { look, moved, resolved } from "../../files/places.ts";
import { located, locator, outerRepositoryCopy, projectRepository } from "../../files/repository.ts";
import { copyTree, copyWorkspace } from "../../files/scratch.ts";
import { guardOf } from "../../files/sensitive.ts";
import { LayoutBuilder } from "../../sandbox/layout.ts";
import { WITHHELD } from "../../sandbox/masks.ts";
import type { Changes } from "../changes.ts";
import { chooseShared, share, sharedIn } from "./shared.ts";

/** The copy gets the repository's history. Each sandbox on it closes that again where it has to. */
const WHOLE = { writable: true, local: false, history: true };

export async function openWorktree(home: string, scope: Scope, changes: Changes, signal: AbortSignal): Promise<void> {
  const { origin, workspace } = scope;
  const source = scope.source || origin;
  await removeTree(dirname(workspace));
  try {
    mkdirSync(dirname(workspace), { recursive: true, mode: 0o700 });
    if (source !== origin) await unshareParent(scope, changes);
    const { covers, trees } = await new LayoutBuilder(home, { ...scope, workspace: source }).layout(WHOLE);
    const dependencies = dependenciesIn(finderOf(guardOf({ ...scope, workspace: source })).search(source));
    const isOpen = (path: string): boolean =>
      !covers.some(({ target }) => isWithin(target, moved(path, source, origin)));
    const tracked = await listTrackedDependencies(home, { ...scope, workspace: source });
    const isUntracked = (path: string): boolean => !tracked.some((file) => isWithin(path, file));
    const emptied = chooseShared(dependencies.filter(isOpen).filter(isUntracked));
    await copyWorkspace(source, workspace, { origin, covers, emptied }, signal);
    share(workspace, source, emptied);
    const outer = trees.find(
      ({ target, writable }) => writable && !isWithin(origin, target) && !scope.policy?.writable.includes(target),
    );
    if (outer) await copyTree([outer.source], outerRepositoryCopy(workspace), signal);
    await changes.call(scope, "noteBase", [scope]);
  } catch (error) {
    await removeTree(dirname(workspace));
    throw new Refusal(`No worktree could be made: ${messageOf(error)}`);
  }
}

/** Tracked files are source, whose changes have to merge with the user's, so a directory that has one is copied. */
async function listTrackedDependencies(home: string, scope: Scope): Promise<string[]> {
  const repository = projectRepository(home, scope);
  if (!repository) return [];
  const git = new GitReader(home, scope, located(repository, locator(scope, repository)));
  const names = await git.list(["ls-files", "-z", "--", "*node_modules/*", "*site-packages/*"]);
  return (names ?? []).map((name) => moved(join(repository.top, name), scope.origin, scope.workspace));
}

/** A child starts from what its parent has installed, which lies in no one directory while the parent shares it. */
function unshareParent(child: Scope, changes: Changes): Promise<void> {
  const session = { ...required(child.session, "session"), id: basename(dirname(dirname(child.source))) };
  const parent = { ...child, session, workspace: child.source };
  return changes.unshare(parent, sharedIn(parent));
}

export async function refreshWorktree(scope: Scope, changes: Changes): Promise<void> {
  const { origin, workspace, policy } = scope;
  if (!existsSync(workspace))
    throw new Refusal(`The worktree ${workspace} is gone. Drop it with: qi worktree drop ${scope.session?.id}`);
  if (!policy?.reveal.length) return;
  const { revealed } = guardOf(scope);
  for (const { path, kind } of finderOf(guardOf({ ...scope, policy: { ...policy, reveal: [] } })).below(workspace)) {
    const original = moved(path, workspace, origin);
    const plain = [path, original].every((each) => resolved(each) === each && look(each)?.isFile());
    if (kind !== "withheld" || !revealed(path) || !plain || !readFileSync(path).includes(WITHHELD)) continue;
    await copyTree([original], path);
    await changes.call(scope, "noteCopy", [scope, path]);
  }
}

export async function removeWorktree(home: string, session: SessionRef): Promise<void> {
  const directory = dirname(worktreePath(home, session));
  if (existsSync(directory)) await removeTree(directory);
}
