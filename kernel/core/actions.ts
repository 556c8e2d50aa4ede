// The events that open and close an Action.
import { ActionProposed } from "../../proto/gen/qi/v1/events.ts";
import type { ActionProposer, Result, ToolCall } from "../../proto/gen/qi/v1/types.ts";
import type { ActionState, Body, RunState } from "./state.ts";

/** Ids count up through the Session, so the same call made twice is two Actions. */
export function proposal(number: number, call: ToolCall, by: ActionProposer, more: Partial<ActionProposed> = {}): Body {
  const { tool, arguments: args, id: callId } = call;
  const value = ActionProposed.create({ action: `a${number}`, tool, arguments: args, callId, by, ...more });
  return { $case: "actionProposed", value };
}

/** Only a check that the runtime proposed leaves evidence; nothing that the model runs does. */
export function settlement(run: RunState, action: ActionState, result: Result): Body[] {
  const settled: Body = { $case: "actionSettled", value: { action: action.id, tool: action.call.tool, result } };
  const check = run.settings.checks.find(({ name }) => name === action.check);
  if (!check || (result.outcome !== "completed" && result.outcome !== "failed")) return [settled];
  const evidence = {
    check: check.name,
    command: check.command,
    action: action.id,
    passed: result.outcome === "completed",
    exitCode: result.exitCode,
    snapshot: action.snapshot,
    putBack: action.original ? (run.survey?.altered ?? []) : [],
  };
  return [settled, { $case: "evidenceRecorded", value: evidence }];
}
