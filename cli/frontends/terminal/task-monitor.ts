// How many of a Session's background tasks are running. One can end with no event, so this asks while any is.

import { setTimeout as sleep } from "node:timers/promises";
import type { Task } from "../../../proto/gen/qi/v1/executor.ts";
import type { TaskPortState } from "../../../proto/gen/qi/v1/types.ts";
import { logIfBug } from "../../client/errors.ts";
import { listTasks } from "../../client/tasks.ts";
import { notice } from "../../view/entries.ts";
import { portPhrase, portsOf } from "../../view/ports.ts";
import type { ClientContext } from "./context.ts";

const ASK_EVERY_MS = 2000;

export class TaskMonitor {
  running = 0;
  readonly #client: ClientContext;
  readonly #session: string;
  readonly #closed: AbortSignal;
  readonly #told = new Map<number, TaskPortState>();
  /** The tasks that have been seen with a port. */
  readonly #servers = new Set<string>();
  #asking: AbortController | undefined;

  constructor(client: ClientContext, session: string, closed: AbortSignal) {
    this.#client = client;
    this.#session = session;
    this.#closed = closed;
  }

  /** For when one may have started or stopped. It is only for show, so an error is no loss. */
  recount(): void {
    this.#asking?.abort();
    this.#asking = new AbortController();
    this.#ask(AbortSignal.any([this.#asking.signal, this.#closed])).catch(logIfBug);
  }

  async #ask(signal: AbortSignal): Promise<void> {
    for (; ; await sleep(ASK_EVERY_MS, undefined, { signal, ref: false })) {
      const tasks = await listTasks(this.#client.qi, this.#session);
      const running = tasks.filter(({ state }) => state === "running");
      signal.throwIfAborted();
      this.#tellOfEndings(tasks);
      this.#tellOfPorts(running);
      const changed = running.length !== this.running;
      this.running = running.length;
      if (changed) this.#client.ui.refresh();
      if (this.running === 0) return;
    }
  }

  /** A person who was told of a server is also told when it ends. The last line of its output says why. */
  #tellOfEndings(tasks: Task[]): void {
    for (const { id, state, ports, output } of tasks) {
      if (ports.length > 0) this.#servers.add(id);
      else if (state !== "running" && this.#servers.delete(id))
        this.#client.ui.print(notice(output.split("\n").at(-1) ?? "", "caution"));
    }
  }

  #tellOfPorts(running: Task[]): void {
    const fresh = portsOf(running).filter(({ port, state }) => this.#told.get(port) !== state);
    if (running.length === 0) this.#told.clear();
    for (const each of fresh) {
      this.#told.set(each.port, each.state);
      this.#client.ui.print(notice(portPhrase(each), each.state === "forwarded" ? "good" : "caution"));
    }
  }
}
