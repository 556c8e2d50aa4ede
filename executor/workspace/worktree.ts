// A Session's worktree: a scratch copy that lasts until a person applies or drops it. It has its own
// copy of the repository, so nothing done in it reaches the user's branches, index or stash.
import { copyFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execaSync } from "execa";
import type { Manifest, ManifestChange, Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import { isWithin, worktreePath } from "../../proto/runtime/paths.ts";
import { removeTree } from "../../proto/runtime/remove.ts";
import type { Artifacts } from "../artifacts.ts";
import { findGit } from "../programs.ts";
import { WITHHELD } from "../sandbox/covers.ts";
import { Surveyor } from "../sandbox/layout.ts";
import { finderOf } from "./finder.ts";
import { entryAt, inverse, LINK, same, store } from "./manifests.ts";
import { look, moved, resolved } from "./places.ts";
import { outerRepositoryCopy } from "./repository.ts";
import { copyTree, copyWorkspace } from "./scratch.ts";
import { guardOf } from "./sensitive.ts";
import type { Snapshots } from "./snapshots.ts";

/** The stretch whose mark is the worktree as it was made. */
const BASE = "worktree";
/** The copy gets the repository's history. Each sandbox on it closes that again where it has to. */
const WHOLE = { writable: true, local: false, history: true };

export async function openWorktree(
  home: string,
  scope: Scope,
  snapshots: Snapshots,
  signal: AbortSignal,
): Promise<void> {
  const { origin, workspace } = scope;
  const source = scope.source || origin;
  await removeTree(dirname(workspace));
  try {
    mkdirSync(dirname(workspace), { recursive: true, mode: 0o700 });
    const { covers, trees } = await new Surveyor(home, { ...scope, workspace: source }).layout(WHOLE);
    await copyWorkspace(source, workspace, { origin, covers }, signal);
    const outer = trees.find(
      ({ target, writable }) => writable && !isWithin(origin, target) && !scope.policy?.writable.includes(target),
    );
    if (outer) await copyTree([outer.source], outerRepositoryCopy(workspace), signal);
    await snapshots.markBefore({ ...scope, stretch: BASE });
    snapshots.checkMark({ ...scope, stretch: BASE });
  } catch (error) {
    await removeTree(dirname(workspace));
    throw new Refusal(`No worktree could be made: ${messageOf(error)}`);
  }
}

export function refreshWorktree(scope: Scope): void {
  const { origin, workspace, policy } = scope;
  if (!existsSync(workspace))
    throw new Refusal(`The worktree ${workspace} is gone. Drop it with: qi worktree drop ${scope.session?.id}`);
  if (!policy?.reveal.length) return;
  const { revealed } = guardOf(scope);
  for (const { path, kind } of finderOf(guardOf({ ...scope, policy: { ...policy, reveal: [] } })).below(workspace)) {
    const original = moved(path, workspace, origin);
    const plain = [path, original].every((each) => resolved(each) === each && look(each)?.isFile());
    if (kind === "withheld" && revealed(path) && plain && readFileSync(path).includes(WITHHELD))
      copyFileSync(original, path);
  }
}

export async function removeWorktree(home: string, session: SessionRef): Promise<void> {
  const directory = dirname(worktreePath(home, session));
  if (existsSync(directory)) await removeTree(directory);
}

/** Reversing it makes the worktree's changes in the files that it was copied from. */
export async function changesOf(scope: Scope, snapshots: Snapshots): Promise<Manifest> {
  if (!existsSync(scope.workspace)) throw new Refusal(`The worktree ${scope.workspace} is gone. Drop it.`);
  const made = await snapshots.changesSince({ ...scope, stretch: BASE });
  const omissions = made.omissions.filter(({ stamp }) => stamp);
  // A file that has only dropped out of the snapshots was not deleted.
  const changes = made.changes.filter(({ path }) => !omissions.some((each) => each.path === path));
  return { changes: changes.map(inverse), omissions, sinceMs: 0 };
}

/** Reversing the manifest that this stores takes the user's files to what the worktree has. */
export async function harvest(scope: Scope, snapshots: Snapshots, artifacts: Artifacts): Promise<string> {
  const made = await changesOf(scope, snapshots);
  const changes = made.changes.map((change) => rebased(change, scope.origin, scope, artifacts));
  return store({ ...made, changes }, artifacts);
}

/** Where other lines of the same file have changed under `root`, both changes are kept. */
export function rebased(change: ManifestChange, root: string, scope: Scope, artifacts: Artifacts): ManifestChange {
  const { path, before: wanted, after: base } = change;
  const [now, git] = [entryAt(root, path), findGit(scope)];
  if (!git || !wanted || !base || !now || same(now, base) || same(now, wanted)) return change;
  if (now.hash === "unknown" || [wanted, base, now].some(({ mode }) => mode === LINK)) return change;
  const versions = [join(root, path), artifacts.path(base.hash), artifacts.path(wanted.hash)];
  const options = {
    cwd: "/",
    env: {},
    extendEnv: false,
    encoding: "buffer",
    stripFinalNewline: false,
    reject: false,
  } as const;
  const { failed, stdout } = execaSync(git, ["merge-file", "--stdout", "--", ...versions], options);
  if (failed) return change;
  const mode = wanted.mode === base.mode ? now.mode : wanted.mode;
  return { ...change, after: now, before: { mode, hash: artifacts.putDurably(Buffer.from(stdout)) } };
}
