// Reads a Session without the Runs that its rewinds have left behind.
import type { SessionOutline, SessionOutlineStretch, Update } from "../../proto/gen/qi/v1/kernel.ts";
import { isInConversation } from "../../proto/runtime/rewinds.ts";
import type { Qi } from "./client.ts";
import { subscribe } from "./sessions.ts";

/** The Runs that a person started with a prompt or a command, and that are still in the conversation. Oldest first. */
export function listPrompts({ stretches, rewinds }: SessionOutline): SessionOutlineStretch[] {
  return stretches.filter(
    ({ errand, prompt, title, carried, firstSeq }) =>
      (errand ? prompt : title) && !carried && isInConversation(rewinds, firstSeq),
  );
}

/** The events so far that are part of the conversation. */
export async function* replayConversation(qi: Qi, session: string): AsyncGenerator<Update> {
  const { rewinds } = await qi.ask(() => qi.kernel.outline({ session }));
  for await (const update of subscribe(qi, session, 0, "now"))
    yield { ...update, events: update.events.filter(({ seq }) => isInConversation(rewinds, seq)) };
}
