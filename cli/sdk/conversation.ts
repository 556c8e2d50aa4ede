// Reads a Session without the Runs that its rewinds have left behind.
import type { SessionOutlineStretch, Update } from "../../proto/gen/qi/v1/kernel.ts";
import { isInConversation, type Rewind } from "../view/conversation.ts";
import type { Qi } from "./client.ts";
import { subscribe } from "./sessions.ts";

/** Oldest first. Each ends with the last event of the Run that made it, so that this Run is left out as a whole. */
export async function findRewinds(
  qi: Qi,
  session: string,
  stretches: readonly SessionOutlineStretch[],
): Promise<Rewind[]> {
  const rewinds: Rewind[] = [];
  const candidates = stretches.filter(({ errand, prompt, ended }) => errand && !prompt && ended);
  for (const { firstSeq } of candidates) {
    let afterSeq: number | undefined;
    for await (const { events } of subscribe(qi, session, firstSeq - 1, "run_ended")) {
      for (const { seq, body } of events) {
        if (body?.$case === "contextRewound") afterSeq = body.value.afterSeq;
        if (body?.$case === "runEnded" && afterSeq !== undefined) rewinds.push({ seq, afterSeq });
      }
    }
  }
  return rewinds;
}

/** The Runs that a person started with a prompt or a command, and that are still in the conversation. Oldest first. */
export async function listPrompts(
  qi: Qi,
  session: string,
  stretches: readonly SessionOutlineStretch[],
): Promise<SessionOutlineStretch[]> {
  const rewinds = await findRewinds(qi, session, stretches);
  const requests = new Set(stretches.map(({ request }) => request));
  // A goal's later Runs and a workflow's later nodes have the first one's request, with a number after it.
  const isSequel = (request: string): boolean => /\.\d+$/.test(request) && requests.has(request.replace(/\.\d+$/, ""));
  return stretches.filter(
    ({ errand, prompt, title, request, firstSeq }) =>
      (errand ? prompt : title) && !isSequel(request) && isInConversation(rewinds, firstSeq),
  );
}

/** The events so far that are part of the conversation. */
export async function* replayConversation(qi: Qi, session: string): AsyncGenerator<Update> {
  const { stretches } = await qi.ask(() => qi.kernel.outline({ session }));
  const rewinds = await findRewinds(qi, session, stretches);
  for await (const update of subscribe(qi, session, 0, "now"))
    yield { ...update, events: update.events.filter(({ seq }) => isInConversation(rewinds, seq)) };
}
