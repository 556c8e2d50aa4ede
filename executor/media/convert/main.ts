// The converter's process. The work is in a thread, so that this one is free to watch it: V8's own
// limit leaves out buffers, which is where a compressed stream unfolds.
import { Worker } from "node:worker_threads";
import { codeOf, messageOf } from "../../../proto/sys/errors.ts";
import { DOCUMENT_MEMORY_BYTES } from "../../base/limits.ts";
import type { Answer, Job } from "./job.ts";

const WATCH_EVERY_MS = 20;
const TOO_LARGE: Answer = {
  code: "FILE_TOO_LARGE",
  message: `The document takes more than ${DOCUMENT_MEMORY_BYTES} bytes of memory to convert.`,
};

/** An ordinary exit would wait for the thread. */
function die(): void {
  process.kill(process.pid, "SIGKILL");
}

function answer(value: Answer): void {
  process.send?.(value);
}

const worker: Worker = new Worker(new URL("./documents.cjs", import.meta.url))
  .on("message", answer)
  .on("error", (error) =>
    answer(
      codeOf(error) === "ERR_WORKER_OUT_OF_MEMORY"
        ? TOO_LARGE
        : { code: "BAD_DOCUMENT", message: `The document cannot be converted: ${messageOf(error)}` },
    ),
  );
process.on("message", (job: Job) => worker.postMessage(job)).on("disconnect", die);
setInterval(() => {
  if (process.memoryUsage.rss() > DOCUMENT_MEMORY_BYTES) process.send?.(TOO_LARGE, die);
}, WATCH_EVERY_MS);
