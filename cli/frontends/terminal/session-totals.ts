// Tracks the Session's total cost and open worktree for the status line. A long log is not replayed from its start, so
// this begins with the kernel's totals and folds only later events.

import { spendingOf } from "../../../proto/domain/events.ts";
import { foldOpenWorktree, NO_WORKTREE } from "../../../proto/domain/open-worktree.ts";
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import type { SessionDetail } from "../../../proto/gen/qi/v1/kernel.ts";

export class SessionTotals {
  /** Undefined if the cost of any Step is unknown. */
  costUsd: number | undefined = 0;
  /** The events up to this one are already in the totals. */
  readonly startSeq: number = 0;
  #worktree = NO_WORKTREE;

  constructor(stored?: SessionDetail) {
    if (!stored) return;
    const { summary, lastRun, costUsd, seq } = stored;
    this.costUsd = costUsd;
    this.startSeq = seq;
    this.#worktree = { ...NO_WORKTREE, path: summary?.worktree ?? "" };
    // Replay the live Run's start, so that the fold knows whether that Run closes the worktree when it ends.
    if (lastRun && summary?.status === "running")
      this.#worktree = foldOpenWorktree(this.#worktree, { $case: "runStarted", value: lastRun });
  }

  /** The path of the open worktree, or an empty string. */
  get worktree(): string {
    return this.#worktree.path;
  }

  add({ seq, body }: Event): void {
    if (!body || seq <= this.startSeq) return;
    this.#worktree = foldOpenWorktree(this.#worktree, body);
    const spent = spendingOf(body);
    if (!spent || this.costUsd === undefined) return;
    this.costUsd = spent.costUsd === undefined ? undefined : this.costUsd + spent.costUsd;
  }
}
