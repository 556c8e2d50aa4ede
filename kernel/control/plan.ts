// A person's review of a formal plan. The verdict and the Run that follows from it are one commit.
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import type { Plan } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import type { Input } from "../core/record.ts";
import type { Session } from "../session.ts";
import type { Opening } from "../start.ts";

const ACCEPTED = "I have accepted this plan. Carry it out.";
const RETURNED = "The user wants these changes to your plan. Write the whole of it again, with the plan tool.";

/** To resume a Run that parked on its plan, with an acceptance or an answer, is to review that plan. */
export function asReview({ state }: Session, request: DriveRequest): DriveRequest {
  const { resume, accept, prompt, options, goal } = request;
  const resumes = resume && !goal && state.run?.ended?.plan && (accept || prompt);
  const plan = request.plan || (resumes && state.plan?.revision);
  if (!plan || !options) return request;
  return { ...request, plan, resume: false, options: { ...options, mode: accept ? "agent" : "plan" } };
}

export function reviewing(session: Session, { plan, accept, prompt }: DriveRequest): Opening {
  const { revision, text } = pending(session, plan);
  if (!accept && !prompt.trim()) throw new Refusal("Say what should change in the plan.");
  return {
    resume: false,
    events: [{ $case: "planReviewed", value: { revision, verdict: accept ? "accepted" : "returned" } }],
    ...(accept ? { prompt: `${ACCEPTED}\n\n${text}`, afresh: true } : { prompt, note: RETURNED }),
  };
}

export function rejectInput(session: Session, given: string): Input {
  const { revision } = pending(session, given);
  return { kind: "append", events: [{ $case: "planReviewed", value: { revision, verdict: "rejected" } }] };
}

/** A verdict names its revision, so that none counts for a plan that the person has not seen. */
function pending({ state: { plan }, ref }: Session, revision: string): Plan {
  if (!plan) throw new Refusal(`Session ${ref.id} has no plan that waits for a review.`);
  if (!revision || !plan.revision.startsWith(revision))
    throw new Refusal(`${revision} is not the plan's latest revision. To see that: qi plan show ${ref.id}`);
  return plan;
}
