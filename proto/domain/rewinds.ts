// Which of a Session's events the model still sees after its rewinds, each of which takes the conversation back to an
// earlier event.
import type { Rewind } from "../gen/qi/v1/kernel.ts";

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
