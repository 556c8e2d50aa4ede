// Runs a job where it cannot stall other Sessions. Starting a thread takes as long as several Steps, so a small job is
// first given a moment on the main thread. Any other has a thread to itself, and so never waits for another job.
import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { codeOf } from "../../../proto/sys/errors.ts";
import { logIfBug } from "../bugs.ts";
import { INLINE_JOB_MS, JOB_HEAP_MIB, MAX_INLINE_JOB_BYTES } from "../limits.ts";
import { ToolFailure } from "../results.ts";
import { decodeError } from "../thread-errors.ts";
import { trimHeap } from "../trim-heap.ts";
import { type Job, type JobReply, type JobRequest, listLargeBuffers, restoreBuffers, runHere } from "./job.ts";

/** One idle thread is kept for this long, because jobs come in bursts. */
const SPARE_IDLE_MS = 3000;
/** A thread ends after a larger input, which frees that memory at once. */
const MAX_BYTES_FOR_REUSE: number = 16 * 1024 * 1024;
const MAX_INLINE_ATTEMPTS = 3;

let spare: { thread: Worker; timer: NodeJS.Timeout } | undefined;

/** Works like `tryJob`, but throws a ToolFailure if the job cannot finish. */
export async function runJob<Input extends object, Output extends object>(
  job: Job<Input, Output>,
  input: Input,
  bytes: number,
): Promise<Output> {
  const output = await tryJob(job, input, bytes);
  if (output) return output;
  throw new ToolFailure("TIMEOUT", `${job.name} takes too much time or memory, and was stopped.`);
}

/**
 * Returns undefined if the job runs out of time, stack or memory. `bytes` is the size of all that it will read. A Buffer
 * of over MAX_INLINE_JOB_BYTES in the input is moved to the job, so the caller has it again only if the job returns it.
 */
export async function tryJob<Input extends object, Output extends object>(
  job: Job<Input, Output>,
  input: Input,
  bytes: number,
): Promise<Output | undefined> {
  if (job.quickBytes !== undefined && bytes <= job.quickBytes) return runHere(job, input, undefined);
  const inline = job.isPure && bytes <= MAX_INLINE_JOB_BYTES ? attemptInline(job, input) : undefined;
  if (inline) return inline;
  const { output, failure } = await askThread({ name: job.name, input }, bytes);
  if (failure) throw decodeError(failure);
  return output && restoreBuffers(output as Output);
}

/** On a busy machine the time can pass while the process waits for a core. The job is then tried again. */
function attemptInline<Input extends object, Output extends object>(
  job: Job<Input, Output>,
  input: Input,
): Output | undefined {
  for (let attempt = 0; attempt < MAX_INLINE_ATTEMPTS; attempt += 1) {
    const usageBefore = process.cpuUsage();
    const output = runHere(job, input, INLINE_JOB_MS);
    if (output) return output;
    const { user, system } = process.cpuUsage(usageBefore);
    if ((user + system) / 1000 > INLINE_JOB_MS / 2) break;
  }
  return undefined;
}

async function askThread(request: JobRequest, bytes: number): Promise<JobReply> {
  const thread = takeSpare() ?? startThread();
  let isReusable = false;
  try {
    thread.postMessage(request, listLargeBuffers(request.input));
    const [reply]: JobReply[] = await once(thread, "message");
    // A job that was stopped may have left a library's state half changed.
    isReusable = bytes <= MAX_BYTES_FOR_REUSE && Boolean(reply?.output ?? reply?.failure);
    return reply ?? {};
  } catch (error) {
    if (codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY") return {};
    throw error;
  } finally {
    if (isReusable && !spare)
      spare = { thread, timer: setTimeout(() => takeSpare()?.terminate(), SPARE_IDLE_MS).unref() };
    else void thread.terminate();
  }
}

function takeSpare(): Worker | undefined {
  const taken = spare;
  spare = undefined;
  clearTimeout(taken?.timer);
  return taken?.thread;
}

function startThread(): Worker {
  // The stack is about as large as the main thread's, so that the same text is too deeply nested on both.
  const resourceLimits = { maxOldGenerationSizeMb: JOB_HEAP_MIB, maxYoungGenerationSizeMb: 8, stackSizeMb: 1.2 };
  const thread = new Worker(new URL("./jobs.cjs", import.meta.url), { resourceLimits });
  thread.on("error", logIfBug).on("exit", trimHeap).unref();
  return thread;
}
