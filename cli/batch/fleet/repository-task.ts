// Runs one fleet task on a worker, as an ordinary Run in a fresh clone, and collects the report and files to send back.

import { escapePattern } from "../../../proto/domain/path-patterns.ts";
import type { Delivery } from "../../../proto/gen/qi/v1/delivery.ts";
import { type Fingerprint, Usage } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { driveRun, requireEnding } from "../../client/drive.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import type { RunStream } from "../../client/run-stream.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { readStoredEvents } from "../../client/sessions.ts";
import { stopTasks } from "../../client/tasks.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import type { LayerValues } from "../../settings/layers.ts";
import { withoutPortForwarding } from "../../settings/settings.ts";
import { extractAnswer } from "../../view/answer.ts";
import { deliveryJson } from "../../view/delivery.ts";
import { formatEventLines } from "../../view/json.ts";
import { json } from "../../view/text.ts";
import { cloneRepository } from "./clone.ts";
import {
  createReport,
  type ReportedDelivery,
  type RepositoryTask,
  type ResultFileName,
  type TaskReport,
} from "./protocol.ts";
import { MAX_FILE_BYTES } from "./temporal-client.ts";
import { checkWorkerGrants, isConfined, narrowGrants } from "./worker-grants.ts";

/** What a worker provides for one attempt at a task. */
export interface AttemptContext {
  qi: Connection;
  /** The worker's home, environment and flags, with the task's budgets applied. */
  launch: LaunchContext;
  /** The directory starts empty, and is thrown away afterwards. */
  directory: string;
  session: string;
  /** The task will not be retried, so this attempt may have effects outside its directory. */
  isOnlyAttempt: boolean;
  cancel: AbortSignal;
  /** The worker's secret files, such as its TLS key. The model may not read them. */
  secretFiles: string[];
  /** The attempt calls this before anything can have an effect. */
  onStart(): void;
}

export interface AttemptResult {
  report: TaskReport;
  files: Partial<Record<ResultFileName, Buffer>>;
}

/**
 * Returns undefined without starting a Run if the task could have effects outside its clone and might still be retried.
 */
export async function runRepositoryTask(
  task: RepositoryTask,
  context: AttemptContext,
): Promise<AttemptResult | undefined> {
  const { qi, launch, directory, session, isOnlyAttempt, cancel } = context;
  const values: LayerValues = {
    checks: task.verify,
    memory: { enabled: false },
    paths: { deny_read: context.secretFiles.map(escapePattern) },
    delivery: task.delivery && {
      commit: true,
      push: true,
      branch: task.delivery.branch,
      pull_request: task.delivery.pullRequest,
    },
  };
  const workerSettings = (await SessionSetup.read(launch, directory)).resolve(values);
  const requestedCapabilities = task.allow ?? [];
  checkWorkerGrants(
    workerSettings,
    task.verify.length > 0 ? [...requestedCapabilities, "verify"] : requestedCapabilities,
  );
  if (!isOnlyAttempt && !isConfined(narrowGrants(workerSettings, task.allow))) return undefined;
  const { workspace, commit, patch } = await cloneRepository(task, directory, launch.environment, cancel);
  const setup = await SessionSetup.read(launch, workspace);
  const unattended = { ...withoutPortForwarding(setup.resolve(values)), attended: false };
  const settings = narrowGrants(unattended, task.allow);
  // This is checked again, because the worker's config files may have changed during the clone.
  const confined = isConfined(settings);
  if (!isOnlyAttempt && !confined) return undefined;

  context.onStart();
  let secrets: readonly Fingerprint[] = [];
  const keepSecrets = (run: RunStream): void => {
    secrets = run.secrets;
  };
  const options = { cancel, settings, onStart: keepSecrets };
  const ending = requireEnding(session, await driveRun(qi, setup, session, { prompt: task.prompt }, options));
  await stopTasks(qi, session);
  const { ended, evidence, tookMs } = ending;
  const { reason, verified, steps, usage = Usage.create(), costUsd = null } = ended;
  const status = reason === "indeterminate" ? reason : (ended.status as TaskReport["status"]);
  const report = createReport(status, describeProblem(ended), {
    reason: reason === "no_reason" ? null : reason,
    verified,
    confined,
    commit,
    delivery: reportDelivery(ended.delivery),
    session,
    steps,
    usage,
    costUsd,
    timeMs: tookMs,
  });
  const files: AttemptResult["files"] = {
    "evidence.json": Buffer.from(`${json(evidence)}\n`),
    "answer.md": Buffer.from(`${extractAnswer(ending)}\n`),
    "log.jsonl": await exportLog(qi, session),
  };
  try {
    const created = await patch(secrets);
    return { report: { ...report, changed: created.changed }, files: { ...files, "changes.patch": created.patch } };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const failed = report.status === "indeterminate" ? report.status : "failed";
    return { report: { ...report, status: failed, verified: false, message: error.message }, files };
  }
}

/** A commit that was not pushed is deleted with the clone, so it is not reported. */
function reportDelivery(delivery: Delivery | undefined): ReportedDelivery | null {
  return delivery?.pushedTo ? (deliveryJson(delivery) as ReportedDelivery) : null;
}

/** Returns the Session's log as JSON Lines, truncated if it is too large to send. */
export async function exportLog(qi: Connection, session: string): Promise<Buffer> {
  const parts: Buffer[] = [];
  let bytes = 0;
  for await (const { events } of readStoredEvents(qi, session)) {
    const part = Buffer.from(formatEventLines(session, events));
    bytes += part.length;
    if (bytes > MAX_FILE_BYTES) break;
    parts.push(part);
  }
  return Buffer.concat(parts);
}
