// A client's stream for one Run: it launches the Run, and follows it to its end.
import type { DriveRequest, Update } from "../proto/gen/qi/v1/kernel.ts";
import { persist } from "../proto/runtime/connect.ts";
import { cancelled, launch } from "./launch.ts";
import type { Sessions } from "./sessions.ts";

export async function* drive(sessions: Sessions, request: DriveRequest, signal: AbortSignal): AsyncGenerator<Update> {
  const { driver, release, stop, firstSeq } = await launch(sessions, request, signal);
  const { session, feed } = driver;
  const hangUp = (): void => {
    if (!request.options?.detach) stop(cancelled("Cancelled: the client went away."));
  };
  try {
    if (signal.aborted) hangUp();
    signal.addEventListener("abort", hangUp);
    yield* feed.follow(request.after || firstSeq - 1, "run_ended", signal);
    if (request.reversal && request.reversal.worktree !== "keep" && !session.summary.worktree && !driver.busy)
      await persist(() => sessions.peers.executor.removeWorktree(session.ref));
  } finally {
    signal.removeEventListener("abort", hangUp);
    release();
  }
}
