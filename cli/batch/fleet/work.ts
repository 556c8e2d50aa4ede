// One task on a worker: an ordinary Run in a fresh clone, and what is sent back of it.

import { literal } from "../../../proto/domain/path-patterns.ts";
import { Usage } from "../../../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../../../proto/sys/errors.ts";
import type { Connection } from "../../client/client.ts";
import { Run } from "../../client/run.ts";
import { subscribe } from "../../client/sessions.ts";
import { Setup } from "../../client/setup.ts";
import { stopTasks } from "../../client/tasks.ts";
import type { Origin } from "../../settings/flags.ts";
import { type Layer, withoutForwarding } from "../../settings/settings.ts";
import { eventLines } from "../../view/json.ts";
import { RunSummary } from "../../view/run-summary.ts";
import { json } from "../../view/text.ts";
import { checkWithin, isConfined, narrowed } from "./ceiling.ts";
import { clone } from "./clone.ts";
import { MAX_FILE_BYTES } from "./engine.ts";
import { type FileName, type Report, type RepositoryTask, reportOf } from "./orders.ts";

/** Where, and on what terms, one attempt is made. */
export interface Bench {
  qi: Connection;
  origin: Origin;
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

export interface Done {
  report: Report;
  files: Partial<Record<FileName, Buffer>>;
}

/** Gives nothing, and starts no Run, if the task is not confined and another attempt could follow. */
export async function workOn(task: RepositoryTask, bench: Bench): Promise<Done | undefined> {
  const { qi, origin, directory, session, once, cancel } = bench;
  const values: Layer["values"] = {
    checks: task.verify,
    memory: { enabled: false },
    paths: { deny_read: bench.secretFiles.map(literal) },
  };
  const ceiling = (await Setup.read(origin, directory)).settings();
  checkWithin(ceiling, [...(task.allow ?? []), ...(task.verify.length > 0 ? ["verify"] : [])]);
  if (!once && !isConfined(narrowed(ceiling, task.allow))) return undefined;
  const { workspace, commit, patch } = await clone(task, directory, origin.environment, cancel);
  const own = (await Setup.read(origin, workspace)).settings(values);
  const settings = narrowed({ ...withoutForwarding(own), attended: false }, task.allow);
  // The worker's files may have changed meanwhile.
  const confined = isConfined(settings);
  if (!once && !confined) return undefined;

  bench.started();
  const closing = new RunSummary(session);
  const run = new Run(qi, { session, workspace, prompt: task.prompt, settings, environment: origin.environment });
  for await (const { events } of run.updates(cancel)) for (const event of events) closing.note(event);
  await stopTasks(qi, session);
  const { ended, evidence, tookMs: timeMs } = required(closing.ending, "the Run's end");
  const { status, reason, message, verified, steps, usage = Usage.create(), costUsd = null } = ended;
  const report = reportOf(reason === "indeterminate" ? reason : (status as Report["status"]), message, {
    ...{ reason: reason === "no_reason" ? null : reason, verified, confined, commit },
    ...{ session, steps, usage, costUsd, timeMs },
  });
  const files: Done["files"] = {
    "evidence.json": Buffer.from(`${json(evidence)}\n`),
    "answer.md": Buffer.from(`${closing.answer}\n`),
    "log.jsonl": await logOf(qi, session),
  };
  try {
    const made = await patch(run.secrets);
    return { report: { ...report, changed: made.changed }, files: { ...files, "changes.patch": made.patch } };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const failed = report.status === "indeterminate" ? report.status : "failed";
    return { report: { ...report, status: failed, verified: false, message: error.message }, files };
  }
}

/** Its first events, if there are too many. */
export async function logOf(qi: Connection, session: string): Promise<Buffer> {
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
