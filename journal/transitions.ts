// The life of an effect's record:
//
//   absent ──begin──► begun ──settle──► settled
//      └────resolve──► tombstone
//
// Each transition returns the record as it should then stand, which is the same object when nothing
// changes. So any message may arrive late or twice.
import { Effect, type Intent } from "../proto/gen/qi/v1/journal.ts";
import type { Result } from "../proto/gen/qi/v1/types.ts";

export function begin(record: Effect | undefined, action: string, intent: Intent, nowMs: number): Effect {
  return record ?? Effect.create({ action, state: "begun", intent, begunAtMs: nowMs });
}

export function settle(record: Effect | undefined, action: string, result: Result, nowMs: number): Effect {
  if (!record || record.state === "tombstone") throw new Error(`Effect ${action} cannot settle: it never began.`);
  return record.state === "begun" ? { ...record, state: "settled", result, settledAtMs: nowMs } : record;
}

/** The kernel asks what became of an effect. If it never began, a tombstone keeps a late request from running it. */
export function resolve(record: Effect | undefined, action: string, nowMs: number): Effect {
  return record ?? Effect.create({ action, state: "tombstone", settledAtMs: nowMs });
}
