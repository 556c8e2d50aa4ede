// What a person changes in a live Run: its model, its mode and its grants.
import type { RunAmended } from "../../proto/gen/qi/v1/events.ts";
import type { AmendRequest, AnswerRequest } from "../../proto/gen/qi/v1/kernel.ts";
import type { RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { persist } from "../../proto/runtime/connect.ts";
import { Refusal, required } from "../../proto/runtime/errors.ts";
import { briefing } from "../context/prompt.ts";
import { steerable } from "../core/asking.ts";
import type { Input } from "../core/record.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session.ts";
import { authorityFor } from "../start.ts";

export async function amendInput(peers: Peers, session: Session, request: AmendRequest): Promise<Input> {
  const options = required(request.options, "options");
  const { provider, model, baseUrl, effort, keySlot, mode } = options;
  session.secrets.add(request.secrets);
  // Without a slot, no key came with the model.
  const change = { ...grantsOf(options), mode, ...(keySlot && { provider, model, baseUrl, effort, keySlot }) };
  return { kind: "amend", amendment: await amendmentOf(peers, session, change, false) };
}

export async function answerInput(peers: Peers, session: Session, request: AnswerRequest): Promise<Input> {
  const { action, verdict, text, options } = request;
  const answer = { action, verdict, text, authority: undefined };
  if (verdict === "refused" || verdict === "replied") return { kind: "answer", answer };
  const amendment = await amendmentOf(peers, session, grantsOf(required(options, "options")), verdict === "once");
  if (verdict === "once") return { kind: "answer", answer: { ...answer, authority: amendment.authority } };
  return { kind: "answer", answer, amendment };
}

function grantsOf({ allow, policy, addDirs, reveal, domains, commands }: RunOptions): Partial<RunOptions> {
  return { allow, policy, addDirs, reveal, domains, commands };
}

async function amendmentOf(
  { broker, executor }: Peers,
  session: Session,
  change: Partial<RunOptions>,
  oneCall: boolean,
): Promise<RunAmended> {
  const { settings } = steerable(session.state);
  const options = { ...required(settings.options, "options"), ...change };
  const { workspace } = session.summary;
  // Only for its refusal of a place that no Run is given.
  await persist(() => executor.describe({ workspace, policy: options.policy, oneCall }));
  const authority = await authorityFor(broker, settings.worktree || workspace, options);
  if (steerable(session.state).settings !== settings) throw new Refusal("The Run has just changed. Try again.");
  return { options, authority, briefing: briefing(options, settings.options, []) };
}
