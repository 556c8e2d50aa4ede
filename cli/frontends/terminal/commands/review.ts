// /review, which has the model review the uncommitted changes, or the branch against --base. It runs in this Session,
// so that the next prompt can refer to its findings.
import { Refusal } from "../../../../proto/sys/errors.ts";
import { buildReviewRequest } from "../../../client/review/request.ts";
import { findReviewTarget } from "../../../client/review/target.ts";
import { notice } from "../../../view/entries.ts";
import { explainNoReview } from "../../../view/findings.ts";
import type { ClientContext } from "../context.ts";

const BASE_FLAG = /(?:^|\s)--base(?:[=\s]+(\S+)|=?\s*$)/;

export async function reviewCommand(client: ClientContext, argument: string): Promise<void> {
  const { qi, ui, session, setup, launch, say } = client;
  const [flag = "", base] = BASE_FLAG.exec(argument) ?? [];
  if (flag && !base) throw new Refusal(say("review.usage"));
  const place = { workspace: setup.workspace, worktree: session.worktree, base };
  const target = await findReviewTarget(qi, place, launch.environment);
  if (target.kind === "nothing") return ui.print(notice(explainNoReview(target.kind, base)));
  if (target.kind !== "changes") throw new Refusal(say(...explainNoReview(target.kind, base)));
  // The model sees the changes through the git tool, which runs in the sandbox.
  if (client.sandboxState.kind === "broken") throw new Refusal(client.sandboxState.text);
  session.start(buildReviewRequest({ base, commit: target.commit, focus: argument.replace(flag, "") }));
}
