// The symbol and colour for each outcome of an Action or a Run.
import type { ActionOutcome, RunStatus } from "../../proto/gen/qi/v1/types.ts";
import type { Tone } from "./text.ts";

/** Each outcome has its own symbol, so that it is distinguishable without colour. */
export const MARKS: Record<ActionOutcome, [string, Tone]> = {
  unsettled: ["…", "quiet"],
  completed: ["✓", "good"],
  failed: ["✗", "bad"],
  denied: ["⊘", "caution"],
  cancelled: ["–", "quiet"],
  indeterminate: ["?", "caution"],
};

export function markOf(status: RunStatus): [string, Tone] {
  if (status === "parked") return ["‖", "caution"];
  return status === "running" ? MARKS.unsettled : MARKS[status];
}
