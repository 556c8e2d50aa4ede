// Setting this Session's goal, and steering it.
import { messageOf, Refusal } from "../../../../proto/sys/errors.ts";
import { findSession, stopGoal } from "../../../client/sessions.ts";
import { MAX_RUNS } from "../../../settings/choices.ts";
import type { Layer } from "../../../settings/settings.ts";
import { dollars, MAX_TOKENS, milliseconds, wholeNumber } from "../../commands/options.ts";
import type { Client } from "../client.ts";
import { grantAhead } from "./grants.ts";
import { storedId } from "./sessions.ts";

type Values = Layer["values"];

const VERBS = ["pause", "resume", "accept", "cancel"] as const;

/** What may follow the objective, each after a semicolon. */
const CLAUSES: readonly [RegExp, (value: string, values: Values) => Values][] = [
  [/^done when `?(.+?)`?(?: passes)?$/is, (command, { checks = [] }): Values => ({ checks: [command, ...checks] })],
  [/^max (\$.*)$/i, (value): Values => ({ max_cost: dollars(value) })],
  [/^max (.+) runs?$/i, (value): Values => ({ max_runs: wholeNumber(MAX_RUNS)(value) })],
  [/^max (.+) tokens$/i, (value): Values => ({ max_tokens: wholeNumber(MAX_TOKENS)(value) })],
  [/^max (\d.*)$/i, (value): Values => ({ max_time_ms: milliseconds()(value) })],
  [/^(detached)$/i, (): Values => ({ detach: true })],
];

export async function goal(client: Client, given: string): Promise<void> {
  const { qi, surface, thread } = client;
  const verb = VERBS.find((each) => each === given.toLowerCase());
  if (verb) return act(client, verb);
  const stored = !given && thread.stored ? (await findSession(qi, thread.id)).goal : undefined;
  if (stored && stored.status !== "completed" && stored.status !== "cancelled") {
    const verbs = VERBS.filter((each) => each === "cancel" || (each === "pause") === (stored.status === "active"));
    const options = verbs.map((value) => ({ label: client.say(`goal.${value}`), value }));
    const chosen = await surface.choose({
      title: client.heading("/goal"),
      body: [{ kind: "goal", goal: stored }],
      options,
    });
    return chosen && act(client, chosen);
  }
  if (thread.live) throw new Refusal(client.say("notWhileBusy", "goal"));
  const text = given || (await surface.enter({ title: client.say("whatGoal") }));
  if (text) await start(client, text);
}

async function start(client: Client, text: string): Promise<void> {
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
      client.surface.offer(message);
      throw new Refusal(`${part}: ${messageOf(error)}`);
    }
  }
  if (values.detach && !(await grantAhead(client))) return client.surface.offer(message);
  await client.setMode("agent");
  client.thread.start({ prompt: parts.join(";").trim(), goal: { assertions: [] }, values }, message);
}

async function act(client: Client, verb: (typeof VERBS)[number]): Promise<void> {
  const [{ qi, thread }, session] = [client, storedId(client)];
  if (verb === "resume" || verb === "accept")
    return thread.start({ resume: true, goal: { assertions: [] }, accept: verb === "accept" });
  await stopGoal(qi, session, verb === "cancel");
  if (!thread.live) await thread.catchUp();
}
