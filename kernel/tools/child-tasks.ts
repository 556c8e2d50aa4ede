// What a tool asks of child Sessions, and what it hears back.
import { failureResult } from "../../proto/domain/results.ts";
import type { RunEnded } from "../../proto/gen/qi/v1/events.ts";
import type { ChildWork } from "../../proto/gen/qi/v1/executor.ts";
import { type Check, Resource, type Result, type RunOptions } from "../../proto/gen/qi/v1/types.ts";

export const CHILDREN: Resource = Resource.create({ kind: "children", name: "session" });

export interface ChildTasks {
  /** Each child gets one of these. */
  prompts: readonly string[];
  readOnly: boolean;
  /** These take the place of the parent's options. */
  options: Partial<RunOptions>;
  checks: Check[];
  /** What the runtime tells each child beside its prompt. */
  note: string;
  /** The children get what was attached to the parent's prompt. */
  sharesAttachments?: boolean;
}

/** A child that could not start, or could not be followed to its end, has only `problem`, a text that says why. */
export type ChildReport = { child: string; hasUnknownEffect: boolean } & (
  | { ended: RunEnded; work: ChildWork }
  | { problem: string }
);

/** Returns the call's result if a crash or a stop cut its children short. `details` are added to the message. */
export function findInterruption(
  reports: readonly ChildReport[],
  stopping: AbortSignal,
  details = "",
): Result | undefined {
  const child = reports.find(({ hasUnknownEffect }) => hasUnknownEffect)?.child;
  if (child) {
    const message = `Qi was interrupted inside a command of child ${child}. To see which: qi sessions show ${child}`;
    return failureResult("indeterminate", "CHILD_INDETERMINATE", `${message}\n\n${details}`.trim());
  }
  if (stopping.aborted) return failureResult("cancelled", "RUN_STOPPED", `The Run was stopped.\n\n${details}`.trim());
  return undefined;
}
