// The executor's side of a Session's thread.
import { Worker } from "node:worker_threads";
import type { Result } from "../../proto/gen/qi/v1/types.ts";
import { log } from "../../proto/rpc/log.ts";
import { messageOf, Refusal } from "../../proto/sys/errors.ts";
import { ToolFailure } from "../base/results.ts";
import { Spawner } from "./barrier/spawner.ts";
import type { Operations } from "./operations.ts";

export interface Request {
  id: number;
  name: keyof Operations;
  args: unknown[];
  /** The executor sets it to 1 to stop an operation that can be stopped. */
  cancelled?: Int32Array;
}

export interface Reply {
  id: number;
  value?: unknown;
  progress?: string;
  failure?: { message: string; code?: string; isRefusal: boolean; result?: Result };
}

/** For an operation that may take long. */
export interface Observer {
  signal?: AbortSignal;
  onProgress(text: string): void;
}

export type Answer<Name extends keyof Operations> = Promise<Awaited<ReturnType<Operations[Name]>>>;

interface Waiting {
  resolve(value: unknown): void;
  reject(error: Error): void;
  observer?: Observer;
}

const STOPPED = "The thread that records changes has stopped.";

export class ChangesThread {
  isAlive = true;
  readonly #worker: Worker;
  readonly #exited: Promise<void>;
  readonly #waiting = new Map<number, Waiting>();
  #requests = 0;
  #spawner: Promise<Spawner | string> | undefined;

  constructor(home: string) {
    const resourceLimits = { maxYoungGenerationSizeMb: 8 };
    this.#worker = new Worker(new URL("./changes.cjs", import.meta.url), { workerData: home, resourceLimits });
    this.#worker.on("message", (reply: Reply) => this.#receive(reply));
    this.#worker.on("error", (error) => log("error", `A recording thread failed: ${error.stack ?? messageOf(error)}`));
    this.#exited = new Promise((resolve) => this.#worker.on("exit", resolve)).then(() => this.#rejectWaiting());
    void this.#exited.then(trimHeap);
    this.#worker.unref();
  }

  call<Name extends keyof Operations>(
    name: Name,
    args: Parameters<Operations[Name]>,
    observer?: Observer,
  ): Answer<Name> {
    if (!this.isAlive) return Promise.reject(new Error(STOPPED));
    this.#requests += 1;
    const id = this.#requests;
    const cancelled = observer?.signal && new Int32Array(new SharedArrayBuffer(4));
    if (cancelled) observer.signal?.addEventListener("abort", () => Atomics.store(cancelled, 0, 1), { once: true });
    this.#worker.postMessage({ id, name, args, cancelled } satisfies Request);
    return new Promise((resolve, reject) =>
      this.#waiting.set(id, { resolve: resolve as Waiting["resolve"], reject, observer }),
    );
  }

  /** What starts sandboxes behind this thread's barrier, or else why there can be no barrier here. */
  spawner(): Promise<Spawner | string> {
    this.#spawner ??= this.#startSpawner().catch(messageOf);
    return this.#spawner;
  }

  close(): void {
    void this.#worker.terminate();
  }

  #receive({ id, value, progress, failure }: Reply): void {
    const waiting = this.#waiting.get(id);
    if (progress === undefined) this.#waiting.delete(id);
    if (progress !== undefined) waiting?.observer?.onProgress(progress);
    else if (failure) waiting?.reject(errorOf(failure));
    else waiting?.resolve(value);
  }

  /** One that fails its trial is kept too, since its listener must stay open while this thread watches it. */
  async #startSpawner(): Promise<Spawner> {
    const spawner = await Spawner.start();
    void this.#exited.then(() => spawner.close()).then(trimHeap);
    await this.call("listen", [spawner.listener]);
    await spawner.tryOut();
    return spawner;
  }

  #rejectWaiting(): void {
    this.isAlive = false;
    for (const { reject } of this.#waiting.values()) reject(new Error(STOPPED));
    this.#waiting.clear();
  }
}

/** glibc keeps what a thread has freed, which for many Sessions is most of the executor's memory. */
async function trimHeap(): Promise<void> {
  try {
    const { default: koffi } = await import("koffi");
    koffi.load(null).func("int malloc_trim(size_t pad)")(0);
  } catch {
    // Other C libraries have no such call.
  }
}

function errorOf({ message, code, isRefusal, result }: NonNullable<Reply["failure"]>): Error {
  if (result)
    return new ToolFailure(result.code, result.output, {
      outcome: result.outcome === "cancelled" ? "cancelled" : undefined,
    });
  return isRefusal ? new Refusal(message) : Object.assign(new Error(message), { code });
}
