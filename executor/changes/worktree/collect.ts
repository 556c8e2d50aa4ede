// Collects a child Session's work, which is its answer and its file changes. It is stored under the child's id, so
// a model can refer to that work but cannot forge it.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ChildWork, type CollectRequest } from "../../../proto/gen/qi/v1/executor.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { messageOf, required } from "../../../proto/sys/errors.ts";
import { sessionDirectory, worktreePath } from "../../../proto/sys/paths.ts";
import { Artifacts } from "../../base/artifacts.ts";
import { logIfBug } from "../../base/bugs.ts";
import { MAX_DIFF_CHARS, MAX_LISTED_CHANGES } from "../../base/limits.ts";
import type { CallSecrets } from "../../secrets/secrets.ts";
import type { Changes } from "../changes.ts";
import type { ChildChanges } from "./child-changes.ts";
import { removeWorktree } from "./worktrees.ts";

const NO_CHANGES: ChildChanges = { manifest: "", changesDigest: "", changes: [], paths: [], diff: "", omitted: [] };

export function findChildWork(artifacts: Artifacts, child: string): ChildWork | undefined {
  const path = pathOf(artifacts, child);
  return existsSync(path) ? ChildWork.decode(readFileSync(path)) : undefined;
}

export async function collectChildWork(
  home: string,
  request: CollectRequest,
  changes: Changes,
  secrets: CallSecrets,
): Promise<ChildWork> {
  const scope = required(request.scope, "scope");
  const child = required(scope.session, "session");
  const parent = required(request.parent, "parent");
  const parentArtifacts = new Artifacts(sessionDirectory(home, parent), scope.secrets);
  let work = findChildWork(parentArtifacts, child.id);
  if (!work) {
    let childChanges = NO_CHANGES;
    let problem = "";
    try {
      const hasWorktree = scope.workspace === worktreePath(home, child);
      if (hasWorktree) childChanges = await changes.call(scope, "exportChildChanges", [scope, parent]);
    } catch (error) {
      logIfBug(error);
      problem = messageOf(error);
    }
    const keptWorktree = problem || childChanges.omitted.length > 0 ? scope.workspace : "";
    work = {
      ...(await describeChildWork(childChanges, request.answer, parentArtifacts, secrets)),
      problem,
      keptWorktree,
    };
    writeDurably(pathOf(parentArtifacts, child.id), ChildWork.encode(work).finish());
  }
  if (!work.keptWorktree) await removeWorktree(home, child);
  return work;
}

async function describeChildWork(
  childChanges: ChildChanges,
  answer: string,
  artifacts: Artifacts,
  secrets: CallSecrets,
): Promise<Omit<ChildWork, "problem" | "keptWorktree">> {
  const { text: diff } = await secrets.mask(childChanges.diff);
  return {
    ...childChanges,
    changes: childChanges.changes.slice(0, MAX_LISTED_CHANGES),
    changed: childChanges.changes.length,
    diff: diff.slice(0, MAX_DIFF_CHARS).toWellFormed(),
    diffChars: diff.length,
    artifact: artifacts.putDurably(Buffer.from(`${answer}\n\n${diff}`)),
    omitted: childChanges.omitted.slice(0, MAX_LISTED_CHANGES),
  };
}

/** A child's work is stored with the artifacts, under `deliveries`, so that a fork of the Session inherits it. */
function pathOf(artifacts: Artifacts, child: string): string {
  return join(artifacts.path("deliveries"), `${child}.v1`);
}
