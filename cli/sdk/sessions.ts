import type { SessionSummary, Update } from "../../proto/gen/qi/v1/kernel.ts";
import { required } from "../../proto/runtime/errors.ts";
import type { Qi } from "./client.ts";

/** Takes an id, or the start of one. `lastRunSeq` is where the last Run's events begin. */
export async function findSession(qi: Qi, id: string): Promise<SessionSummary & { lastRunSeq: number }> {
  const { summary, lastRunSeq } = await qi.ask(() => qi.kernel.getSession({ session: id }));
  return { ...required(summary, "summary"), lastRunSeq };
}

/** The events after a cursor: those that there are, or with `follow` all until no Run is live. */
export function subscribe(qi: Qi, session: string, from: number, follow: boolean): AsyncGenerator<Update> {
  return qi.follow(from, (after) => qi.kernel.subscribe({ session, after, follow }));
}

/** Returns once the Run has ended. */
export async function cancelRun(qi: Qi, id: string): Promise<void> {
  const session = await findSession(qi, id);
  await qi.ask(() => qi.kernel.cancel({ session: session.id }));
  for await (const _ of subscribe(qi, session.id, session.lastRunSeq, true));
}
