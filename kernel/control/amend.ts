// What a person changes in a live Run: its model, its mode and its grants.
import type { RunAmended } from "../../proto/gen/qi/v1/events.ts";
import type { AmendRequest, AnswerRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { Policy, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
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
  const { provider, model, baseUrl, effort, keySlot, mode, windowTokens, outputTokens } = options;
  session.secrets.add(request.secrets);
  // Without a slot, no key came with the model.
  const change = {
    ...(options.policy && grantsOf(options, session)),
    mode,
    ...(keySlot && { provider, model, baseUrl, effort, keySlot, windowTokens, outputTokens }),
  };
  return { kind: "amend", amendment: await amendmentOf(peers, session, change) };
}

export async function answerInput(peers: Peers, session: Session, request: AnswerRequest): Promise<Input> {
  const { action, verdict, text, options } = request;
  const answer = { action, verdict, text, authority: undefined };
  if (verdict !== "once" && verdict !== "session" && verdict !== "project")
    return { kind: "answer", answer: { ...answer, verdict: verdict === "replied" ? verdict : "refused" } };
  const asked = steerable(session.state).actions.find(({ id }) => id === action)?.asked;
  // Only the Action that asked for it leaves the sandbox, whatever the client says.
  const leaves = asked?.wants?.unsandboxed ?? false;
  const change = { ...grantsOf(required(options, "options"), session), ...(leaves && { sandbox: "host" as const }) };
  const amendment = await amendmentOf(peers, session, change);
  if (verdict === "once" || leaves)
    return { kind: "answer", answer: { ...answer, verdict: "once", authority: amendment.authority } };
  return { kind: "answer", answer, amendment };
}

/** The person may be at a terminal with other settings than the Run's, so no ban of the Run's is lifted. */
function grantsOf(options: RunOptions, { state }: Session): Partial<RunOptions> {
  const { allow, grants, addDirs, reveal, domains, commands, sockets, writable } = options;
  const { policy: before = Policy.create(), domains: typed = [] } = steerable(state).settings.options ?? {};
  const { container, forwardPorts, passedVariables } = before;
  const policy = { ...required(options.policy, "the policy"), container, forwardPorts, passedVariables };
  for (const bans of ["denyRead", "denyWrite", "denyCommands", "sensitive"] as const)
    policy[bans] = [...new Set([...before[bans], ...policy[bans]])];
  const listed = before.hosts?.names.filter((name) => !typed.includes(name));
  if (listed && (listed.length > 0 || typed.length === 0)) policy.hosts ??= { names: listed };
  return { allow, grants, policy, addDirs, reveal, domains, commands, sockets, writable };
}

async function amendmentOf(
  { broker, executor }: Pick<Peers, "broker" | "executor">,
  session: Session,
  change: Partial<RunOptions>,
): Promise<RunAmended> {
  const { settings } = steerable(session.state);
  const { id, parent } = session.summary;
  if (parent) throw new Refusal(`Session ${id} is a child, and has only what ${parent} has. Change that there.`);
  const options = { ...required(settings.options, "options"), ...change };
  const { workspace } = session.summary;
  // Only for its refusal of a place that no Run is given.
  await persist(() => executor.describe({ workspace, policy: options.policy }));
  const authority = await authorityFor(broker, settings.worktree || workspace, options);
  const now = steerable(session.state).settings;
  if (now.request !== settings.request) throw new Refusal("The Session has no live Run to steer.", "over");
  if (now !== settings) return amendmentOf({ broker, executor }, session, change);
  return { options, authority, briefing: briefing(options, settings.options, []) };
}
