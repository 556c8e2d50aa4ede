import type { EventBody } from "../../proto/domain/events.ts";

/** Knows each file as the model last saw it. executor/tools/stale-reads.ts refuses a write to one that has changed since. */
export class SeenFiles {
  /** By path, the hash of what the Session last read or wrote. */
  readonly seen: Map<string, string> = new Map();
  /**
   * What was read in this Step. It replaces an earlier version only from the next, since the model wrote this Step's
   * calls without seeing it.
   */
  private readonly seenInThisStep = new Map<string, string>();
  private readonly writingActions = new Set<string>();

  add(body: EventBody): void {
    if (body.$case === "actionDecided" && body.value.prepared?.capability === "write") {
      this.writingActions.add(body.value.action);
    } else if (body.$case === "actionSettled") {
      const { action, result } = body.value;
      const hasWritten = this.writingActions.delete(action) && result?.outcome === "completed";
      for (const { path, hash } of result?.seen ?? []) {
        this.seenInThisStep.set(path, hash);
        if (hasWritten || !this.seen.get(path)) this.seen.set(path, hash);
      }
    } else if (body.$case === "stepStarted") {
      for (const [path, hash] of this.seenInThisStep) this.seen.set(path, hash);
      this.seenInThisStep.clear();
    }
  }
}
