// The handlers of `qi eval`. A scenario is a task with a hidden check, and a trial is one attempt at it by the model.

import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { CUSTOM_PROVIDER } from "../../../../proto/domain/providers.ts";
import { messageOf, Refusal } from "../../../../proto/sys/errors.ts";
import { compareTrials } from "../../../batch/eval/compare.ts";
import { appendTrial, prepareTrialFile, readTrials, type Trial, trialKey } from "../../../batch/eval/records.ts";
import { readScenarios, type Scenario } from "../../../batch/eval/scenarios.ts";
import { type RunTrial, TrialInterrupted, TrialRunner } from "../../../batch/eval/trials.ts";
import type { TemporalFlags } from "../../../batch/fleet/temporal-sdk.ts";
import { count, json, oneLine, plain } from "../../../view/text.ts";
import { EXIT, type Invocation, print, warn, withConnection, withStopSignals } from "../invocation.ts";
import { describeComparison, describeTotals, describeTrial, totalsJson } from "./report.ts";

/** Placeholder model settings for `qi eval check`: every Run must name a model, but these Runs never call one. */
const NO_MODEL = { provider: CUSTOM_PROVIDER, baseUrl: "http://none.invalid", model: "none", maxCost: 0 };

interface EvalFlags extends TemporalFlags {
  out?: string;
  repeat?: number;
  concurrency?: number;
  keep?: boolean;
  only?: string[];
}

export async function runEvalCommand(invocation: Invocation<EvalFlags>, folder?: string): Promise<number> {
  const { only, concurrency = 1, keep = false, out = "", address } = invocation.flags;
  const scenarios = loadScenarios(folder, only);
  const recordedTrials = existsSync(out) ? readTrials(out) : [];
  const digests = new Map(scenarios.map(({ name, digest }) => [name, digest]));
  const mismatch = new Refusal(`${out} has trials of other settings or other scenarios. Name a new file with --out.`);
  const hasChanged = ({ scenario, digest }: Trial): boolean =>
    digests.has(scenario) && digests.get(scenario) !== digest;
  if (recordedTrials.some(hasChanged)) throw mismatch;
  if (address) {
    const { withFleetTrials } = await import("./on-fleet.ts");
    return withFleetTrials(invocation, (runTrial) =>
      runRemainingTrials(invocation, scenarios, recordedTrials, runTrial, Infinity),
    );
  }
  return withTrialRunner(invocation, scenarios, async (trials) => {
    // Each trial records a hash of its settings as `setup`. All trials in one results file must have the same hash.
    const setup = await trials.digestSetup();
    if (recordedTrials.some((each) => each.setup !== setup)) throw mismatch;
    const runTrial: RunTrial = async (scenario, trial) => ({ ...(await trials.run(scenario, keep)), trial, setup });
    return runRemainingTrials(invocation, scenarios, recordedTrials, runTrial, concurrency);
  });
}

/** Runs the trials that are not recorded yet, appends each to the results file, and prints the totals. */
async function runRemainingTrials(
  { flags: { repeat = 1, out = "", json: asJson, address } }: Invocation<EvalFlags>,
  scenarios: Scenario[],
  recordedTrials: Trial[],
  runTrial: RunTrial,
  concurrency: number,
): Promise<number> {
  prepareTrialFile(out);
  const pending = listRemainingTrials(scenarios, repeat, recordedTrials);
  const total = recordedTrials.length + pending.length;
  if (recordedTrials.length > 0)
    warn(`${out} has ${count(recordedTrials.length, "trial")} already, and ${pending.length} are left.`);
  let failure: unknown;
  await pLimit(concurrency).map(pending, async ({ scenario, trial }) => {
    try {
      if (failure) return;
      const record = await runTrial(scenario, trial);
      if (recordedTrials[0] && recordedTrials[0].setup !== record.setup)
        throw new Refusal(`The workers' settings differ from those of ${out}. Make them alike, and name a new --out.`);
      appendTrial(out, record);
      recordedTrials.push(record);
      process.stderr.write(`${oneLine(describeTrial(record), 400)}\n`);
    } catch (error) {
      if (error instanceof TrialInterrupted) warn(`${error.message}\nThat trial is not recorded.`);
      // Local trials are allowed to finish. On a fleet every trial is already queued, so throw now to cancel them.
      else if (address) throw error;
      else failure ??= error;
    }
  });
  if (failure instanceof Refusal) throw failure;
  if (failure) throw new Error(`${messageOf(failure)}\nThat trial is not recorded. To go on, type the same command.`);
  if (recordedTrials.length < total) {
    const cause = address ? "The provider or a worker" : "The provider";
    throw new Error(
      `${cause} cut ${count(total - recordedTrials.length, "trial")} short. To go on, type the same command.`,
    );
  }
  print(asJson ? json(totalsJson(recordedTrials, out)) : describeTotals(recordedTrials));
  return EXIT.completed;
}

/** Orders the trials round-robin: every scenario gets its first trial before any gets its second. */
function listRemainingTrials(
  scenarios: Scenario[],
  repeat: number,
  recordedTrials: Trial[],
): { scenario: Scenario; trial: number }[] {
  const recorded = new Set(recordedTrials.map(trialKey));
  const remaining = [];
  for (let trial = 1; trial <= repeat; trial += 1) {
    for (const scenario of scenarios) {
      if (!recorded.has(trialKey({ scenario: scenario.name, trial }))) remaining.push({ scenario, trial });
    }
  }
  return remaining;
}

/** Checks that each scenario is sound: its check fails on the initial files and passes with the reference fix. */
export function checkEvalCommand(invocation: Invocation<EvalFlags>, folder?: string): Promise<number> {
  const scenarios = loadScenarios(folder, invocation.flags.only);
  const withoutFix = scenarios.find(({ directory }) => !existsSync(join(directory, "fix")));
  if (withoutFix) throw new Refusal(`${withoutFix.name} has no folder fix. Put the files of its reference fix there.`);
  return withTrialRunner({ ...invocation, flags: { ...invocation.flags, ...NO_MODEL } }, scenarios, async (trials) => {
    const results = [];
    for (const scenario of scenarios) {
      const repo = join(scenario.directory, "repo");
      const fix = join(scenario.directory, "fix");
      const before = await trials.check(scenario, [repo]);
      const after = await trials.check(scenario, [fix, repo]);
      const sound = !before.passed && after.passed;
      results.push({ scenario: scenario.name, sound, before, after });
      if (invocation.flags.json) continue;
      const outcomes = `${before.passed ? "passes" : "fails"} before its fix, and ${after.passed ? "passes" : "fails"} after`;
      print(oneLine(`${sound ? "✓" : "✗"} ${scenario.name}: ${outcomes}`));
      if (!after.passed) print(plain(after.output));
    }
    if (invocation.flags.json) print(json(results));
    return results.every(({ sound }) => sound) ? EXIT.completed : EXIT.failed;
  });
}

export async function compareEvalCommand(
  { flags }: Invocation<EvalFlags>,
  baseline: string,
  candidate: string,
): Promise<number> {
  const result = compareTrials(readEvaluation(baseline), readEvaluation(candidate));
  print(flags.json ? json(result) : describeComparison(result));
  return result.passed ? EXIT.completed : EXIT.failed;
}

/** Reads a file that must hold the trials of exactly one evaluation. */
function readEvaluation(path: string): Trial[] {
  const trials = readTrials(path);
  if (trials.length === 0) throw new Refusal(`${path} has no trial. To fill it: qi eval run --out ${path}`);
  const setups = new Set(trials.map(({ setup }) => setup));
  const keys = new Set(trials.map(trialKey));
  if (setups.size > 1 || keys.size < trials.length)
    throw new Refusal(`${path} has trials of two settings, or one trial twice. Keep each evaluation in its own file.`);
  return trials;
}

function loadScenarios(folder: string | undefined, only: string[] | undefined): Scenario[] {
  return readScenarios(folder ?? fileURLToPath(new URL("scenarios", import.meta.url)), only);
}

function withTrialRunner(
  invocation: Invocation<EvalFlags>,
  scenarios: Scenario[],
  use: (trials: TrialRunner) => Promise<number>,
): Promise<number> {
  return withStopSignals((cancel) =>
    withConnection(invocation, async (qi) => {
      // The scenario directories contain the answers, so the model must not be able to read them.
      const unreadable = scenarios.map(({ directory }) => directory);
      const trials = new TrialRunner(qi, invocation, unreadable, cancel);
      try {
        return await use(trials);
      } finally {
        const hasKeptFiles = await trials.close();
        if (hasKeptFiles) warn(`The files of the Sessions that were kept are in ${trials.root}`);
      }
    }),
  );
}
