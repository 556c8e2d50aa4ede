// The /plan command, which asks the model for a plan, and the form in which the user reviews one.

import type { Plan } from "../../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { findSession } from "../../../client/sessions.ts";
import { shortRevision } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import { modeCommand } from "./grants.ts";

const VERBS = ["accept", "revise", "reject"] as const;

type Verb = (typeof VERBS)[number];

/**
 * With no argument, this shows the plan that awaits review, or else switches to Plan mode. The argument is either
 * accept, revise or reject for the pending plan, or a task to plan.
 */
export async function planCommand(client: ClientContext, argument: string): Promise<void> {
  const { qi, ui, session } = client;
  const pending = session.isStored ? (await findSession(qi, session.id)).plan : undefined;
  const [, word = "", rest = ""] = /^(\S*)\s*(.*)$/s.exec(argument) ?? [];
  const verb = VERBS.find((each) => each === word.toLowerCase());
  // "/plan reject bad input" is a task, not a verb. Only "revise" takes more text, and only if a plan is pending.
  if (verb && (!rest || (verb === "revise" && pending))) {
    if (!pending) throw new Refusal(client.say("noPlan"));
    await applyVerb(client, pending, verb, rest);
    return;
  }
  if (pending && !argument) {
    ui.print({ kind: "answer", text: pending.text });
    return reviewPlan(client, pending, { unprompted: false });
  }
  await modeCommand(client, "plan");
  if (argument) await session.send({ text: argument });
}

export async function reviewPlan(
  client: ClientContext,
  pending: Plan,
  { unprompted }: { unprompted: boolean },
): Promise<void> {
  const { ui, session } = client;
  const options = [
    ...VERBS.map((value) => ({ label: client.say(`plan.${value}`), value })),
    { label: client.say("notNow"), value: undefined },
  ];
  const form = {
    title: client.say("reviewPlan", shortRevision(pending.revision)),
    options,
    signal: session.followUpSignal,
  };
  if (unprompted) ui.alert();
  for (let isFirst = true; ; isFirst = false) {
    const verb = await ui.choose({ ...form, unprompted: unprompted && isFirst });
    if (!verb || (await applyVerb(client, pending, verb, ""))) return;
  }
}

/** Returns false if the user chose to revise the plan and then did not say how. */
async function applyVerb(client: ClientContext, { revision }: Plan, verb: Verb, text: string): Promise<boolean> {
  const { qi, ui, session } = client;
  if (verb === "reject") {
    await qi.kernel.rejectPlan({ session: session.id, revision });
    await session.catchUp();
    return true;
  }
  const prompt = verb === "revise" ? text || (await ui.askForText({ title: client.say("whatChanges") })) : "";
  if (verb === "revise" && !prompt) return false;
  await client.setMode(verb === "accept" ? "agent" : "plan");
  session.start({ plan: revision, accept: verb === "accept", prompt });
  return true;
}
