// An evaluation's trials as tasks: a scenario travels to a worker, and its record comes back.
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { Refusal } from "../../../proto/sys/errors.ts";
import { SessionSetup } from "../../client/session-setup.ts";
import { json } from "../../view/text.ts";
import { readScenario, type Scenario } from "../eval/scenarios.ts";
import { TrialInterrupted, TrialRunner } from "../eval/trials.ts";
import { createReport, type TrialTask } from "./protocol.ts";
import { type AttemptContext, type AttemptResult, exportLog } from "./repository-task.ts";
import { MAX_TASK_BYTES } from "./task-file.ts";
import { checkWorkerGrants, isConfined, narrowGrants } from "./worker-grants.ts";

/** Packs a scenario for a worker. The reference fix is left out. */
export async function packScenario({ directory, name }: Scenario): Promise<string> {
  const { create } = await import("../../settings/packages/tar.ts");
  const parts = ["scenario.toml", "repo", "hidden"].filter((part) => existsSync(join(directory, part)));
  const filter = (path: string): boolean => !/(^|\/)\.git(\/|$)/.test(path);
  const archive = create({ cwd: directory, gzip: true, portable: true, noMtime: true, filter }, parts);
  const packed = (await buffer(archive)).toString("base64");
  if (packed.length <= MAX_TASK_BYTES) return packed;
  throw new Refusal(
    `For a fleet, ${name} must compress to ${(MAX_TASK_BYTES * 3) / 4096} KiB. Make it smaller, or leave out --address.`,
  );
}

/**
 * Returns undefined in the same case as `runRepositoryTask`. The report says only whether the trial was made, and
 * trial.json says how it went.
 */
export async function runTrialTask(task: TrialTask, context: AttemptContext): Promise<AttemptResult | undefined> {
  const { qi, directory, isOnlyAttempt, cancel } = context;
  const cwd = join(directory, "scenario");
  const { extract } = await import("../../settings/packages/tar.ts");
  mkdirSync(cwd);
  await pipeline(Readable.from(Buffer.from(task.scenario, "base64")), extract({ cwd, strict: true }));
  const scenario = { ...readScenario(cwd), name: task.name };
  const workerSettings = (await SessionSetup.read(context.launch, directory)).resolve();
  const allow = [...scenario.allow, ...(task.allow ?? [])];
  // The hidden check is a command too.
  checkWorkerGrants(workerSettings, [...allow, "execute"]);
  const confined = isConfined(narrowGrants(workerSettings, allow));
  if (!isOnlyAttempt && !confined) return undefined;

  context.onStart();
  const launch = { ...context.launch, flags: { ...context.launch.flags, allow: task.allow } };
  const trials = new TrialRunner(qi, launch, [cwd, ...context.secretFiles], cancel, directory);
  const setup = await trials.digestSetup();
  try {
    const { session, ...trial } = await trials.run(scenario, false);
    const record = Buffer.from(json({ ...trial, setup, session: null }));
    const files: AttemptResult["files"] = { "trial.json": record };
    if (session) files["log.jsonl"] = await exportLog(qi, session);
    return { report: createReport("completed", "", { confined }), files };
  } catch (error) {
    if (!(error instanceof TrialInterrupted)) throw error;
    const firstLine = error.message.replace(/\n.*/s, "");
    return { report: createReport("failed", firstLine, { confined }), files: {} };
  }
}
