// Helpers for the commands that need a stored Session. A new Session is not stored until its first Run.

import type { RunEnded } from "../../../../proto/gen/qi/v1/events.ts";
import type { SessionOutline } from "../../../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import type { ClientContext } from "../context.ts";

export function requireStoredId(client: ClientContext): string {
  if (!client.session.isStored) throw new Refusal(client.say("noRunYet"));
  return client.session.id;
}

export function readOutline(client: ClientContext): Promise<SessionOutline> {
  const session = requireStoredId(client);
  return client.qi.retrying(() => client.qi.kernel.outline({ session }));
}

export function describeRunStatus(
  client: ClientContext,
  { status, reason }: Pick<RunEnded, "status" | "reason">,
): string {
  return client.say(reason === "no_reason" ? status : reason);
}
