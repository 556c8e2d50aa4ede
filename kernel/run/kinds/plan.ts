// The user's review of a plan. The verdict and the Run that follows from it are one commit.
import { refusal } from "../../../proto/domain/problems/index.ts";
import type { DriveRequest } from "../../../proto/gen/qi/v1/kernel.ts";
import type { Plan } from "../../../proto/gen/qi/v1/types.ts";
import type { Input } from "../../core/inputs.ts";
import type { Session } from "../../session/session.ts";
import type { Opening, OpeningRequest } from "./opening.ts";

const ACCEPTED = "I have accepted this plan. Carry it out.";
const RETURNED = "The user wants these changes to your plan. Write the whole of it again, with the plan tool.";

/** Resuming a Run that parked on its plan, with an acceptance or an answer, counts as a review of that plan. */
export function findPlanToReview({ state }: Session, { accept, prompt }: DriveRequest): string | undefined {
  return state.run?.ended?.plan && (accept || prompt) ? state.plan?.revision : undefined;
}

/** A review starts a new Run, in the mode that its verdict calls for. */
export function asPlanReview(request: DriveRequest, revision: string): DriveRequest {
  const mode = request.accept ? "agent" : "plan";
  const options = request.options && ({ ...request.options, mode } as const);
  return { ...request, kind: { $case: "plan", value: revision }, resume: false, options };
}

export function openPlanRun({ session, request: { accept, prompt } }: OpeningRequest, named: string): Opening {
  const { revision, text } = requirePlan(session, named);
  if (!accept && !prompt.trim()) throw refusal("planChangesMissing");
  const opening = {
    resume: false,
    settings: { kind: { $case: "plan", value: { revision } } },
    events: [{ $case: "planReviewed", value: { revision, verdict: accept ? "accepted" : "returned" } }],
  } satisfies Partial<Opening>;
  if (accept) return { ...opening, prompt: `${ACCEPTED}\n\n${text}`, startsAfresh: true };
  return { ...opening, prompt, note: RETURNED };
}

export function rejectPlan(session: Session, named: string): Input {
  const { revision } = requirePlan(session, named);
  return { kind: "append", events: [{ $case: "planReviewed", value: { revision, verdict: "rejected" } }] };
}

/** A verdict must name the current revision, so that it never applies to a plan that the user has not seen. */
function requirePlan({ state: { plan }, ref }: Session, revision: string): Plan {
  if (!plan) throw refusal("noPlanToReview", { session: ref.id });
  if (!revision || !plan.revision.startsWith(revision)) throw refusal("outdatedPlan", { session: ref.id, revision });
  return plan;
}
