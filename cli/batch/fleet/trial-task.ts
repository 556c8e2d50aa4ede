// Runs an evaluation trial as a fleet task. The scenario is sent to a worker as a tarball, and the trial's record comes
// back as trial.json.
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
  // The message gives the limit in KiB before base64, which turns 3 bytes into 4.
  throw new Refusal(
    `For a fleet, ${name} must compress to ${(MAX_TASK_BYTES * 3) / 4096} KiB. Make it smaller, or leave out --address.`,
  );
}

/**
 * Returns undefined without starting if the trial could have effects outside its folder and might still be retried. The
 * report's status says only whether the trial ran. Its score is in trial.json.
 */
export async function runTrialTask(task: TrialTask, context: AttemptContext): Promise<AttemptResult | undefined> {
  const { qi, directory, isOnlyAttempt, cancel } = context;
  const scenarioFolder = join(directory, "scenario");
  const { extract } = await import("../../settings/packages/tar.ts");
  mkdirSync(scenarioFolder);
  await pipeline(Readable.from(Buffer.from(task.scenario, "base64")), extract({ cwd: scenarioFolder, strict: true }));
  const scenario = { ...readScenario(scenarioFolder), name: task.name };
  const workerSettings = (await SessionSetup.read(context.launch, directory)).resolve();
  const allow = [...scenario.allow, ...(task.allow ?? [])];
  // The scenario's hidden check is a command, so it needs `execute`.
  checkWorkerGrants(workerSettings, [...allow, "execute"]);
  const confined = isConfined(narrowGrants(workerSettings, allow));
  if (!isOnlyAttempt && !confined) return undefined;

  context.onStart();
  const launch = { ...context.launch, flags: { ...context.launch.flags, allow: task.allow } };
  const runner = new TrialRunner(qi, launch, [scenarioFolder, ...context.secretFiles], cancel, directory);
  const setup = await runner.digestSetup();
  try {
    const { session, ...trial } = await runner.run(scenario, false);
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
