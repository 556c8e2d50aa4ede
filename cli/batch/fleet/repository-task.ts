// One task on a worker: an ordinary Run in a fresh clone, and what is sent back of it.

import { escapePattern } from "../../../proto/domain/path-patterns.ts";
import { type Fingerprint, Usage } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { driveRun, requireEnding } from "../../client/drive.ts";
import { describeProblem } from "../../client/problem-words/index.ts";
import type { RunStream } from "../../client/run-stream.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { subscribe } from "../../client/sessions.ts";
import { stopTasks } from "../../client/tasks.ts";
import type { LaunchContext } from "../../settings/flags.ts";
import type { LayerValues } from "../../settings/layers.ts";
import { withoutForwarding } from "../../settings/settings.ts";
import { answerOf } from "../../view/answer.ts";
import { eventLines } from "../../view/json.ts";
import { json } from "../../view/text.ts";
import { cloneRepository } from "./clone.ts";
import { createReport, type RepositoryTask, type ResultFileName, type TaskReport } from "./protocol.ts";
import { MAX_FILE_BYTES } from "./temporal-client.ts";
import { checkWorkerGrants, isConfined, narrowGrants } from "./worker-grants.ts";

/** Where, and on what terms, one attempt is made. */
export interface AttemptContext {
  qi: Connection;
  launch: LaunchContext;
  /** Empty, and thrown away afterwards. */
  directory: string;
  session: string;
  /** No other attempt will follow, so it may act outside its directory. */
  once: boolean;
  cancel: AbortSignal;
  /** Files of the worker's own that no model may read. */
  secretFiles: string[];
  /** Called before anything can have an effect. */
  started(): void;
}

export interface AttemptResult {
  report: TaskReport;
  files: Partial<Record<ResultFileName, Buffer>>;
}

/** Gives nothing, and starts no Run, if the task is not confined and another attempt could follow. */
export async function runRepositoryTask(
  task: RepositoryTask,
  context: AttemptContext,
): Promise<AttemptResult | undefined> {
  const { qi, launch, directory, session, once, cancel } = context;
  const values: LayerValues = {
    checks: task.verify,
    memory: { enabled: false },
    paths: { deny_read: context.secretFiles.map(escapePattern) },
  };
  const workerSettings = (await SessionSetup.read(launch, directory)).resolve();
  checkWorkerGrants(workerSettings, [...(task.allow ?? []), ...(task.verify.length > 0 ? ["verify"] : [])]);
  if (!once && !isConfined(narrowGrants(workerSettings, task.allow))) return undefined;
  const { workspace, commit, patch } = await cloneRepository(task, directory, launch.environment, cancel);
  const setup = await SessionSetup.read(launch, workspace);
  const own = setup.resolve(values);
  const settings = narrowGrants({ ...withoutForwarding(own), attended: false }, task.allow);
  // The worker's files may have changed meanwhile.
  const confined = isConfined(settings);
  if (!once && !confined) return undefined;

  context.started();
  let secrets: readonly Fingerprint[] = [];
  const onStart = (run: RunStream): void => {
    secrets = run.secrets;
  };
  const ending = requireEnding(
    session,
    await driveRun(qi, setup, session, { prompt: task.prompt }, { cancel, settings, onStart }),
  );
  await stopTasks(qi, session);
  const { ended, evidence, tookMs } = ending;
  const { reason, verified, steps, usage = Usage.create(), costUsd = null } = ended;
  const status = reason === "indeterminate" ? reason : (ended.status as TaskReport["status"]);
  const report = createReport(status, describeProblem(ended), {
    reason: reason === "no_reason" ? null : reason,
    verified,
    confined,
    commit,
    session,
    steps,
    usage,
    costUsd,
    timeMs: tookMs,
  });
  const files: AttemptResult["files"] = {
    "evidence.json": Buffer.from(`${json(evidence)}\n`),
    "answer.md": Buffer.from(`${answerOf(ending)}\n`),
    "log.jsonl": await exportLog(qi, session),
  };
  try {
    const made = await patch(secrets);
    return { report: { ...report, changed: made.changed }, files: { ...files, "changes.patch": made.patch } };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const failed = report.status === "indeterminate" ? report.status : "failed";
    return { report: { ...report, status: failed, verified: false, message: error.message }, files };
  }
}

/** Its first events, if there are too many. */
export async function exportLog(qi: Connection, session: string): Promise<Buffer> {
  const parts: Buffer[] = [];
  let bytes = 0;
  for await (const { events } of subscribe(qi, session, 0, "now")) {
    const part = Buffer.from(eventLines(session, events));
    bytes += part.length;
    if (bytes > MAX_FILE_BYTES) break;
    parts.push(part);
  }
  return Buffer.concat(parts);
}
