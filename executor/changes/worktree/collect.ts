// What comes back from a child. It is stored under the child's id, so a model can name a delivery and never make one up.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type CollectRequest, Delivery } from "../../../proto/gen/qi/v1/executor.ts";
import { writeDurably } from "../../../proto/sys/disk.ts";
import { messageOf, required } from "../../../proto/sys/errors.ts";
import { sessionDirectory, worktreePath } from "../../../proto/sys/paths.ts";
import { Artifacts } from "../../base/artifacts.ts";
import { MAX_DIFF_CHARS, MAX_LISTED_CHANGES } from "../../base/limits.ts";
import type { CallSecrets } from "../../secrets/secrets.ts";
import type { Changes } from "../changes.ts";
import type { Delivered } from "./deliveries.ts";
import { removeWorktree } from "./worktrees.ts";

const NOTHING: Delivered = { manifest: "", fingerprint: "", changes: [], paths: [], diff: "", omitted: [] };

export function findDelivery(artifacts: Artifacts, child: string): Delivery | undefined {
  const path = pathOf(artifacts, child);
  return existsSync(path) ? Delivery.decode(readFileSync(path)) : undefined;
}

export async function collect(
  home: string,
  request: CollectRequest,
  changes: Changes,
  secrets: CallSecrets,
): Promise<Delivery> {
  const scope = required(request.scope, "scope");
  const child = required(scope.session, "session");
  const parent = required(request.parent, "parent");
  const ours = new Artifacts(sessionDirectory(home, parent), scope.secrets);
  let delivery = findDelivery(ours, child.id);
  if (!delivery) {
    let made = NOTHING;
    let problem = "";
    try {
      if (scope.workspace === worktreePath(home, child)) made = await changes.call(scope, "deliver", [scope, parent]);
    } catch (error) {
      problem = messageOf(error);
    }
    delivery = { ...(await describe(made, request.answer, ours, secrets)), problem };
    writeDurably(pathOf(ours, child.id), Delivery.encode(delivery).finish());
  }
  await removeWorktree(home, child);
  return delivery;
}

async function describe(
  made: Delivered,
  answer: string,
  artifacts: Artifacts,
  secrets: CallSecrets,
): Promise<Omit<Delivery, "problem">> {
  const { text: diff } = await secrets.mask(made.diff);
  return {
    ...made,
    changes: made.changes.slice(0, MAX_LISTED_CHANGES),
    changed: made.changes.length,
    diff: diff.slice(0, MAX_DIFF_CHARS).toWellFormed(),
    diffChars: diff.length,
    artifact: artifacts.putDurably(Buffer.from(`${answer}\n\n${diff}`)),
    omitted: made.omitted.slice(0, MAX_LISTED_CHANGES),
  };
}

/** Among the artifacts, so that a fork of the Session has it too. */
function pathOf(artifacts: Artifacts, child: string): string {
  return join(artifacts.path("deliveries"), `${child}.v1`);
}
