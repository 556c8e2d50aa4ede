import { isInConversation } from "../../proto/domain/rewinds.ts";
import type { ContextRewound } from "../../proto/gen/qi/v1/events.ts";
import type { Rewind, SessionOutlineSegment } from "../../proto/gen/qi/v1/kernel.ts";
import type { Phrase } from "./words/index.ts";

export function describeRewind({ beforeRun }: ContextRewound): Phrase {
  return beforeRun ? ["rewound", beforeRun] : ["rewindReversed"];
}

/** An undo or a compaction was never part of the conversation, so it does not count as rewound. */
export function isRewound(
  { userOperation, prompt, firstSeq }: SessionOutlineSegment,
  rewinds: readonly Rewind[],
): boolean {
  return (!userOperation || prompt !== "") && !isInConversation(rewinds, firstSeq);
}
