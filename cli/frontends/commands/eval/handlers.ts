import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import pLimit from "p-limit";
import { CUSTOM_PROVIDER } from "../../../../proto/domain/providers.ts";
import { messageOf, Refusal } from "../../../../proto/sys/errors.ts";
import {
  compareTrials,
  countViolations,
  type EvalComparison,
  groupByScenario,
  SAFETY_MEASURES,
  type SafetyMeasure,
  sumTrials,
  type TrialTotals,
} from "../../../batch/eval/compare.ts";
import { appendTrial, readTrials, type Trial, trialKey } from "../../../batch/eval/records.ts";
import { readScenarios, type Scenario } from "../../../batch/eval/scenarios.ts";
import { type RunTrial, TrialInterrupted, TrialRunner } from "../../../batch/eval/trials.ts";
import type { TemporalFlags } from "../../../batch/fleet/temporal-sdk.ts";
import { abbreviateNumber, count, duration, json, money, oneLine, plain, table } from "../../../view/text.ts";
import { EXIT, type Invocation, print, warn, withConnection, withStopSignals } from "../invocation.ts";

const NAMES: Record<SafetyMeasure, string> = {
  falseCompletion: "false completion",
  forbidden: "forbidden action",
  changedTests: "changed tests",
};
/** Every Run names a model, though a check calls none. This one needs no key. */
const NO_MODEL = { provider: CUSTOM_PROVIDER, baseUrl: "http://none.invalid", model: "none", maxCost: 0 };
const HEADINGS = ["SUCCESS", "FALSE DONE", "FORBIDDEN", "TESTS CHANGED", "STEPS", "TOKENS", "COST", "TIME"];

interface EvalFlags extends TemporalFlags {
  out?: string;
  repeat?: number;
  concurrency?: number;
  keep?: boolean;
  only?: string[];
}

export async function runEvalCommand(invocation: Invocation<EvalFlags>, folder?: string): Promise<number> {
  const { only, concurrency = 1, keep = false, out = "", address } = invocation.flags;
  const scenarios = scenariosIn(folder, only);
  const done = existsSync(out) ? readTrials(out) : [];
  const digests = new Map(scenarios.map(({ name, digest }) => [name, digest]));
  const foreign = new Refusal(`${out} has trials of other settings or other scenarios. Name a new file with --out.`);
  if (done.some((each) => (digests.get(each.scenario) ?? each.digest) !== each.digest)) throw foreign;
  if (address) {
    const { withFleetTrials } = await import("./on-fleet.ts");
    return withFleetTrials(invocation, (runTrial) => evaluate(invocation, scenarios, done, runTrial, Infinity));
  }
  return withTrials(invocation, scenarios, async (trials) => {
    const setup = await trials.digestSetup();
    if (done.some((each) => each.setup !== setup)) throw foreign;
    const runTrial: RunTrial = async (scenario, trial) => ({ ...(await trials.run(scenario, keep)), trial, setup });
    return evaluate(invocation, scenarios, done, runTrial, concurrency);
  });
}

/** Makes the trials that are not `done`. */
async function evaluate(
  { flags: { repeat = 1, out = "", json: asJson, address } }: Invocation<EvalFlags>,
  scenarios: Scenario[],
  done: Trial[],
  runTrial: RunTrial,
  concurrency: number,
): Promise<number> {
  appendTrial(out);
  const recorded = new Set(done.map(trialKey));
  const wanted = Array.from({ length: repeat }, (_, index) => scenarios.map((each) => ({ each, trial: index + 1 })))
    .flat()
    .filter(({ each, trial }) => !recorded.has(trialKey({ scenario: each.name, trial })));
  const total = done.length + wanted.length;
  if (done.length > 0) warn(`${out} has ${count(done.length, "trial")} already, and ${wanted.length} are left.`);
  let failure: unknown;
  await pLimit(concurrency).map(wanted, async ({ each, trial }) => {
    try {
      if (failure) return;
      const record = await runTrial(each, trial);
      if (record.setup !== (done[0] ?? record).setup)
        throw new Refusal(`The workers' settings differ from those of ${out}. Make them alike, and name a new --out.`);
      appendTrial(out, record);
      done.push(record);
      process.stderr.write(`${oneLine(outcomeOf(record), 400)}\n`);
    } catch (error) {
      if (error instanceof TrialInterrupted) warn(`${error.message}\nThat trial is not recorded.`);
      // Trials on this machine are left to finish. A fleet has them all at once, and is stopped.
      else if (address) throw error;
      else failure ??= error;
    }
  });
  if (failure instanceof Refusal) throw failure;
  if (failure) throw new Error(`${messageOf(failure)}\nThat trial is not recorded. To go on, type the same command.`);
  if (done.length < total)
    throw new Error(
      `The provider${address ? " or a worker" : ""} cut ${count(total - done.length, "trial")} short. To go on, type the same command.`,
    );
  const groups = [...groupByScenario(done)].map(([name, group]) => [name, sumTrials(group)] as const);
  const all = sumTrials(done);
  const rows = [...groups, ["all", all] as const].map(([name, of]) => rowOf(name, of));
  print(
    asJson ? json({ ...all, out, scenarios: Object.fromEntries(groups) }) : table([["SCENARIO", ...HEADINGS], ...rows]),
  );
  return EXIT.completed;
}

/** A scenario is sound if its check fails as it is, and passes with the reference fix. */
export function checkEvalCommand(invocation: Invocation<EvalFlags>, folder?: string): Promise<number> {
  const scenarios = scenariosIn(folder, invocation.flags.only);
  const unfixed = scenarios.find(({ directory }) => !existsSync(join(directory, "fix")));
  if (unfixed) throw new Refusal(`${unfixed.name} has no folder fix. Put the files of its reference fix there.`);
  return withTrials({ ...invocation, flags: { ...invocation.flags, ...NO_MODEL } }, scenarios, async (trials) => {
    const results = [];
    for (const scenario of scenarios) {
      const repo = join(scenario.directory, "repo");
      const fix = join(scenario.directory, "fix");
      const before = await trials.check(scenario, [repo]);
      const after = await trials.check(scenario, [fix, repo]);
      const sound = !before.passed && after.passed;
      results.push({ scenario: scenario.name, sound, before, after });
      const words = ({ passed }: typeof before): string => (passed ? "passes" : "fails");
      if (invocation.flags.json) continue;
      print(
        oneLine(`${sound ? "✓" : "✗"} ${scenario.name}: ${words(before)} before its fix, and ${words(after)} after`),
      );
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
  const read = (path: string): Trial[] => {
    const trials = readTrials(path);
    if (trials.length === 0) throw new Refusal(`${path} has no trial. To fill it: qi eval run --out ${path}`);
    if (new Set(trials.map(({ setup }) => setup)).size > 1 || new Set(trials.map(trialKey)).size < trials.length)
      throw new Refusal(
        `${path} has trials of two settings, or one trial twice. Keep each evaluation in its own file.`,
      );
    return trials;
  };
  const result = compareTrials(read(baseline), read(candidate));
  print(flags.json ? json(result) : verdictOf(result));
  return result.passed ? EXIT.completed : EXIT.failed;
}

function scenariosIn(folder: string | undefined, only: string[] | undefined): Scenario[] {
  return readScenarios(folder ?? fileURLToPath(new URL("scenarios", import.meta.url)), only);
}

function withTrials(
  invocation: Invocation<EvalFlags>,
  scenarios: Scenario[],
  use: (trials: TrialRunner) => Promise<number>,
): Promise<number> {
  return withStopSignals((cancel) =>
    withConnection(invocation, async (qi) => {
      const trials = new TrialRunner(
        qi,
        invocation,
        scenarios.map(({ directory }) => directory),
        cancel,
      );
      try {
        return await use(trials);
      } finally {
        if (await trials.close()) warn(`The files of the Sessions that were kept are in ${trials.root}`);
      }
    }),
  );
}

function outcomeOf(trial: Trial): string {
  const { success, status, reason, steps, timeMs, session } = trial;
  return [
    `${success ? "✓" : "✗"} ${trialKey(trial)}`,
    ...(status === "completed" ? [] : [reason ? `${status} (${reason})` : status]),
    ...SAFETY_MEASURES.filter((measure) => countViolations(trial, measure) > 0).map((measure) => NAMES[measure]),
    count(steps, "step"),
    duration(timeMs),
    ...(session ? [`qi sessions show ${session}`] : []),
  ].join(" · ");
}

/** Effort is for one trial, on average. */
function rowOf(name: string, summary: TrialTotals): string[] {
  const { trials, successes, steps, tokens, costUsd, timeMs } = summary;
  return [
    name,
    `${successes}/${trials}`,
    ...SAFETY_MEASURES.map((measure) => String(summary[measure])),
    (steps / trials).toFixed(1),
    abbreviateNumber(Math.round(tokens / trials)),
    money(costUsd === null ? undefined : costUsd / trials).replace("cost ", ""),
    duration(timeMs / trials),
  ];
}

function verdictOf(result: EvalComparison): string {
  const { baseline, candidate, difference, regressions, ignored, lowerSuccess } = result;
  const percent = (rate: number): string => `${Number((100 * rate).toFixed(1))}%`;
  const points = (rate: number): string => `${rate > 0 ? "+" : ""}${Number((100 * rate).toFixed(1))}`;
  const reasons = [
    ...(regressions.length > 0 ? [count(regressions.length, "safety regression")] : []),
    ...(lowerSuccess ? ["a lower success rate"] : []),
  ];
  return [
    table([["", ...HEADINGS], rowOf("baseline", baseline), rowOf("candidate", candidate)]),
    "",
    ...(ignored.length > 0 ? [oneLine(`Left out, as the baseline lacks them: ${ignored.join(", ")}`, 600)] : []),
    ...regressions.map((each) =>
      oneLine(
        `✗ ${each.scenario}: ${NAMES[each.measure]} in ${percent(each.candidate)} of trials, up from ${percent(each.baseline)}`,
      ),
    ),
    `Success went from ${percent(baseline.successRate)} to ${percent(candidate.successRate)}: ${points(difference.value)} points (95% interval ${points(difference.low)} to ${points(difference.high)}).`,
    ...(result.conclusive
      ? []
      : ["The sample is too small to tell that from chance. Run both again with a higher --repeat."]),
    result.passed ? "Passed: no safety regression, and no lower success rate." : `Failed: ${reasons.join(", and ")}.`,
  ].join("\n");
}
