// A task's life, as Temporal runs and replays it. Stored histories must replay after an upgrade, so a
// change to what this schedules needs the SDK's `patched`.
import { ActivityFailure, isCancellation, proxyActivities, TimeoutFailure } from "@temporalio/workflow";
import { type Activities, type Order, type Report, reportOf, SILENCE_MS, type Whereabouts } from "./orders.ts";

const MAX_ATTEMPTS = 5;
/** Temporal's priorities. A task that has had its turn does not queue behind the whole batch again. */
const [FIRST, USUAL] = [1, 3];

/**
 * Only a worker knows whether its grants reach past the clone. One whose grants do hands the task back
 * unstarted, so the history says that the next attempt is the only one before any of its effects.
 */
export async function qiTask(order: Order): Promise<Report> {
  for (let [attempts, once] = [1, false]; ; ) {
    const { perform } = proxyActivities<Activities>({
      // Longer than any Run may take.
      startToCloseTimeout: "8 days",
      heartbeatTimeout: SILENCE_MS,
      retry: { maximumAttempts: 1 },
      cancellationType: "WAIT_CANCELLATION_COMPLETED",
      priority: { priorityKey: attempts > 1 || once ? FIRST : USUAL },
    });
    try {
      const report = await perform(order, once);
      if (report) return { ...report, attempts };
      once = true;
    } catch (error) {
      const cause = error instanceof ActivityFailure ? error.cause : undefined;
      const seen = cause instanceof TimeoutFailure ? (cause.lastHeartbeatDetails as Whereabouts | undefined) : {};
      const why = cause instanceof TimeoutFailure ? "Its worker was lost." : (cause?.message ?? String(error));
      const rest = { ...seen, attempts };
      if (isCancellation(error)) return reportOf("cancelled", "Cancelled.", { ...rest, confined: !once });
      if (once)
        return reportOf("indeterminate", `${why} It could act outside its clone, so it is not started again.`, rest);
      if (attempts === MAX_ATTEMPTS) return reportOf("failed", `${why} That was attempt ${attempts}, the last.`, rest);
      attempts += 1;
    }
  }
}

/** Its input is one piece of a large result. No task's history has to hold the whole. */
export async function qiPiece(): Promise<void> {}
