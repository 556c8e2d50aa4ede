import type { Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Connection } from "../client/client.ts";
import { subscribe } from "../client/sessions.ts";

/** Yields the events that are already in a Session's log, and ends without waiting for new ones. */
export function readEventLog(
  qi: Connection,
  session: string,
  { after = 0, signal }: { after?: number; signal?: AbortSignal } = {},
): AsyncGenerator<Update> {
  return subscribe(qi, session, after, "now", signal);
}
