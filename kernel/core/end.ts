// Ends a Run, and starts the one that follows it for a goal or a workflow. The end and the next start are one commit,
// so a crash can neither lose the next Run nor start it twice.
import type { EventBody } from "../../proto/domain/events.ts";
import { asKind, isUserOperation, kindOf } from "../../proto/domain/run-kinds.ts";
import type { RunEnded, RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { Plan } from "../../proto/gen/qi/v1/types.ts";
import { summarizeChecks } from "./checks/summary.ts";
import { continueRun, type FollowUp } from "./continuation.ts";
import { advanceDelivery, deliverySoFar, findDeliveryPlan } from "./delivery.ts";
import { followGoalRun } from "./kinds/goal.ts";
import { followWorkflowNode } from "./kinds/workflow.ts";
import type { RunState, State } from "./state.ts";

/** Returns no events until the log says what the Run changed. A Run with a delivery ends only once that is over. */
export function endRun(state: State, run: RunState, how: RunStopping, verified = false): EventBody[] {
  if (run.isDiffOutdated) return [];
  const ended = summarizeRun(state, run, how, verified);
  const followUp = decideFollowUp(state, run, ended);
  const { events = [] } = followUp ?? {};
  if (followUp && "next" in followUp)
    return [...events, { $case: "runEnded", value: { ...ended, continues: true } }, continueRun(state, run, followUp)];
  const last = { ...ended, ...followUp?.stop };
  const plan = last.status === "completed" ? findDeliveryPlan(run) : undefined;
  const progress = plan ? advanceDelivery(state, run, plan) : { stop: {} };
  if ("propose" in progress) return [progress.propose];
  return [...events, { $case: "runEnded", value: { ...last, ...progress.stop } }];
}

export function planUnderReview({ plan }: State, run: RunState): Plan | undefined {
  return run.settings.authority?.mode === "plan" ? plan : undefined;
}

function summarizeRun(state: State, run: RunState, how: RunStopping, verified: boolean): RunEnded {
  return {
    run: run.settings.run,
    ...how,
    verified,
    text: run.text,
    steps: run.steps,
    usage: run.usage,
    costUsd: run.costUsd,
    missing: [...run.missing],
    unreconciled: [...state.unreconciled],
    openTodos: isUserOperation(run.settings) ? [] : [...state.todos.open],
    plan: how.reason === "review" ? planUnderReview(state, run) : undefined,
    continues: false,
    checks: asKind(run.settings, "deliver")?.checks ?? summarizeChecks(run, how),
    delivery: deliverySoFar(run),
  };
}

/** Returns undefined if the Run simply ends. */
function decideFollowUp(state: State, run: RunState, ended: RunEnded): FollowUp | undefined {
  const kind = kindOf(run.settings);
  switch (kind.$case) {
    case "goal":
      return followGoalRun(state, run, kind.value, ended);
    case "workflow":
      return followWorkflowNode(run, kind.value, ended);
    case "prompted":
    case "plan":
    case "bestOf":
    case "command":
    case "undo":
    case "compact":
    case "deliver":
      return undefined;
  }
}
