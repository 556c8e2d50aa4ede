// The executor's side of a Session's worker thread, which records and undoes changes (see operations.ts).

import { Worker } from "node:worker_threads";
import { messageOf } from "../../proto/sys/errors.ts";
import { logFailure, logIfBug } from "../base/bugs.ts";
import { decodeError, type ThreadError } from "../base/thread-errors.ts";
import { trimHeap } from "../base/trim-heap.ts";
import { BarrierSpawner } from "./barrier/spawner.ts";
import type { Operations } from "./operations.ts";

export interface ThreadRequest {
  id: number;
  name: keyof Operations;
  args: unknown[];
  /** A flag in shared memory, which the executor sets to 1 to cancel the operation. */
  cancelled?: Int32Array;
}

export interface ThreadReply {
  id: number;
  value?: unknown;
  progress?: string;
  failure?: ThreadError;
}

/** Receives the progress of a long operation, and can cancel it. */
export interface ProgressObserver {
  signal?: AbortSignal;
  onProgress(text: string): void;
}

export type OperationResult<Name extends keyof Operations> = Promise<Awaited<ReturnType<Operations[Name]>>>;

interface PendingRequest {
  resolve(value: unknown): void;
  reject(error: unknown): void;
  observer?: ProgressObserver;
}

const STOPPED = "The thread that records changes has stopped.";

export class ChangesThread {
  isAlive = true;
  readonly #worker: Worker;
  readonly #exited: Promise<void>;
  readonly #waiting = new Map<number, PendingRequest>();
  #requests = 0;
  #spawner: Promise<BarrierSpawner | string> | undefined;

  constructor(home: string) {
    const resourceLimits = { maxYoungGenerationSizeMb: 8 };
    this.#worker = new Worker(new URL("./changes.cjs", import.meta.url), { workerData: home, resourceLimits });
    this.#worker.on("message", (reply: ThreadReply) => this.#receive(reply));
    this.#worker.on("error", (error) => logFailure("A recording thread failed", error));
    this.#exited = new Promise((resolve) => this.#worker.on("exit", resolve)).then(() => this.#rejectWaiting());
    void this.#exited.then(trimHeap);
    this.#worker.unref();
  }

  call<Name extends keyof Operations>(
    name: Name,
    args: Parameters<Operations[Name]>,
    observer?: ProgressObserver,
  ): OperationResult<Name> {
    if (!this.isAlive) return Promise.reject(new Error(STOPPED));
    this.#requests += 1;
    const id = this.#requests;
    const cancelled = observer?.signal && new Int32Array(new SharedArrayBuffer(4));
    if (cancelled) observer.signal?.addEventListener("abort", () => Atomics.store(cancelled, 0, 1), { once: true });
    this.#worker.postMessage({ id, name, args, cancelled } satisfies ThreadRequest);
    return new Promise((resolve, reject) =>
      this.#waiting.set(id, { resolve: resolve as PendingRequest["resolve"], reject, observer }),
    );
  }

  /**
   * Returns the spawner that starts sandboxes behind this thread's write barrier, or the reason why it is unavailable.
   */
  spawner(): Promise<BarrierSpawner | string> {
    this.#spawner ??= this.#startSpawner().catch((error: unknown) => {
      logIfBug(error);
      return messageOf(error);
    });
    return this.#spawner;
  }

  close(): void {
    void this.#worker.terminate();
  }

  #receive({ id, value, progress, failure }: ThreadReply): void {
    const waiting = this.#waiting.get(id);
    if (progress !== undefined) {
      waiting?.observer?.onProgress(progress);
      return;
    }
    this.#waiting.delete(id);
    if (failure) waiting?.reject(decodeError(failure));
    else waiting?.resolve(value);
  }

  /**
   * The spawner is closed only when the worker exits, even if the spawner's self-test fails, because the worker is
   * polling the spawner's seccomp listener.
   */
  async #startSpawner(): Promise<BarrierSpawner> {
    const spawner = await BarrierSpawner.start();
    void this.#exited.then(() => spawner.close()).then(trimHeap);
    await this.call("listen", [spawner.listener]);
    await spawner.verifyBarrier();
    return spawner;
  }

  #rejectWaiting(): void {
    this.isAlive = false;
    for (const { reject } of this.#waiting.values()) reject(new Error(STOPPED));
    this.#waiting.clear();
  }
}
