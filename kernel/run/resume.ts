// What a request to resume means, which depends on how the Session's last Run ended.
import { isDeepStrictEqual } from "node:util";
import { refusal } from "../../proto/domain/problems/index.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { canAnswerQuestions } from "../core/questions.ts";
import type { State } from "../core/state.ts";
import type { Session } from "../session/session.ts";
import { asRepeatedAttempts, findAttemptsToRepeat } from "./kinds/best-of.ts";
import { asGoalResumption, hasGoalToResume } from "./kinds/goal.ts";
import { asPlanReview, findPlanToReview } from "./kinds/plan.ts";
import { findPositionToResume } from "./kinds/workflow.ts";

/** Gives a request the kind of the work that it carries on. It throws a Refusal if the request names another. */
export function resolveKind(session: Session, request: DriveRequest): DriveRequest {
  const { kind, resume } = request;
  if (kind?.$case === "plan") return asPlanReview(request, kind.value);
  if (!resume) return request;
  if (kind?.$case === "goal") return asGoalResumption(session, request);
  const resolved = inheritKind(session, request);
  if (kind && resolved.kind?.$case !== kind.$case) throw refusal("severalKinds");
  return resolved;
}

function inheritKind(session: Session, request: DriveRequest): DriveRequest {
  const revision = findPlanToReview(session, request);
  if (revision) return asPlanReview(request, revision);
  if (hasGoalToResume(session)) return asGoalResumption(session, request);
  const bestOf = findAttemptsToRepeat(session, request);
  if (bestOf) return asRepeatedAttempts(session, request, bestOf);
  const workflow = findPositionToResume(session)?.workflow;
  return workflow ? { ...request, kind: { $case: "workflow", value: workflow } } : request;
}

/** Returns the settings of the Run whose work the request carries on, if it carries any on. */
export function findResumedRun({ state, history }: Session, { resume, kind }: DriveRequest): RunStarted | undefined {
  if (!resume) return undefined;
  if (kind?.$case === "goal") return history.lastGoalRun?.settings;
  const last = history.segments.findLast(({ settings }) => !isUserOperation(settings));
  if (last && !history.isInConversation(last.firstSeq)) throw refusal("runWasRewound", { run: last.settings.run });
  return state.run?.settings;
}

/**
 * Whether the request to resume has nothing to do. It then records nothing, and the client is told again how the Run
 * ended.
 */
export function hasNothingToResume({ run, unreconciled, plan }: State, request: DriveRequest): boolean {
  const { resume, options, accept, prompt } = request;
  if (!resume || !run?.ended) return false;
  const isForGoal = request.kind?.$case === "goal";
  const hasAnswer = accept || prompt !== "";
  if (run.ended.plan && plan && !isForGoal) return !hasAnswer && options?.mode === "plan";
  // Without an answer the model would have to guess. A workflow's stop is not the model's question, and can be retried.
  const isUnanswered = run.ended.reason === "question" && !hasAnswer && !canAnswerQuestions(options);
  if (isUnanswered && !isForGoal && !asKind(run.settings, "workflow")) return true;
  if (run.ended.status !== "completed") return unreconciled.length > 0;
  return !isForGoal && !run.needsNewCheck && isDeepStrictEqual(run.settings.options?.verify, options?.verify);
}
