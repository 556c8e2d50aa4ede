// The events that propose and settle an Action.
import type { EventBody } from "../../proto/domain/events.ts";
import { ActionProposed } from "../../proto/gen/qi/v1/events.ts";
import { type ActionProposer, type Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import { snapshotFor, snapshotsOf } from "./checks/runs.ts";
import type { ActionState, RunState } from "./state.ts";

/** Ids count up through the Session, so the same call made twice is two Actions. */
export function actionId(number: number): string {
  return `a${number}`;
}

export function proposeAction(
  number: number,
  call: ToolCall | undefined,
  by: ActionProposer,
  details: Partial<ActionProposed> = {},
): EventBody {
  const { tool, arguments: args, id: callId } = call ?? ToolCall.create();
  const value = ActionProposed.create({ action: actionId(number), tool, arguments: args, callId, by, ...details });
  return { $case: "actionProposed", value };
}

/**
 * Only a check that the runtime proposed, on the Run's product code, leaves evidence. Nothing that the model runs does.
 */
export function settleAction(run: RunState, action: ActionState, result: Result): EventBody[] {
  const settled: EventBody = { $case: "actionSettled", value: { action: action.id, tool: action.call.tool, result } };
  const check = run.settings.checks.find(({ name }) => name === action.check);
  const isOfProductCode = action.files === "final" || action.files === "original";
  if (!check || !isOfProductCode || !hasVerdict(result)) return [settled];
  const evidence = {
    check: check.name,
    command: check.command,
    action: action.id,
    passed: result.outcome === "completed",
    exitCode: result.exitCode,
    snapshot: snapshotFor(run, check, "final"),
    putBack: action.files === "original" ? (snapshotsOf(run, check)?.altered ?? []) : [],
  };
  return [settled, { $case: "evidenceRecorded", value: evidence }];
}

/** Whether a check's Action says anything of the check. One that was denied, cancelled or lost does not. */
export function hasVerdict({ outcome }: Result): boolean {
  return outcome === "completed" || outcome === "failed";
}

/**
 * Returns the results of the Actions that were attempted. One that a crash dropped before it began does not count, so
 * the runtime proposes it again.
 */
export function resultsOfAttempted(actions: readonly ActionState[]): Result[] {
  return actions.flatMap(({ result }) => (result && result.code !== "NOT_STARTED" ? result : []));
}
