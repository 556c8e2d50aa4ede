// The /goal command, which starts a goal in this Session, or pauses, resumes, accepts or cancels the one that it has.

import type { Goal } from "../../../../proto/gen/qi/v1/types.ts";
import { messageOf, Refusal, rethrowIfBug } from "../../../../proto/sys/errors.ts";
import { findSession, stopGoal } from "../../../client/sessions.ts";
import { MAX_RUNS, MAX_TOKENS } from "../../../settings/choices.ts";
import type { LayerValues } from "../../../settings/layers.ts";
import { createDurationParser, createWholeNumberParser, parseDollars } from "../../commands/flag-values.ts";
import type { ClientContext } from "../context.ts";
import { askForGrantsInAdvance } from "./grants.ts";
import { requireStoredId } from "./stored-session.ts";

const VERBS = ["pause", "resume", "accept", "cancel"] as const;

type Verb = (typeof VERBS)[number];

/** An option at the end of a goal's text, as in `/goal fix the build; done when npm test passes; max $2`. */
interface Clause {
  pattern: RegExp;
  /** Takes the pattern's first capture group, and the settings already parsed from later clauses. */
  parse(value: string, later: LayerValues): LayerValues;
}

/** These clauses may follow the objective, each after a semicolon. */
const CLAUSES: readonly Clause[] = [
  {
    pattern: /^done when `?(.+?)`?(?: passes)?$/is,
    parse: (command, { checks = [] }) => ({ checks: [command, ...checks] }),
  },
  { pattern: /^max (\$.*)$/i, parse: (value) => ({ max_cost: parseDollars(value) }) },
  { pattern: /^max (.+) runs?$/i, parse: (value) => ({ max_runs: createWholeNumberParser(MAX_RUNS)(value) }) },
  { pattern: /^max (.+) tokens$/i, parse: (value) => ({ max_tokens: createWholeNumberParser(MAX_TOKENS)(value) }) },
  { pattern: /^max (\d.*)$/i, parse: (value) => ({ max_time_ms: createDurationParser()(value) }) },
  { pattern: /^(detached)$/i, parse: () => ({ detach: true }) },
];

export async function goalCommand(client: ClientContext, argument: string): Promise<void> {
  const { qi, ui, session } = client;
  const verb = VERBS.find((each) => each === argument.toLowerCase());
  if (verb) return applyVerb(client, verb);
  if (!argument && session.isStored) {
    const { goal } = await findSession(qi, session.id);
    if (goal && goal.status !== "completed" && goal.status !== "cancelled") return manageGoal(client, goal);
  }
  if (session.live) throw new Refusal(client.say("notWhileBusy", "goal"));
  const text = argument || (await ui.askForText({ title: client.say("whatGoal") }));
  if (text) await startGoal(client, text);
}

async function manageGoal(client: ClientContext, goal: Goal): Promise<void> {
  const verbs: Verb[] = goal.status === "active" ? ["pause", "cancel"] : ["resume", "accept", "cancel"];
  const options = verbs.map((value) => ({ label: client.say(`goal.${value}`), value }));
  const chosen = await client.ui.choose({ title: client.sayAsTitle("/goal"), body: [{ kind: "goal", goal }], options });
  if (chosen) await applyVerb(client, chosen);
}

async function startGoal(client: ClientContext, text: string): Promise<void> {
  const message = { text: `/goal ${text}` };
  let parsed: ParsedGoal;
  try {
    parsed = parseGoal(text);
  } catch (error) {
    client.ui.returnToDraft(message);
    throw error;
  }
  const { objective, values } = parsed;
  if (values.detach && !(await askForGrantsInAdvance(client))) return client.ui.returnToDraft(message);
  await client.setMode("agent");
  client.session.start({ prompt: objective, goal: { assertions: [] }, values }, message);
}

interface ParsedGoal {
  objective: string;
  values: LayerValues;
}

/** Parses clauses from the end of the text backwards, so that the objective itself may contain semicolons. */
function parseGoal(text: string): ParsedGoal {
  const parts = text.replace(/;\s*$/, "").split(";");
  let values: LayerValues = {};
  while (parts.length > 1) {
    const part = parts.at(-1)?.trim() ?? "";
    const clause = CLAUSES.find(({ pattern }) => pattern.test(part));
    if (!clause) break;
    try {
      values = { ...values, ...clause.parse(clause.pattern.exec(part)?.[1] ?? "", values) };
    } catch (error) {
      rethrowIfBug(error);
      throw new Refusal(`${part}: ${messageOf(error)}`);
    }
    parts.pop();
  }
  return { objective: parts.join(";").trim(), values };
}

async function applyVerb(client: ClientContext, verb: Verb): Promise<void> {
  const { qi, session } = client;
  const id = requireStoredId(client);
  if (verb === "resume" || verb === "accept") {
    return session.start({ resume: true, goal: { assertions: [] }, accept: verb === "accept" });
  }
  await stopGoal(qi, id, verb === "cancel");
  if (!session.live) await session.catchUp();
}
