// A Session's worktree: a scratch copy that lasts until a person applies or drops it. It has its own
// copy of the repository, so nothing done in it reaches the user's branches, index or stash.
import { isUtf8 } from "node:buffer";
import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { applyPatch, structuredPatch } from "diff";
import { Manifest, type ManifestChange, type Scope } from "../../proto/gen/qi/v1/executor.ts";
import type { SessionRef } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import { isWithin, worktreePath } from "../../proto/runtime/paths.ts";
import type { Artifacts } from "../artifacts.ts";
import { MAX_PATCH_EDITS } from "../limits.ts";
import { outerRepositoryCopy, Surveyor } from "../sandbox/layout.ts";
import { entryAt, LINK, same, stored } from "./manifests.ts";
import { copyTree, copyWorkspace, removeTree } from "./scratch.ts";
import type { Snapshots } from "./snapshots.ts";

/** The stretch whose mark is the worktree as it was made. */
const BASE = "worktree";

export async function openWorktree(
  home: string,
  scope: Scope,
  snapshots: Snapshots,
  signal: AbortSignal,
): Promise<void> {
  const { origin, workspace } = scope;
  await removeTree(dirname(workspace));
  try {
    mkdirSync(dirname(workspace), { recursive: true, mode: 0o700 });
    const { covers, trees } = await new Surveyor(home, { ...scope, workspace: origin }).layout(true);
    await copyWorkspace(origin, workspace, { origin, covers }, signal);
    const outer = trees.find(
      ({ target, writable }) => writable && !isWithin(origin, target) && !scope.policy?.writable.includes(target),
    );
    if (outer) await copyTree(outer.source, outerRepositoryCopy(workspace), signal);
    await snapshots.markBefore({ ...scope, stretch: BASE });
    snapshots.checkMark({ ...scope, stretch: BASE });
  } catch (error) {
    await removeTree(dirname(workspace));
    throw new Refusal(`No worktree could be made: ${messageOf(error)}`);
  }
}

export async function removeWorktree(home: string, session: SessionRef): Promise<void> {
  const directory = dirname(worktreePath(home, session));
  if (existsSync(directory)) await removeTree(directory);
}

/** Reversing the manifest that this stores takes the user's files to what the worktree has. */
export async function harvest(scope: Scope, snapshots: Snapshots, artifacts: Artifacts): Promise<string> {
  if (!existsSync(scope.workspace)) throw new Refusal(`The worktree ${scope.workspace} is gone. Drop it.`);
  const made = await snapshots.changesSince({ ...scope, stretch: BASE });
  const manifest = {
    changes: made.changes.map((change) =>
      rebased({ ...change, before: change.after, after: change.before }, scope.origin, artifacts),
    ),
    omissions: made.omissions.filter(({ stamp }) => stamp),
    sinceMs: 0,
  };
  return artifacts.putDurably(Buffer.from(Manifest.encode(manifest).finish()));
}

/** Where the user has changed other lines of the same file, both changes are kept. */
function rebased(change: ManifestChange, origin: string, artifacts: Artifacts): ManifestChange {
  const { path, before: wanted, after: base } = change;
  const now = entryAt(origin, path);
  if (!wanted || !base || !now || same(now, base) || same(now, wanted)) return change;
  if (now.hash === "unknown" || [wanted, base, now].some(({ mode }) => mode === LINK)) return change;
  const versions = [stored(artifacts, base.hash), stored(artifacts, wanted.hash), readFileSync(join(origin, path))];
  if (versions.some((bytes) => bytes.includes(0) || !isUtf8(bytes))) return change;
  const [old = "", theirs = "", ours = ""] = versions.map((bytes) => bytes.toString());
  const patch = structuredPatch("", "", old, theirs, undefined, undefined, {
    context: 3,
    maxEditLength: MAX_PATCH_EDITS,
  });
  const merged = patch && applyPatch(ours, patch, { autoConvertLineEndings: false });
  if (typeof merged !== "string") return change;
  const mode = wanted.mode === base.mode ? now.mode : wanted.mode;
  return { ...change, after: now, before: { mode, hash: artifacts.putDurably(Buffer.from(merged)) } };
}
