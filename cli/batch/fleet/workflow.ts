// A task's life, as Temporal runs and replays it. Stored histories must replay after an upgrade, so a
// change to what this schedules needs the SDK's `patched`.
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
/** A later attempt has a higher priority, so that it does not queue behind the whole batch again. */
const HIGH_PRIORITY = 1;
const NORMAL_PRIORITY = 3;

/**
 * Only a worker knows whether its grants reach outside the clone. If they do, it hands the task back unstarted.
 * The history thereby records, before any effect, that the next attempt is the only one.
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
      const why = cause instanceof TimeoutFailure ? "Its worker was lost." : (cause?.message ?? String(error));
      const rest = { ...location, attempts };
      if (isCancellation(error)) return createReport("cancelled", "Cancelled.", { ...rest, confined: !isOnlyAttempt });
      if (isOnlyAttempt)
        return createReport(
          "indeterminate",
          `${why} It could act outside its clone, so it is not started again.`,
          rest,
        );
      if (attempts === MAX_ATTEMPTS)
        return createReport("failed", `${why} That was attempt ${attempts}, the last.`, rest);
      attempts += 1;
    }
  }
}

/** This workflow only stores its input, which is one piece of a large result, so that no history holds the whole. */
export async function qiPiece(): Promise<void> {}
