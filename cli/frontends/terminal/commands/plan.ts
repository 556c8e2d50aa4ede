// Getting a formal plan, and reviewing it.
import type { Plan } from "../../../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../../../proto/sys/errors.ts";
import { findSession } from "../../../client/sessions.ts";
import { shortRevision } from "../../../view/text.ts";
import type { Client } from "../client.ts";
import { mode } from "./grants.ts";

const VERBS = ["accept", "revise", "reject"] as const;

type Verb = (typeof VERBS)[number];

/** Alone, it shows the plan that waits, or else switches to Plan mode. Other words are a task to plan. */
export async function plan(client: Client, given: string): Promise<void> {
  const { qi, surface, thread } = client;
  const pending = thread.stored ? (await findSession(qi, thread.id)).plan : undefined;
  const [, word = "", rest = ""] = /^(\S*)\s*(.*)$/s.exec(given) ?? [];
  const verb = VERBS.find((each) => each === word.toLowerCase() && (!rest || (each === "revise" && pending)));
  if (verb) {
    if (!pending) throw new Refusal(client.say("noPlan"));
    return void (await act(client, pending, verb, rest));
  }
  if (pending && !given) {
    surface.print({ kind: "answer", text: pending.text });
    return reviewPlan(client, pending, false);
  }
  await mode(client, "plan");
  if (given) await thread.send({ text: given });
}

export async function reviewPlan(client: Client, pending: Plan, unbidden: boolean): Promise<void> {
  const { surface, thread } = client;
  const options = [
    ...VERBS.map((value) => ({ label: client.say(`plan.${value}`), value })),
    { label: client.say("notNow"), value: undefined },
  ];
  const form = { title: client.say("reviewPlan", shortRevision(pending.revision)), options, signal: thread.settling };
  if (unbidden) surface.alert();
  for (let first = true; ; first = false) {
    const verb = await surface.choose({ ...form, unbidden: unbidden && first });
    if (!verb || (await act(client, pending, verb, ""))) return;
  }
}

/** False if the person went back. */
async function act(client: Client, { revision }: Plan, verb: Verb, text: string): Promise<boolean> {
  const { qi, surface, thread } = client;
  if (verb === "reject") {
    await qi.kernel.rejectPlan({ session: thread.id, revision });
    await thread.catchUp();
    return true;
  }
  const prompt = verb === "revise" ? text || (await surface.enter({ title: client.say("whatChanges") })) : "";
  if (verb === "revise" && !prompt) return false;
  await client.setMode(verb === "accept" ? "agent" : "plan");
  thread.start({ plan: revision, accept: verb === "accept", prompt });
  return true;
}
