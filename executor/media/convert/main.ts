// The converter's process. Conversion runs in a worker thread, so that the main thread can poll the memory use. V8's
// heap limit is not enough, since it does not count the buffers that compressed streams expand into.
import { Worker } from "node:worker_threads";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { DOCUMENT_MEMORY_BYTES } from "../../base/limits.ts";
import type { ConversionJob, ConversionReply } from "./job.ts";

const WATCH_EVERY_MS = 20;
const TOO_LARGE: ConversionReply = {
  code: "FILE_TOO_LARGE",
  message: `The document takes more than ${DOCUMENT_MEMORY_BYTES} bytes of memory to convert.`,
};

/** An ordinary exit would wait for the thread. */
function killSelf(): void {
  process.kill(process.pid, "SIGKILL");
}

function reply(value: ConversionReply): void {
  process.send?.(value);
}

function replyToCrash(error: unknown): void {
  if (codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY") reply(TOO_LARGE);
  else reply({ code: "BAD_DOCUMENT", message: `The document cannot be converted: ${messageOf(error)}` });
}

// The build bundles worker.ts as documents.cjs.
const worker: Worker = new Worker(new URL("./documents.cjs", import.meta.url));
worker.on("message", reply).on("error", replyToCrash);
process.on("message", (job: ConversionJob) => worker.postMessage(job)).on("disconnect", killSelf);
setInterval(() => {
  if (process.memoryUsage.rss() > DOCUMENT_MEMORY_BYTES) process.send?.(TOO_LARGE, killSelf);
}, WATCH_EVERY_MS);
