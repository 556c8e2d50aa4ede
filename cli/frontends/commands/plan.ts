// A person's review of a formal plan.
import type { PlanReviewedVerdict } from "../../../proto/gen/qi/v1/events.ts";
import type { SessionDetail } from "../../../proto/gen/qi/v1/kernel.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { findSession, subscribe } from "../../client/sessions.ts";
import { json, plain, shortRevision } from "../../view/text.ts";
import { type Invocation, print, withQi } from "./invocation.ts";
import { attachPipedInput } from "./piped-input.ts";
import { carryOn, readPrompt } from "./run.ts";

interface Revision {
  revision: string;
  text: string;
  status: PlanReviewedVerdict | "pending" | "superseded";
}

export function showPlanCommand(invocation: Invocation, given: string): Promise<undefined> {
  const { revision: wanted = "", json: asJson } = invocation.flags;
  return withQi(invocation, async (qi) => {
    const { id, plan } = await findSession(qi, given);
    const all: Revision[] = [];
    for await (const { events } of subscribe(qi, id, 0, "now")) {
      for (const { body } of events) {
        if (body?.$case === "planRevised") all.push({ ...body.value, status: "superseded" });
        if (body?.$case === "planReviewed") Object.assign(all.at(-1) ?? {}, { status: body.value.verdict });
      }
    }
    if (plan) Object.assign(all.at(-1) ?? {}, { status: "pending" });
    const shown = all.findLast(({ revision }) => revision.startsWith(wanted));
    if (!shown)
      throw new Refusal(
        `Session ${id} has no plan${wanted && ` of revision ${wanted}`}. To get one: qi run --mode plan PROMPT`,
      );
    if (asJson) return print(json({ session: id, ...shown, revisions: all.map(({ text: _, ...rest }) => rest) }));
    for (const each of all)
      process.stderr.write(`${each === shown ? "›" : " "} ${shortRevision(each.revision)} ${each.status}\n`);
    return print(plain(shown.text));
  });
}

export function acceptPlanCommand(invocation: Invocation, id: string): Promise<number> {
  return carryOn(invocation, id, (detail) => ({ plan: revisionOf(invocation, id, detail), accept: true }));
}

export async function revisePlanCommand(invocation: Invocation, id: string, text: string): Promise<number> {
  const prompt = await readPrompt(invocation, text);
  const withInput = await attachPipedInput(invocation);
  return carryOn(withInput, id, (detail) => ({ plan: revisionOf(invocation, id, detail), prompt }));
}

export function rejectPlanCommand(invocation: Invocation, given: string): Promise<undefined> {
  return withQi(invocation, async (qi) => {
    const { id: session, plan } = await findSession(qi, given);
    const revision = revisionOf(invocation, session, { plan });
    await qi.kernel.rejectPlan({ session, revision });
    return print(invocation.flags.json ? json({ session, revision: plan?.revision, status: "rejected" }) : "Rejected.");
  });
}

function revisionOf({ flags }: Invocation, id: string, { plan }: Pick<SessionDetail, "plan">): string {
  if (!plan) throw new Refusal(`Session ${id} has no plan that waits for a review.`);
  return flags.revision ?? plan.revision;
}
