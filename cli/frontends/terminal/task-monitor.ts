// Counts a Session's running background tasks, and reports their ports. A task can end without an event, so this
// polls for as long as any is running.

import { setTimeout as sleep } from "node:timers/promises";
import type { Task } from "../../../proto/gen/qi/v1/executor.ts";
import type { TaskPortState } from "../../../proto/gen/qi/v1/types.ts";
import { logIfBug } from "../../client/errors.ts";
import { listTasks } from "../../client/tasks.ts";
import { notice } from "../../view/entries.ts";
import { describePort, listPorts } from "../../view/ports.ts";
import type { ClientContext } from "./context.ts";

const POLL_MS = 2000;

export class TaskMonitor {
  running = 0;
  readonly #client: ClientContext;
  readonly #session: string;
  readonly #closed: AbortSignal;
  /** The last state that was reported for each port. */
  readonly #reportedPorts = new Map<number, TaskPortState>();
  /** The ids of the tasks that have been seen listening on a port. */
  readonly #servers = new Set<string>();
  #polling: AbortController | undefined;

  constructor(client: ClientContext, session: string, closed: AbortSignal) {
    this.#client = client;
    this.#session = session;
    this.#closed = closed;
  }

  /** Call this when a task may have started or stopped. The count is only displayed, so a failed poll is ignored. */
  refresh(): void {
    this.#polling?.abort();
    this.#polling = new AbortController();
    this.#poll(AbortSignal.any([this.#polling.signal, this.#closed])).catch(logIfBug);
  }

  async #poll(signal: AbortSignal): Promise<void> {
    for (;;) {
      const tasks = await listTasks(this.#client.qi, this.#session);
      const running = tasks.filter(({ state }) => state === "running");
      signal.throwIfAborted();
      this.#reportEndedServers(tasks);
      this.#reportPorts(running);
      const hasChanged = running.length !== this.running;
      this.running = running.length;
      if (hasChanged) this.#client.ui.refresh();
      if (this.running === 0) return;
      await sleep(POLL_MS, undefined, { signal, ref: false });
    }
  }

  /** Reports when a task that had a port ends. The last line of its output says why. */
  #reportEndedServers(tasks: Task[]): void {
    for (const { id, state, ports, output } of tasks) {
      if (ports.length > 0) this.#servers.add(id);
      else if (state !== "running" && this.#servers.delete(id))
        this.#client.ui.print(notice(output.split("\n").at(-1) ?? "", "caution"));
    }
  }

  #reportPorts(running: Task[]): void {
    const unreported = listPorts(running).filter(({ port, state }) => this.#reportedPorts.get(port) !== state);
    if (running.length === 0) this.#reportedPorts.clear();
    for (const each of unreported) {
      this.#reportedPorts.set(each.port, each.state);
      this.#client.ui.print(notice(describePort(each), each.state === "forwarded" ? "good" : "caution"));
    }
  }
}
