// A thread that runs jobs for the executor, one at a time (see base/jobs).
import { parentPort } from "node:worker_threads";
import { required } from "../proto/sys/errors.ts";
import {
  type Job,
  type JobReply,
  type JobRequest,
  listLargeBuffers,
  restoreBuffers,
  runHere,
} from "./base/jobs/job.ts";
import { encodeError } from "./base/thread-errors.ts";
import { STORE_VERSIONS } from "./changes/store/versions.ts";
import { READ_PRINTED_TESTS } from "./checks/reports/printed.ts";
import { READ_RESULTS } from "./checks/reports/read-results.ts";
import { APPLY_EDIT } from "./files/edit/apply-edit.ts";
import { FORMAT_DIFF } from "./files/edit/diff.ts";
import { READ_VERSION, REWRITE_FILE } from "./files/edit/rewrite.ts";
import { APPLY_HUNKS } from "./files/patch/apply-hunks.ts";
import { STAMP_FILES } from "./files/stamp.ts";
import { TRIM_OUTPUT } from "./process/output.ts";
import { SEARCH_OUTPUT } from "./process/tasks/search.ts";
import { FIND_SECRET_VALUES, MASK_DATA } from "./secrets/jobs.ts";
import { CHECK_SYNTAX } from "./syntax/index.ts";

const JOBS: readonly Job<object, object>[] = [
  APPLY_EDIT,
  APPLY_HUNKS,
  CHECK_SYNTAX,
  FIND_SECRET_VALUES,
  FORMAT_DIFF,
  MASK_DATA,
  READ_PRINTED_TESTS,
  READ_RESULTS,
  READ_VERSION,
  REWRITE_FILE,
  SEARCH_OUTPUT,
  STAMP_FILES,
  STORE_VERSIONS,
  TRIM_OUTPUT,
];

/** The jobs for HTML are loaded only if no other has the name, because their libraries are large. */
async function findJob(name: string): Promise<Job<object, object>> {
  const hasName = (job: Job<object, object>): boolean => job.name === name;
  const job = JOBS.find(hasName) ?? Object.values(await import("./network/html-jobs.ts")).find(hasName);
  return required(job, `the job "${name}"`);
}

async function answer({ name, input }: JobRequest): Promise<JobReply> {
  try {
    const job = await findJob(name);
    return { output: runHere(job, restoreBuffers(input), job.timeoutMs) };
  } catch (error) {
    return { failure: encodeError(error) };
  }
}

parentPort?.on("message", async (request: JobRequest) => {
  const reply = await answer(request);
  parentPort?.postMessage(reply, listLargeBuffers(reply.output ?? {}));
});
