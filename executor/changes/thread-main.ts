// A Session's thread. It carries out the executor's requests in turn, and answers the barrier between them.
import { parentPort, workerData } from "node:worker_threads";
import { codeOf, messageOf, Refusal, required } from "../../proto/sys/errors.ts";
import { ToolFailure } from "../base/results.ts";
import { Operations } from "./operations.ts";
import type { Reply, Request } from "./thread.ts";

const PROGRESS_EVERY_MS = 100;

const port = required(parentPort ?? undefined, "the thread's port");
let current: Request | undefined;
let toldAtMs = 0;

/** Without a text, it only checks whether the request has been cancelled. */
function progress(text?: string): void {
  if (current?.cancelled && Atomics.load(current.cancelled, 0))
    throw new ToolFailure("CANCELLED", "[cancelled before it began]", { outcome: "cancelled" });
  if (!current || !text || Date.now() - toldAtMs < PROGRESS_EVERY_MS) return;
  toldAtMs = Date.now();
  port.postMessage({ id: current.id, progress: text } satisfies Reply);
}

const operations: Operations = new Operations(workerData, progress);

async function answer(request: Request): Promise<void> {
  const { id, name, args } = request;
  current = request;
  toldAtMs = 0;
  try {
    const value: unknown = await Reflect.apply(operations[name], operations, args);
    port.postMessage({ id, value } satisfies Reply);
  } catch (error) {
    const result = error instanceof ToolFailure ? error.result : undefined;
    const failure = { message: messageOf(error), code: codeOf(error), isRefusal: error instanceof Refusal, result };
    port.postMessage({ id, failure } satisfies Reply);
  }
  current = undefined;
}

let last: Promise<void> = Promise.resolve();
port.on("message", (request: Request) => {
  last = last.then(() => answer(request));
});
