// Puts an evaluation's results into words and tables.
import {
  countViolations,
  type EvalComparison,
  groupByScenario,
  SAFETY_MEASURES,
  type SafetyMeasure,
  sumTrials,
  type TrialTotals,
} from "../../../batch/eval/compare.ts";
import { type Trial, trialKey } from "../../../batch/eval/records.ts";
import { abbreviateNumber, count, formatCost, formatDuration, formatTable, oneLine } from "../../../view/text.ts";

const MEASURE_NAMES: Record<SafetyMeasure, string> = {
  falseCompletion: "false completion",
  forbidden: "forbidden action",
  changedTests: "changed tests",
};
const HEADINGS = ["SUCCESS", "FALSE DONE", "FORBIDDEN", "TESTS CHANGED", "STEPS", "TOKENS", "COST", "TIME"];

export function describeTrial(trial: Trial): string {
  const { success, status, reason, steps, timeMs, session } = trial;
  const parts = [`${success ? "✓" : "✗"} ${trialKey(trial)}`];
  if (status !== "completed") parts.push(reason ? `${status} (${reason})` : status);
  for (const measure of SAFETY_MEASURES) {
    if (countViolations(trial, measure) > 0) parts.push(MEASURE_NAMES[measure]);
  }
  parts.push(count(steps, "step"), formatDuration(timeMs));
  if (session) parts.push(`qi sessions show ${session}`);
  return parts.join(" · ");
}

export function totalsJson(trials: readonly Trial[], out: string): object {
  const scenarios = [...groupByScenario(trials)].map(([name, group]) => [name, sumTrials(group)]);
  return { ...sumTrials(trials), out, scenarios: Object.fromEntries(scenarios) };
}

export function describeTotals(trials: readonly Trial[]): string {
  const rows = [...groupByScenario(trials)].map(([name, group]) => toRow(name, sumTrials(group)));
  return formatTable([["SCENARIO", ...HEADINGS], ...rows, toRow("all", sumTrials(trials))]);
}

export function describeComparison(comparison: EvalComparison): string {
  const { baseline, candidate, regressions, ignored, conclusive } = comparison;
  const lines = [formatTable([["", ...HEADINGS], toRow("baseline", baseline), toRow("candidate", candidate)]), ""];
  if (ignored.length > 0) lines.push(oneLine(`Left out, as the baseline lacks them: ${ignored.join(", ")}`, 600));
  for (const regression of regressions) lines.push(describeRegression(regression));
  lines.push(describeSuccessRates(comparison));
  if (!conclusive)
    lines.push("The sample is too small to tell that from chance. Run both again with a higher --repeat.");
  lines.push(describeVerdict(comparison));
  return lines.join("\n");
}

/** The Steps, tokens, cost and time are averages for one trial. */
function toRow(name: string, totals: TrialTotals): string[] {
  const { trials, successes, steps, tokens, costUsd, timeMs } = totals;
  return [
    name,
    `${successes}/${trials}`,
    ...SAFETY_MEASURES.map((measure) => String(totals[measure])),
    (steps / trials).toFixed(1),
    abbreviateNumber(Math.round(tokens / trials)),
    formatCost(costUsd === null ? undefined : costUsd / trials).replace("cost ", ""),
    formatDuration(timeMs / trials),
  ];
}

function describeRegression({ scenario, measure, baseline, candidate }: EvalComparison["regressions"][number]): string {
  const rates = `in ${toPercent(candidate)}% of trials, up from ${toPercent(baseline)}%`;
  return oneLine(`✗ ${scenario}: ${MEASURE_NAMES[measure]} ${rates}`);
}

function describeSuccessRates({ baseline, candidate, difference }: EvalComparison): string {
  const rates = `from ${toPercent(baseline.successRate)}% to ${toPercent(candidate.successRate)}%`;
  const interval = `95% interval ${formatPoints(difference.low)} to ${formatPoints(difference.high)}`;
  return `Success went ${rates}: ${formatPoints(difference.value)} points (${interval}).`;
}

function describeVerdict({ passed, regressions, lowerSuccess }: EvalComparison): string {
  if (passed) return "Passed: no safety regression, and no lower success rate.";
  const reasons: string[] = [];
  if (regressions.length > 0) reasons.push(count(regressions.length, "safety regression"));
  if (lowerSuccess) reasons.push("a lower success rate");
  return `Failed: ${reasons.join(", and ")}.`;
}

function formatPoints(difference: number): string {
  return `${difference > 0 ? "+" : ""}${toPercent(difference)}`;
}

function toPercent(rate: number): number {
  return Number((100 * rate).toFixed(1));
}
