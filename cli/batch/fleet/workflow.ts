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
/** Temporal's priorities. A task that has had its turn does not queue behind the whole batch again. */
const FIRST = 1;
const USUAL = 3;

/**
 * Only a worker knows whether its grants reach past the clone. One whose grants do hands the task back
 * unstarted, so the history says that the next attempt is the only one before any of its effects.
 */
export async function qiTask(input: WorkflowInput): Promise<TaskReport> {
  let attempts = 1;
  let once = false;
  for (;;) {
    const { perform } = proxyActivities<Activities>({
      // Longer than any Run may take.
      startToCloseTimeout: "8 days",
      heartbeatTimeout: HEARTBEAT_TIMEOUT_MS,
      retry: { maximumAttempts: 1 },
      cancellationType: "WAIT_CANCELLATION_COMPLETED",
      priority: { priorityKey: attempts > 1 || once ? FIRST : USUAL },
    });
    try {
      const report = await perform(input, once);
      if (report) return { ...report, attempts };
      once = true;
    } catch (error) {
      const cause = error instanceof ActivityFailure ? error.cause : undefined;
      const seen = cause instanceof TimeoutFailure ? (cause.lastHeartbeatDetails as TaskLocation | undefined) : {};
      const why = cause instanceof TimeoutFailure ? "Its worker was lost." : (cause?.message ?? String(error));
      const rest = { ...seen, attempts };
      if (isCancellation(error)) return createReport("cancelled", "Cancelled.", { ...rest, confined: !once });
      if (once)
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

/** Its input is one piece of a large result. No task's history has to hold the whole. */
export async function qiPiece(): Promise<void> {}
