// What the user changes in a live Run: its model, its mode and its grants.
import { pickModelChoice } from "../../proto/domain/model-in-use.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { RunAmended } from "../../proto/gen/qi/v1/events.ts";
import type { AmendRequest, AnswerRequest } from "../../proto/gen/qi/v1/kernel.ts";
import { Policy, type RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { required } from "../../proto/sys/errors.ts";
import { writeBriefing } from "../core/briefing.ts";
import type { Input } from "../core/inputs.ts";
import { requireSteerableRun } from "../core/questions.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session/session.ts";
import { issueAuthority } from "./setup.ts";

const BANS = ["denyRead", "denyWrite", "denyCommands", "sensitive"] as const;

export async function prepareAmendment(peers: Peers, session: Session, request: AmendRequest): Promise<Input> {
  const options = required(request.options, "options");
  const { keySlot, mode } = options;
  session.secrets.add(request.secrets);
  const grants = options.policy ? mergeGrants(options, session) : {};
  // A request without a key slot brings no key, and so no new model.
  const newModel = keySlot ? pickModelOptions(options) : {};
  return { kind: "amend", amendment: await issueAmendment(peers, session, { ...grants, mode, ...newModel }) };
}

/** Returns the options that change together when a Run gets another model. */
export function pickModelOptions(options: RunOptions): Partial<RunOptions> {
  return { ...pickModelChoice(options), baseUrl: options.baseUrl, keySlot: options.keySlot };
}

export async function prepareAnswer(peers: Peers, session: Session, request: AnswerRequest): Promise<Input> {
  const { action, verdict, text, options } = request;
  const answer = { action, verdict, text, authority: undefined };
  const isApproval = verdict === "once" || verdict === "session" || verdict === "project";
  if (!isApproval)
    return { kind: "answer", answer: { ...answer, verdict: verdict === "replied" ? verdict : "refused" } };

  const asked = requireSteerableRun(session.state).actions.find(({ id }) => id === action)?.asked;
  const change = mergeGrants(required(options, "options"), session);
  // Only the Action that asked for it leaves the sandbox, whatever the client says.
  const leavesSandbox = asked?.wants?.unsandboxed ?? false;
  if (leavesSandbox) change.sandbox = "host";
  const amendment = await issueAmendment(peers, session, change);
  if (verdict === "once" || leavesSandbox)
    return { kind: "answer", answer: { ...answer, verdict: "once", authority: amendment.authority } };
  return { kind: "answer", answer, amendment };
}

/** The user may be at a terminal with other settings than the Run's, so none of the Run's bans is lifted. */
function mergeGrants(options: RunOptions, { state }: Session): Partial<RunOptions> {
  const { allow, grants, addDirs, reveal, domains, commands, sockets, writable } = options;
  const { policy: before = Policy.create(), domains: hostsFromFlags = [] } =
    requireSteerableRun(state).settings.options ?? {};
  const { container, forwardPorts, passedVariables } = before;
  const policy = { ...required(options.policy, "the policy"), container, forwardPorts, passedVariables };
  for (const ban of BANS) policy[ban] = [...new Set([...before[ban], ...policy[ban]])];
  // An allow-list that came from a file of settings is a ban on all other hosts.
  const hostsFromFiles = before.hosts?.names.filter((name) => !hostsFromFlags.includes(name));
  if (hostsFromFiles && (hostsFromFiles.length > 0 || hostsFromFlags.length === 0))
    policy.hosts ??= { names: hostsFromFiles };
  return { allow, grants, policy, addDirs, reveal, domains, commands, sockets, writable };
}

async function issueAmendment(peers: Peers, session: Session, change: Partial<RunOptions>): Promise<RunAmended> {
  const { settings } = requireSteerableRun(session.state);
  const { id, parent, workspace } = session.summary;
  if (parent) throw refusal("childCannotBeAmended", { session: id, parent });
  const options = { ...required(settings.options, "options"), ...change };
  // The executor validates the new policy, and refuses paths that no Run may be given.
  await retryWhileUnavailable(() => peers.executor.describe({ workspace, policy: options.policy }));
  const authority = await issueAuthority(peers.broker, settings.worktree || workspace, options);

  const settingsNow = requireSteerableRun(session.state).settings;
  if (settingsNow.request !== settings.request) throw refusal("noRunToSteer", {}, "over");
  // Another amendment was committed meanwhile, so this one is retried on top of it.
  if (settingsNow !== settings) return issueAmendment(peers, session, change);
  return { options, authority, briefing: writeBriefing(options, settings.options, []) };
}
