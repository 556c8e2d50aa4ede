// A goal goes by the id of its Session.
import { required } from "../../../proto/sys/errors.ts";
import { findSession, listSessions, stopGoal } from "../../client/sessions.ts";
import { workspaceOf } from "../../settings/flags.ts";
import { goalJson } from "../../view/json.ts";
import { json, money, statusOf, table } from "../../view/text.ts";
import { type Invocation, print, withQi } from "./invocation.ts";
import { carryOn, startRun } from "./run.ts";

const OWN_GOAL = { resume: true, goal: { assertions: [] } };

export function startGoalCommand(invocation: Invocation, text: string): Promise<number> {
  return startRun(invocation, text, { goal: { assertions: invocation.flags.assert ?? [] } });
}

export function resumeGoalCommand(invocation: Invocation, id: string): Promise<number> {
  return carryOn(invocation, id, () => ({ ...OWN_GOAL, prompt: invocation.flags.answer }));
}

export function acceptGoalCommand(invocation: Invocation, id: string): Promise<number> {
  return carryOn(invocation, id, () => ({ ...OWN_GOAL, accept: true }));
}

export function stopGoalCommand(cancel: boolean): (invocation: Invocation, id: string) => Promise<undefined> {
  return (invocation, given) =>
    withQi(invocation, async (qi) => {
      await stopGoal(qi, given, cancel);
      const { id, goal } = await findSession(qi, given);
      const { status } = required(goal, "the goal");
      if (invocation.flags.json) return print(json(goal && goalJson(id, goal)));
      return print(`The goal is ${status}.${status === "paused" ? ` To go on: qi goal resume ${id}` : ""}`);
    });
}

export function listGoalsCommand(invocation: Invocation): Promise<undefined> {
  const { all, json: asJson } = invocation.flags;
  return withQi(invocation, async (qi) => {
    const request = { workspace: all ? "" : workspaceOf(invocation) };
    const found = (
      await listSessions(qi, request, ({ id, workspace, goal }) => (goal ? [{ id, workspace, goal }] : []))
    ).flat();
    if (asJson) return print(json(found.map(({ id, workspace, goal }) => ({ ...goalJson(id, goal), workspace }))));
    if (found.length === 0) return print(all ? "No goals." : "No goals in this workspace. For all: qi goal list --all");
    const rows = found.map(({ id, goal }) => [
      id,
      statusOf(goal),
      `${goal.assertions.filter(({ met }) => met).length}/${goal.assertions.length}`,
      `${goal.runs}`,
      money(goal.costUsd),
      goal.objective,
    ]);
    return print(table([["ID", "STATUS", "MET", "RUNS", "COST", "OBJECTIVE"], ...rows]));
  });
}
