// What comes back from a child. It is stored under the child's id, so a model can name a delivery and never make one up.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type CollectRequest, Delivery, Manifest } from "../../proto/gen/qi/v1/executor.ts";
import { writeDurably } from "../../proto/runtime/disk.ts";
import { messageOf, required } from "../../proto/runtime/errors.ts";
import { sessionDirectory, worktreePath } from "../../proto/runtime/paths.ts";
import { Artifacts } from "../artifacts.ts";
import { MAX_DIFF_CHARS, MAX_LISTED_CHANGES } from "../limits.ts";
import type { CallSecrets } from "../secrets/secrets.ts";
import { inverse, store, summarize } from "./manifests.ts";
import { diffOf } from "./reversal.ts";
import type { Snapshots } from "./snapshots.ts";
import { changesOf, removeWorktree } from "./worktree.ts";

export function findDelivery(artifacts: Artifacts, child: string): Delivery | undefined {
  const path = pathOf(artifacts, child);
  return existsSync(path) ? Delivery.decode(readFileSync(path)) : undefined;
}

export async function collect(
  home: string,
  request: CollectRequest,
  snapshots: Snapshots,
  secrets: CallSecrets,
): Promise<Delivery> {
  const scope = required(request.scope, "scope");
  const child = required(scope.session, "session");
  const [theirs, ours] = [child, required(request.parent, "parent")].map(
    (session) => new Artifacts(sessionDirectory(home, session), scope.secrets),
  ) as [Artifacts, Artifacts];
  let delivery = findDelivery(ours, child.id);
  if (!delivery) {
    let [made, problem] = [Manifest.create(), ""];
    try {
      if (scope.workspace === worktreePath(home, child)) made = await changesOf(scope, snapshots);
    } catch (error) {
      problem = messageOf(error);
    }
    await ours.copy(
      theirs,
      made.changes.flatMap(({ before, after }) => [before?.hash ?? "", after?.hash ?? ""]),
    );
    delivery = { ...(await describe(made, request.answer, ours, secrets)), problem };
    writeDurably(pathOf(ours, child.id), Delivery.encode(delivery).finish());
  }
  await removeWorktree(home, child);
  return delivery;
}

async function describe(
  { changes, omissions }: Manifest,
  answer: string,
  artifacts: Artifacts,
  secrets: CallSecrets,
): Promise<Omit<Delivery, "problem">> {
  const forward = changes.map(inverse);
  const { text: diff } = await secrets.mask(diffOf(forward, artifacts));
  return {
    manifest: changes.length > 0 ? store(Manifest.create({ changes }), artifacts) : "",
    changes: forward.slice(0, MAX_LISTED_CHANGES).map(summarize),
    changed: changes.length,
    diff: diff.slice(0, MAX_DIFF_CHARS).toWellFormed(),
    diffChars: diff.length,
    artifact: artifacts.putDurably(Buffer.from(`${answer}\n\n${diff}`)),
    omitted: omissions.flatMap(({ path, why }) => (why === "ignored" ? [] : path)).slice(0, MAX_LISTED_CHANGES),
  };
}

/** Among the artifacts, so that a fork of the Session has it too. */
function pathOf(artifacts: Artifacts, child: string): string {
  return join(artifacts.path("deliveries"), `${child}.v1`);
}
