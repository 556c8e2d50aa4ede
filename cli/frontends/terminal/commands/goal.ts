// Setting this Session's goal, and steering it.

import { messageOf, Refusal } from "../../../../proto/sys/errors.ts";
import { findSession, stopGoal } from "../../../client/sessions.ts";
import { MAX_RUNS, MAX_TOKENS } from "../../../settings/choices.ts";
import type { LayerValues } from "../../../settings/layers.ts";
import { durationParser, parseDollars, wholeNumberParser } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { askForGrantsInAdvance } from "./grants.ts";
import { requireStoredId } from "./stored-session.ts";

type Values = LayerValues;

const VERBS = ["pause", "resume", "accept", "cancel"] as const;

/** What may follow the objective, each after a semicolon. */
const CLAUSES: readonly [RegExp, (value: string, values: Values) => Values][] = [
  [/^done when `?(.+?)`?(?: passes)?$/is, (command, { checks = [] }): Values => ({ checks: [command, ...checks] })],
  [/^max (\$.*)$/i, (value): Values => ({ max_cost: parseDollars(value) })],
  [/^max (.+) runs?$/i, (value): Values => ({ max_runs: wholeNumberParser(MAX_RUNS)(value) })],
  [/^max (.+) tokens$/i, (value): Values => ({ max_tokens: wholeNumberParser(MAX_TOKENS)(value) })],
  [/^max (\d.*)$/i, (value): Values => ({ max_time_ms: durationParser()(value) })],
  [/^(detached)$/i, (): Values => ({ detach: true })],
];

export async function goalCommand(client: ClientContext, given: string): Promise<void> {
  const { qi, ui, session } = client;
  const verb = VERBS.find((each) => each === given.toLowerCase());
  if (verb) return act(client, verb);
  const stored = !given && session.isStored ? (await findSession(qi, session.id)).goal : undefined;
  if (stored && stored.status !== "completed" && stored.status !== "cancelled") {
    const verbs = VERBS.filter((each) => each === "cancel" || (each === "pause") === (stored.status === "active"));
    const options = verbs.map((value) => ({ label: client.say(`goal.${value}`), value }));
    const chosen = await ui.choose({
      title: client.heading("/goal"),
      body: [{ kind: "goal", goal: stored }],
      options,
    });
    return chosen && act(client, chosen);
  }
  if (session.live) throw new Refusal(client.say("notWhileBusy", "goal"));
  const text = given || (await ui.enter({ title: client.say("whatGoal") }));
  if (text) await start(client, text);
}

async function start(client: ClientContext, text: string): Promise<void> {
  const message = { text: `/goal ${text}` };
  const parts = text.replace(/;\s*$/, "").split(";");
  let values: Values = {};
  for (; parts.length > 1; parts.pop()) {
    const part = parts.at(-1)?.trim() ?? "";
    const [pattern, read] = CLAUSES.find(([each]) => each.test(part)) ?? [];
    if (!pattern || !read) break;
    try {
      values = { ...values, ...read(pattern.exec(part)?.[1] ?? "", values) };
    } catch (error) {
      client.ui.returnToDraft(message);
      throw new Refusal(`${part}: ${messageOf(error)}`);
    }
  }
  if (values.detach && !(await askForGrantsInAdvance(client))) return client.ui.returnToDraft(message);
  await client.setMode("agent");
  client.session.start({ prompt: parts.join(";").trim(), goal: { assertions: [] }, values }, message);
}

async function act(client: ClientContext, verb: (typeof VERBS)[number]): Promise<void> {
  const { qi, session } = client;
  const id = requireStoredId(client);
  if (verb === "resume" || verb === "accept")
    return session.start({ resume: true, goal: { assertions: [] }, accept: verb === "accept" });
  await stopGoal(qi, id, verb === "cancel");
  if (!session.live) await session.catchUp();
}
