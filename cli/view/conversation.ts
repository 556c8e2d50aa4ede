// Which of a Session's events the model still sees after its rewinds. The kernel's History has the same rule.
import type { ContextRewound } from "../../proto/gen/qi/v1/events.ts";
import type { Phrase } from "./words.ts";

/** After the event `seq`, the conversation goes on from the event `afterSeq`. */
export interface Rewind {
  seq: number;
  afterSeq: number;
}

/** The rewinds come oldest first. */
export function isInConversation(rewinds: readonly Rewind[], seq: number): boolean {
  let end = Number.POSITIVE_INFINITY;
  for (const rewind of rewinds.toReversed()) {
    if (rewind.seq > end) continue;
    if (seq > rewind.seq) break;
    end = rewind.afterSeq;
  }
  return seq <= end;
}

export function describeRewind({ beforeRun }: ContextRewound): Phrase {
  return beforeRun ? ["rewound", beforeRun] : ["rewindReversed"];
}
