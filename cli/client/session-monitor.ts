// Streams the new events of all Sessions, whichever client causes them.

import type { SessionChange, Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Connection } from "./client.ts";
import { logIfBug } from "./errors.ts";
import { subscribe } from "./sessions.ts";

export interface SessionListener {
  /** Returns whether the Session's new events are wanted. */
  changed(change: SessionChange): boolean;
  updated(session: string, update: Update): void;
}

/** Subscribes to a Session only while it has a live Run, because an open subscription would prevent archiving it. */
export class SessionMonitor {
  readonly #qi: Connection;
  readonly #listener: SessionListener;
  /** The `seq` of the last event that the listener has, by Session. */
  readonly #cursors = new Map<string, number>();
  /** Has an entry for each Session that is being read. It is true if the Session changed again during the read. */
  readonly #needsAnotherRead = new Map<string, boolean>();
  #lost = new AbortController();
  #watching: Promise<void> | undefined;

  constructor(qi: Connection, listener: SessionListener) {
    this.#qi = qi;
    this.#listener = listener;
  }

  /** It is aborted when the services are stopped. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  /**
   * Resolves once the watch is established, so that no later change is missed. It restarts services that were stopped.
   */
  start(): Promise<void> {
    this.#watching ??= new Promise((started, failed) => {
      this.#lost = new AbortController();
      this.#watch(started).catch((error: unknown) => {
        this.#watching = undefined;
        this.#lost.abort();
        failed(error);
      });
    });
    return this.#watching;
  }

  /** Starts delivering the Session's events after the `seq` `after`, skipping those that the listener already has. */
  readNewEvents(session: string, after: number): void {
    const isBeingRead = this.#needsAnotherRead.has(session);
    this.#needsAnotherRead.set(session, true);
    if (isBeingRead) return;
    this.#cursors.set(session, Math.max(after, this.#cursors.get(session) ?? 0));
    this.#read(session).catch((error: unknown) => {
      logIfBug(error);
      this.#needsAnotherRead.delete(session);
    });
  }

  async #watch(started: () => void): Promise<void> {
    const qi = this.#qi;
    await qi.renew();
    for await (const { changes } of qi.keepOpen(() => qi.kernel.watchSessions({}, { signal: qi.closed }))) {
      for (const change of changes) {
        const id = change.summary?.id ?? "";
        if (change.deleted) this.#cursors.delete(id);
        if (this.#listener.changed(change) && change.after !== undefined) this.readNewEvents(id, change.after);
      }
      started();
    }
    throw new Error("The services were stopped.");
  }

  async #read(session: string): Promise<void> {
    while (this.#needsAnotherRead.get(session)) {
      this.#needsAnotherRead.set(session, false);
      const cursor = this.#cursors.get(session) ?? 0;
      for await (const update of subscribe(this.#qi, session, cursor, "idle", this.#qi.closed)) {
        const last = update.events.at(-1);
        if (last) this.#cursors.set(session, last.seq);
        this.#listener.updated(session, update);
      }
    }
    this.#needsAnotherRead.delete(session);
  }
}
