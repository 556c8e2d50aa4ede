import type { Body } from "../core/state.ts";

/** The hash of each file as the Session last read or wrote it, folded from events. */
export class Freshness {
  readonly seen: Map<string, string> = new Map();
  /** Looked at in this Step. The model wrote the Step's other calls before it could see that. */
  private readonly unread = new Map<string, string>();
  private readonly writers = new Set<string>();

  add(body: Body): void {
    if (body.$case === "actionDecided" && body.value.prepared?.capability === "write")
      this.writers.add(body.value.action);
    if (body.$case === "actionSettled") {
      const wrote = this.writers.delete(body.value.action) && body.value.result?.outcome === "completed";
      for (const { path, hash } of body.value.result?.seen ?? []) {
        this.unread.set(path, hash);
        if (wrote || !this.seen.get(path)) this.seen.set(path, hash);
      }
    }
    if (body.$case === "stepStarted") {
      for (const [path, hash] of this.unread) this.seen.set(path, hash);
      this.unread.clear();
    }
  }
}
