// Follows Sessions as they change, whoever changes them.

import type { SessionChange, Update } from "../../proto/gen/qi/v1/kernel.ts";
import type { Connection } from "./client.ts";
import { logIfBug } from "./errors.ts";
import { subscribe } from "./sessions.ts";

export interface SessionListener {
  /** Returns whether the Session's new events are wanted. */
  changed(change: SessionChange): boolean;
  updated(session: string, update: Update): void;
}

/**
 * It subscribes to a Session only while that Session is at work, so following one never keeps it from being archived.
 */
export class SessionMonitor {
  readonly #qi: Connection;
  readonly #listener: SessionListener;
  readonly #cursors = new Map<string, number>();
  /** For each Session that is being read, this says whether it has changed again since the read began. */
  readonly #reading = new Map<string, boolean>();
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

  /** Returns once no change can be missed. After the services were stopped, it starts them again. */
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

  /** Reads the Session's events from `after` on, and skips those that the listener already has. */
  wake(session: string, after: number): void {
    const reading = this.#reading.has(session);
    this.#reading.set(session, true);
    if (reading) return;
    this.#cursors.set(session, Math.max(after, this.#cursors.get(session) ?? 0));
    this.#read(session).catch((error: unknown) => {
      logIfBug(error);
      this.#reading.delete(session);
    });
  }

  async #watch(started: () => void): Promise<void> {
    const qi = this.#qi;
    await qi.renew();
    for await (const { changes } of qi.keepOpen(() => qi.kernel.watchSessions({}, { signal: qi.closed }))) {
      for (const change of changes) {
        const id = change.summary?.id ?? "";
        if (change.deleted) this.#cursors.delete(id);
        if (this.#listener.changed(change) && change.after !== undefined) this.wake(id, change.after);
      }
      started();
    }
    throw new Error("The services were stopped.");
  }

  async #read(session: string): Promise<void> {
    while (this.#reading.get(session)) {
      this.#reading.set(session, false);
      const cursor = this.#cursors.get(session) ?? 0;
      for await (const update of subscribe(this.#qi, session, cursor, "idle", this.#qi.closed)) {
        const last = update.events.at(-1);
        if (last) this.#cursors.set(session, last.seq);
        this.#listener.updated(session, update);
      }
    }
    this.#reading.delete(session);
  }
}
