import { failureResult } from "../../proto/domain/results.ts";
import type { Effect } from "../../proto/gen/qi/v1/journal.ts";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { required } from "../../proto/sys/errors.ts";

/**
 * Returns what the journal's record says of an effect whose reply was lost. It returns undefined for an effect that has
 * begun, because only the executor knows whether that is still running.
 */
export function resultInJournal(effect: Effect): Result | undefined {
  switch (effect.state) {
    case "settled":
      return required(effect.result, "the settled effect's result");
    case "tombstone":
      return failureResult(
        "cancelled",
        "NOT_STARTED",
        "Not run: Qi was interrupted before this began. You may send it again.",
      );
    case "begun":
      return undefined;
  }
}
