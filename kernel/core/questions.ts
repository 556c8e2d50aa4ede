// An Action that waits for the user, and what the user's answer means.
import type { EventBody } from "../../proto/domain/events.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import { failureResult } from "../../proto/domain/results.ts";
import { isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { ActionAnswered, ActionAsked, RunAmended } from "../../proto/gen/qi/v1/events.ts";
import { Result, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { settleAction } from "./actions.ts";
import { liveRun, type RunState, type State } from "./state.ts";
import { stoppedWith } from "./stops.ts";

/** Returns the live Run, if the user can still steer, amend or answer it. */
export function requireSteerableRun(state: State): RunState {
  const run = liveRun(state);
  if (!run || run.stopping || isUserOperation(run.settings)) throw refusal("noRunToSteer", {}, "over");
  return run;
}

export function canAnswerQuestions(options: RunOptions | undefined): boolean {
  return Boolean(options?.attended) && options?.asks?.questions !== false;
}

/** The Action asks a question or wants a grant. If nobody is there to answer, the Run parks. */
export function recordQuestion(run: RunState, asked: ActionAsked): EventBody[] {
  const event: EventBody = { $case: "actionAsked", value: asked };
  const { options } = run.settings;
  const canBeAnswered = asked.question ? canAnswerQuestions(options) : options?.attended;
  if (canBeAnswered) return [event];
  const { text = "", choices = [] } = asked.question ?? {};
  const message = choices.length > 0 ? `${text} (${choices.join(" / ")})` : text;
  return [event, { $case: "runStopping", value: stoppedWith("parked", message, "question") }];
}

/** An approval starts nothing by itself. The broker decides the Action again, under the wider authority. */
export function recordAnswer(run: RunState, answer: ActionAnswered, amendment: RunAmended | undefined): EventBody[] {
  const action = run.actions.find(({ id, asked, result }) => id === answer.action && asked && !result);
  if (!action) throw refusal("notWaitingForAnswer", { action: answer.action }, "over");
  const { verdict, text } = answer;
  const event: EventBody = { $case: "actionAnswered", value: answer };
  if (verdict === "refused") {
    const message = `The user said no.${text && ` Their reason: ${text}`}`;
    return [event, ...settleAction(run, action, failureResult("denied", "USER_REFUSED", message))];
  }
  const isReply = verdict === "replied";
  if (isReply !== Boolean(action.asked?.question)) throw refusal("wrongKindOfAnswer");
  if (isReply) return [event, ...settleAction(run, action, Result.create({ outcome: "completed", output: text }))];
  return amendment ? [event, { $case: "runAmended", value: amendment }] : [event];
}
