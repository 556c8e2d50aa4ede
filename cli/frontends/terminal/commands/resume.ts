import { asKind } from "../../../../proto/domain/run-kinds.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import type { ClientContext } from "../context.ts";
import { askParkedQuestion, followUpOnParkedRun } from "../follow-up.ts";
import { startDelivery } from "./deliver.ts";
import { requireStoredId } from "./stored-session.ts";

export async function resumeCommand(client: ClientContext): Promise<void> {
  const session = requireStoredId(client);
  const { summary, lastRun, unreconciled } = await client.qi.retrying(() => client.qi.kernel.getSession({ session }));
  if (unreconciled.length > 0 || summary?.reason === "review") return followUpOnParkedRun(client, unreconciled[0]);
  const { ending } = client.session.timeline.summary;
  const isUsersDeliveryStopped = asKind(ending?.started, "deliver") && ending?.ended.status !== "completed";
  // A delivery that names no branch or remote tries the last one again.
  if (summary?.reason === "delivery" || isUsersDeliveryStopped) return startDelivery(client, {});
  if (!lastRun || summary?.status === "completed") throw new Refusal(client.say("nothingToResume"));
  if (summary?.reason === "question") return askParkedQuestion(client);
  client.session.start({ resume: true });
}

export async function retryCommand(client: ClientContext): Promise<void> {
  await client.qi.kernel.retry({ session: requireStoredId(client) });
}
