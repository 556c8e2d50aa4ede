// Getting a formal plan, and reviewing it.

import type { Plan } from "../../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { findSession } from "../../../client/sessions.ts";
import { shortRevision } from "../../../view/text.ts";
import type { ClientContext } from "../context.ts";
import { modeCommand } from "./grants.ts";

const VERBS = ["accept", "revise", "reject"] as const;

type Verb = (typeof VERBS)[number];

/** Alone, it shows the plan that waits, or else switches to Plan mode. Other words are a task to plan. */
export async function planCommand(client: ClientContext, given: string): Promise<void> {
  const { qi, ui, session } = client;
  const pending = session.isStored ? (await findSession(qi, session.id)).plan : undefined;
  const [, word = "", rest = ""] = /^(\S*)\s*(.*)$/s.exec(given) ?? [];
  const verb = VERBS.find((each) => each === word.toLowerCase() && (!rest || (each === "revise" && pending)));
  if (verb) {
    if (!pending) throw new Refusal(client.say("noPlan"));
    return void (await act(client, pending, verb, rest));
  }
  if (pending && !given) {
    ui.print({ kind: "answer", text: pending.text });
    return reviewPlan(client, pending, false);
  }
  await modeCommand(client, "plan");
  if (given) await session.send({ text: given });
}

export async function reviewPlan(client: ClientContext, pending: Plan, unprompted: boolean): Promise<void> {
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
  for (let first = true; ; first = false) {
    const verb = await ui.choose({ ...form, unprompted: unprompted && first });
    if (!verb || (await act(client, pending, verb, ""))) return;
  }
}

/** False if the person went back. */
async function act(client: ClientContext, { revision }: Plan, verb: Verb, text: string): Promise<boolean> {
  const { qi, ui, session } = client;
  if (verb === "reject") {
    await qi.kernel.rejectPlan({ session: session.id, revision });
    await session.catchUp();
    return true;
  }
  const prompt = verb === "revise" ? text || (await ui.enter({ title: client.say("whatChanges") })) : "";
  if (verb === "revise" && !prompt) return false;
  await client.setMode(verb === "accept" ? "agent" : "plan");
  session.start({ plan: revision, accept: verb === "accept", prompt });
  return true;
}
