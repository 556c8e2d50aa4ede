import type { Effect } from "../proto/gen/qi/v1/journal.ts";
import type { Result } from "../proto/gen/qi/v1/types.ts";
import { required } from "../proto/runtime/errors.ts";
import { unmet } from "../proto/runtime/results.ts";

/**
 * What the journal's record says of an effect whose reply was lost. Nothing, if it is begun: then
 * only the executor knows whether it is still at work.
 */
export function knownResult(effect: Effect): Result | undefined {
  switch (effect.state) {
    case "settled":
      return required(effect.result, "the settled effect's result");
    case "tombstone":
      return unmet("cancelled", "NOT_STARTED", "Not run: Qi was interrupted before this began. You may send it again.");
    case "begun":
      return undefined;
  }
}
