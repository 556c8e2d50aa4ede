// Commands that act on a Run from another terminal.
import { Refusal } from "../../../proto/sys/errors.ts";
import { cancelRun, findSession, subscribe } from "../../client/sessions.ts";
import { sessionJson } from "../../view/json.ts";
import { json, statusOf } from "../../view/text.ts";
import { follow } from "./follow.ts";
import { type Invocation, print, withQi } from "./invocation.ts";

export function attachCommand(invocation: Invocation, id: string): Promise<number> {
  return withQi(invocation, async (qi) => {
    const session = await findSession(qi, id);
    return follow(invocation, session.id, subscribe(qi, session.id, Math.max(session.lastRunSeq - 1, 0), "run_ended"));
  });
}

export function steerCommand(invocation: Invocation, id: string, text: string): Promise<undefined> {
  if (!text.trim()) throw new Refusal("The text is empty.");
  return withQi(invocation, async (qi) => {
    const { id: session } = await findSession(qi, id);
    await qi.kernel.steer({ session, text });
    return print(invocation.flags.json ? json({ session, steered: true }) : "The model will be told at its next Step.");
  });
}

export function cancelCommand(invocation: Invocation, id: string): Promise<undefined> {
  return withQi(invocation, async (qi) => {
    await cancelRun(qi, id);
    const session = await findSession(qi, id);
    return print(invocation.flags.json ? json(sessionJson(session)) : `The Run is ${statusOf(session)}.`);
  });
}
