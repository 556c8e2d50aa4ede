import { isInConversation } from "../../proto/domain/rewinds.ts";
import type { ContextRewound } from "../../proto/gen/qi/v1/events.ts";
import type { Rewind, SessionOutlineSegment } from "../../proto/gen/qi/v1/kernel.ts";
import type { Phrase } from "./words/index.ts";

/** An empty `beforeRun` means that a redo has reversed a rewind. */
export function describeRewind({ beforeRun }: ContextRewound): Phrase {
  return beforeRun ? ["rewound", beforeRun] : ["rewindReversed"];
}

/**
 * True if a rewind dropped this segment from the conversation. An undo or a compaction, which is a user operation with
 * no prompt, was never part of it and so does not count.
 */
export function isRewound(
  { userOperation, prompt, firstSeq }: SessionOutlineSegment,
  rewinds: readonly Rewind[],
): boolean {
  return (!userOperation || prompt !== "") && !isInConversation(rewinds, firstSeq);
}
