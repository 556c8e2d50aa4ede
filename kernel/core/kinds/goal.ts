// A goal goes on, Run after Run, until each of its assertions is met. This decides what follows one of those Runs.
import type { GoalProgress, RunEnded, RunStopping } from "../../../proto/gen/qi/v1/events.ts";
import type { Goal, GoalAssertion } from "../../../proto/gen/qi/v1/types.ts";
import { required } from "../../../proto/sys/errors.ts";
import { writeBriefing } from "../briefing.ts";
import { addCost, addUsage, stopIfOverspent } from "../budgets.ts";
import type { FollowUp } from "../continuation.ts";
import { isCheckMet } from "../gate.ts";
import { MAX_STALE_RUNS } from "../limits.ts";
import { RESUME_PROMPT } from "../notes-to-model.ts";
import type { RunState, State } from "../state.ts";
import { isModelsToFix, parked } from "../stops.ts";

const REMEMBERED_SNAPSHOTS = 8;

export function isOpenGoal(goal: Goal | undefined): goal is Goal {
  return goal !== undefined && goal.status !== "completed" && goal.status !== "cancelled";
}

export function followGoalRun(state: State, run: RunState, before: GoalProgress, ended: RunEnded): FollowUp {
  const progress = updateProgress(before, run);
  const goal = addRunToGoal(required(state.goal, "the goal"), run, progress, ended);
  const stop = decideStop(goal, run, progress, ended);
  if (stop) return { stop, events: [{ $case: "goalStopped", value: stopGoal(goal, { ...ended, ...stop }) }] };
  const options = required(run.settings.options, "options");
  const briefing = writeBriefing(options, options, run.settings.checks, noteOnGoal(goal, true));
  return {
    events: [{ $case: "goalContinued", value: goal }],
    next: { prompt: RESUME_PROMPT, briefing, kind: { $case: "goal", value: progress } },
    resume: false,
  };
}

function updateProgress(progress: GoalProgress, { workspaceDiff }: RunState): GoalProgress {
  const snapshot = workspaceDiff?.snapshot ?? progress.snapshots.at(-1) ?? "";
  // If the workspace could not be diffed, anything may have changed.
  const isStale = !workspaceDiff?.problem && progress.snapshots.includes(snapshot);
  return {
    ...progress,
    snapshots: [...progress.snapshots, snapshot].slice(-REMEMBERED_SNAPSHOTS),
    staleRuns: isStale ? progress.staleRuns + 1 : 0,
  };
}

/** Adds the Run's totals to the goal's, and marks the assertions that the Run met. */
function addRunToGoal(goal: Goal, run: RunState, { accepted }: GoalProgress, ended: RunEnded): Goal {
  const snapshot = run.workspaceDiff?.snapshot ?? "";
  const hasPassed = (command: string): boolean =>
    run.settings.checks.some((check) => check.command === command && isCheckMet(run, check));
  const isMet = ({ text, check }: GoalAssertion): boolean =>
    check ? ended.verified || hasPassed(text) : ended.status === "completed" && accepted;
  return {
    ...goal,
    assertions: goal.assertions.map((assertion) => ({ ...assertion, met: isMet(assertion) })),
    snapshot,
    runs: accepted ? goal.runs : goal.runs + 1,
    steps: goal.steps + ended.steps,
    usage: addUsage(goal.usage, ended.usage),
    costUsd: addCost(goal.costUsd, ended.costUsd),
  };
}

/** Returns undefined if another Run is due, which is when this one only ran out of tries or of Steps. */
function decideStop(goal: Goal, run: RunState, progress: GoalProgress, ended: RunEnded): RunStopping | undefined {
  const { status, reason, message, problem } = ended;
  const forUser = goal.assertions.filter(({ check, met }) => !check && !met);
  if ((status === "completed" || reason === "review") && forUser.length > 0) {
    const assertions = forUser.map(({ text }) => text).join("; ");
    return parked("review", "assertionsAwaitUser", { cause: message && `${message}. `, assertions });
  }
  const ranOut = isModelsToFix(ended) || (reason === "budget" && run.steps >= run.lastStep);
  const mayGoOn = ranOut && !run.stopping && !progress.accepted && goal.status !== "cancelled";
  if (!mayGoOn) return { status, reason, message, problem };

  const overspent = stopIfOverspent(run);
  if (overspent) return overspent;
  if (progress.staleRuns >= MAX_STALE_RUNS) return parked("stagnation", "goalStagnates", { count: progress.staleRuns });
  const maxRuns = run.settings.options?.maxRuns ?? 0;
  const runsSoFar = (run.settings.continuation?.count ?? 0) + 1;
  if (runsSoFar < maxRuns) return undefined;
  const runs = maxRuns === 1 ? "1 Run" : `${maxRuns} Runs`;
  return parked("budget", "runsSpent", { runs, count: maxRuns, cause: message });
}

function stopGoal(goal: Goal, { status, reason, unreconciled }: RunEnded): Goal {
  if (goal.status === "cancelled") return goal;
  if (status === "completed" && goal.assertions.every(({ met }) => met)) return { ...goal, status: "completed" };
  return { ...goal, status: unreconciled.length > 0 ? "blocked" : "paused", reason };
}

/** What the model is told of the goal. The first Run already has the objective as its prompt. */
export function noteOnGoal({ objective, assertions }: Goal, isLaterRun: boolean): string {
  const lines: string[] = [];
  if (isLaterRun)
    lines.push("The goal is not met yet. If an approach keeps failing, try another. The goal:", objective);
  const forUser = assertions.filter(({ text, check }) => !check && text !== objective);
  if (forUser.length > 0)
    lines.push("The user will also judge whether these hold:", ...forUser.map(({ text }) => `- ${text}`));
  return lines.join("\n");
}
