// Starts a goal, or takes it up again with new budgets. What follows each of its Runs is in core/kinds/goal.ts.
import { refusal } from "../../../proto/domain/problems/index.ts";
import { asKind } from "../../../proto/domain/run-kinds.ts";
import { GoalProgress } from "../../../proto/gen/qi/v1/events.ts";
import type { DriveRequest, GoalRequest } from "../../../proto/gen/qi/v1/kernel.ts";
import { Goal } from "../../../proto/gen/qi/v1/types.ts";
import { isOpenGoal, noteOnGoal } from "../../core/kinds/goal.ts";
import type { Session } from "../../session/session.ts";
import type { Opening, OpeningRequest } from "./opening.ts";

export function requireOpenGoal({ state: { goal }, ref }: Session): Goal {
  if (!goal) throw refusal("noGoal", { session: ref.id });
  const { status } = goal;
  if (!isOpenGoal(goal)) throw refusal("goalIsOver", { session: ref.id, status });
  return goal;
}

/** Resuming a Run that belongs to an open goal resumes the goal. */
export function hasGoalToResume({ state }: Session): boolean {
  return asKind(state.run?.settings, "goal") !== undefined && isOpenGoal(state.goal);
}

/** A resumed goal's checks can be replaced, but they cannot just be left out. */
export function asGoalResumption({ history }: Session, request: DriveRequest): DriveRequest {
  const { options } = request;
  const verify = options?.verify.length ? options.verify : (history.lastGoalRun?.settings.options?.verify ?? []);
  return { ...request, kind: { $case: "goal", value: { assertions: [] } }, options: options && { ...options, verify } };
}

export function openGoalRun(
  { session, request, authority, checks: found }: OpeningRequest,
  asked: GoalRequest,
): Opening {
  const { prompt, resume, accept } = request;
  if (authority.mode !== "agent") throw refusal("goalNeedsAgentMode");
  if (!resume && isOpenGoal(session.state.goal)) throw refusal("goalStillOpen", { session: session.ref.id });
  const before = resume ? requireOpenGoal(session) : Goal.create({ objective: prompt, costUsd: 0 });
  const forUser = resume
    ? before.assertions.filter(({ check }) => !check).map(({ text }) => text)
    : firstAssertionsForUser(request, asked);
  const checks = found.map((check) => ({ ...check, always: true }));
  const assertions = [
    ...checks.map(({ command }) => ({ text: command, check: true, met: false })),
    ...forUser.map((text) => ({ text, check: false, met: false })),
  ];
  const goal: Goal = { ...before, assertions, status: "active", reason: "no_reason", snapshot: "" };
  return {
    prompt,
    resume: false,
    events: [{ $case: resume ? "goalResumed" : "goalStarted", value: goal }],
    note: noteOnGoal(goal, resume),
    settings: {
      // The user's acceptance does not stand in for a check. All of them run again, on the files as they are now.
      kind: { $case: "goal", value: GoalProgress.create({ accepted: accept }) },
      checks,
      acceptsChanges: accept && hasPausedOverCheckFiles(session),
    },
  };
}

/**
 * A check that Qi inferred from the project's files may have passed before any work was done. So if the user gave no
 * check or assertion, they have to accept the objective itself.
 */
function firstAssertionsForUser({ prompt, options }: DriveRequest, { assertions }: GoalRequest): string[] {
  return assertions.length > 0 || options?.verify.length ? assertions : [prompt];
}

/** An acceptance covers changes to the checks' own files only if the goal paused to show the user those changes. */
function hasPausedOverCheckFiles({ state: { run } }: Session): boolean {
  return asKind(run?.settings, "goal") !== undefined && run?.ended?.reason === "review" && !run.ended.verified;
}
