// A Session that is opened again takes the settings of its last Run. Code reviews are skipped, since their read-only
// settings were not the user's choice.
import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { SessionDetail } from "../../../proto/gen/qi/v1/kernel.ts";
import type { RunOptions } from "../../../proto/gen/qi/v1/types.ts";
import type { Connection } from "../client.ts";
import { readStoredEvents } from "../sessions.ts";
import { isReview } from "./request.ts";

/** A Session that has had nothing but reviews gives the last one's options. */
export async function findOptionsBeforeReviews(
  qi: Connection,
  { summary, lastRun, options }: SessionDetail,
): Promise<RunOptions | undefined> {
  if (!summary || !isReview(lastRun)) return options;
  let found = options;
  let hasUsersOptions = false;
  for await (const { events } of readStoredEvents(qi, summary.id)) {
    for (const { body } of events) {
      if (body?.$case === "runStarted" || body?.$case === "runResumed")
        hasUsersOptions = isUserOperation(body.value) ? Boolean(asKind(body.value, "command")) : !isReview(body.value);
      else if (body?.$case !== "runAmended") continue;
      if (hasUsersOptions) found = body.value.options ?? found;
    }
  }
  return found;
}
