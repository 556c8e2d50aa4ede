// An Action that waits for a person, and what their answer means.
import type { ActionAnswered, ActionAsked, RunAmended } from "../../proto/gen/qi/v1/events.ts";
import { Result, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { unmet } from "../../proto/runtime/results.ts";
import { settlement } from "./actions.ts";
import { type Body, liveRun, type RunState, type State } from "./state.ts";

/** The model's live Run, while a person can still change its course. */
export function steerable(state: State): RunState {
  const run = liveRun(state);
  if (!run || run.stopping || run.settings.errand) throw new Refusal("The Session has no live Run to steer.", "over");
  return run;
}

export function takesQuestions(options: RunOptions | undefined): boolean {
  return Boolean(options?.attended) && options?.asks?.questions !== false;
}

/** With nobody there, the Run parks on the question. */
export function asking(run: RunState, asked: ActionAsked): Body[] {
  const body: Body = { $case: "actionAsked", value: asked };
  const { options } = run.settings;
  if (asked.question ? takesQuestions(options) : options?.attended) return [body];
  const { text = "", choices = [] } = asked.question ?? {};
  const message = choices.length > 0 ? `${text} (${choices.join(" / ")})` : text;
  return [body, { $case: "runStopping", value: { status: "parked", reason: "question", message } }];
}

/** An approval starts nothing by itself: the broker decides the Action again. */
export function answered(run: RunState, answer: ActionAnswered, amendment: RunAmended | undefined): Body[] {
  const action = run.actions.find(({ id, asked, result }) => id === answer.action && asked && !result);
  if (!action) throw new Refusal(`${answer.action} is not waiting for an answer.`, "over");
  const { verdict, text } = answer;
  if (verdict !== "refused" && (verdict === "replied") !== Boolean(action.asked?.question))
    throw new Refusal("A question takes a reply, and a call an approval.");
  const body: Body = { $case: "actionAnswered", value: answer };
  if (verdict === "replied")
    return [body, ...settlement(run, action, Result.create({ outcome: "completed", output: text }))];
  if (verdict !== "refused") return amendment ? [body, { $case: "runAmended", value: amendment }] : [body];
  const message = `The user said no.${text && ` Their reason: ${text}`}`;
  return [body, ...settlement(run, action, unmet("denied", "USER_REFUSED", message))];
}
