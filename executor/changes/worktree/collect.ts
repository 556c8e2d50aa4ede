// Collects a child Session's delivery, which is its answer and its file changes. It is stored under the child's id, so
// a model can refer to a delivery but cannot forge one.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type CollectRequest, Delivery } from "../../../proto/gen/qi/v1/executor.ts";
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

const NO_CHANGES: ChildChanges = { manifest: "", fingerprint: "", changes: [], paths: [], diff: "", omitted: [] };

export function findDelivery(artifacts: Artifacts, child: string): Delivery | undefined {
  const path = pathOf(artifacts, child);
  return existsSync(path) ? Delivery.decode(readFileSync(path)) : undefined;
}

export async function collectDelivery(
  home: string,
  request: CollectRequest,
  changes: Changes,
  secrets: CallSecrets,
): Promise<Delivery> {
  const scope = required(request.scope, "scope");
  const child = required(scope.session, "session");
  const parent = required(request.parent, "parent");
  const parentArtifacts = new Artifacts(sessionDirectory(home, parent), scope.secrets);
  let delivery = findDelivery(parentArtifacts, child.id);
  if (!delivery) {
    let childChanges = NO_CHANGES;
    let problem = "";
    try {
      const hasWorktree = scope.workspace === worktreePath(home, child);
      if (hasWorktree) childChanges = await changes.call(scope, "exportChildChanges", [scope, parent]);
    } catch (error) {
      logIfBug(error);
      problem = messageOf(error);
    }
    delivery = { ...(await describeDelivery(childChanges, request.answer, parentArtifacts, secrets)), problem };
    writeDurably(pathOf(parentArtifacts, child.id), Delivery.encode(delivery).finish());
  }
  await removeWorktree(home, child);
  return delivery;
}

async function describeDelivery(
  childChanges: ChildChanges,
  answer: string,
  artifacts: Artifacts,
  secrets: CallSecrets,
): Promise<Omit<Delivery, "problem">> {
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

/** Deliveries are stored with the artifacts, so that a fork of the Session inherits them. */
function pathOf(artifacts: Artifacts, child: string): string {
  return join(artifacts.path("deliveries"), `${child}.v1`);
}
