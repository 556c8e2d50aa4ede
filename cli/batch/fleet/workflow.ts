// The Temporal workflow of a fleet task. Stored histories must still replay after an upgrade, so any change to what
// this schedules needs the SDK's `patched`.
import { ActivityFailure, isCancellation, proxyActivities, TimeoutFailure } from "@temporalio/workflow";
import {
  type Activities,
  createReport,
  HEARTBEAT_TIMEOUT_MS,
  type TaskLocation,
  type TaskReport,
  type WorkflowInput,
} from "./protocol.ts";

const MAX_ATTEMPTS = 5;
/** A retry has a higher priority, so that it does not queue behind the whole batch again. */
const HIGH_PRIORITY = 1;
const NORMAL_PRIORITY = 3;

/**
 * Retries a task only if it cannot have effects outside its clone. Only a worker knows that, since it depends on the
 * worker's settings. If the task could have such effects, `perform` returns null without starting it, and is called
 * once more with `isOnlyAttempt`. So the history records that there will be no retry before any effect happens.
 */
export async function qiTask(input: WorkflowInput): Promise<TaskReport> {
  let attempts = 1;
  let isOnlyAttempt = false;
  for (;;) {
    const { perform } = proxyActivities<Activities>({
      // This is longer than any Run may take.
      startToCloseTimeout: "8 days",
      heartbeatTimeout: HEARTBEAT_TIMEOUT_MS,
      retry: { maximumAttempts: 1 },
      cancellationType: "WAIT_CANCELLATION_COMPLETED",
      priority: { priorityKey: attempts > 1 || isOnlyAttempt ? HIGH_PRIORITY : NORMAL_PRIORITY },
    });
    try {
      const report = await perform(input, isOnlyAttempt);
      if (report) return { ...report, attempts };
      isOnlyAttempt = true;
    } catch (error) {
      const cause = error instanceof ActivityFailure ? error.cause : undefined;
      const location = cause instanceof TimeoutFailure ? (cause.lastHeartbeatDetails as TaskLocation | undefined) : {};
      const failureMessage =
        cause instanceof TimeoutFailure ? "Its worker was lost." : (cause?.message ?? String(error));
      const reportFields = { ...location, attempts };
      if (isCancellation(error))
        return createReport("cancelled", "Cancelled.", { ...reportFields, confined: !isOnlyAttempt });
      if (isOnlyAttempt)
        return createReport(
          "indeterminate",
          `${failureMessage} It could act outside its clone, so it is not started again.`,
          reportFields,
        );
      if (attempts === MAX_ATTEMPTS)
        return createReport("failed", `${failureMessage} That was attempt ${attempts}, the last.`, reportFields);
      attempts += 1;
    }
  }
}

/**
 * This workflow does nothing. Its input is one piece of a large result file, which Temporal stores in its history. That
 * keeps each history under the size limit.
 */
export async function qiPiece(): Promise<void> {}
