// Reads a Session's current conversation, which excludes the Runs that a rewind has dropped.

import { isInConversation } from "../../proto/domain/rewinds.ts";
import type { SessionOutline, SessionOutlineSegment, Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Connection } from "./client.ts";
import { readStoredEvents } from "./sessions.ts";

/** Lists, oldest first, the Runs that a person started with a prompt or a command and that no rewind has dropped. */
export function listPrompts({ segments, rewinds }: SessionOutline): SessionOutlineSegment[] {
  return segments.filter(({ userOperation, prompt, title, continued, firstSeq }) => {
    const text = userOperation ? prompt : title;
    return text && !continued && isInConversation(rewinds, firstSeq);
  });
}

/** Yields the events so far that are part of the conversation. */
export async function* replayConversation(qi: Connection, session: string): AsyncGenerator<Update> {
  const { rewinds } = await qi.retrying(() => qi.kernel.outline({ session }));
  for await (const update of readStoredEvents(qi, session))
    yield { ...update, events: update.events.filter(({ seq }) => isInConversation(rewinds, seq)) };
}
