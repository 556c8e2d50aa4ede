// Turns a client's request into the input that starts a Run: leases from the broker, tools and
// checks from the executor. Whatever is refused here is refused before anything is stored.
import { isDeepStrictEqual } from "node:util";
import type { Attached, Description } from "../proto/gen/qi/v1/executor.ts";
import type { DriveRequest } from "../proto/gen/qi/v1/kernel.ts";
import type { Authority, RunOptions, SessionRef } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";
import { briefing, canAsk, granted, offeredTools, RESUME_PROMPT, recollection, systemText } from "./context/prompt.ts";
import type { Input } from "./core/record.ts";
import type { Body } from "./core/state.ts";
import type { Peers } from "./peers.ts";
import { recalledFor } from "./recall/history.ts";
import { memoriesFor } from "./recall/memory.ts";
import type { Session } from "./session.ts";
import { ownSpecs } from "./tools/calls.ts";

const GRANTABLE = ["write", "verify", "network", "execute", "background", "delegate"] as const;

export interface Equipment {
  options: RunOptions;
  authority: Authority;
  description: Description;
  /** Empty if the Run works in the workspace itself. */
  worktree: string;
}

export async function equip(
  { broker, executor }: Peers,
  request: DriveRequest,
  worktree: string,
  signal: AbortSignal,
  hasChecks = false,
): Promise<Equipment> {
  const { workspace, supplies } = request;
  const options = required(request.options, "options");
  const { verify, sandbox, policy } = options;
  if (options.maxSteps < 1 || options.maxActionsPerStep < 1)
    throw new Refusal("A Run needs a budget of Steps and calls.");
  const authority = await authorityFor(broker, worktree || workspace, options, signal);
  const startsCommands = granted(authority, "execute") || granted(authority, "verify");
  const wanted = {
    workspace,
    environment: supplies?.environment,
    verify,
    policy,
    capabilities: GRANTABLE.filter((capability) => canAsk(options) || granted(authority, capability)),
    discoverChecks: (granted(authority, "verify") || canAsk(options)) && !hasChecks,
    sandbox: startsCommands || sandbox === "docker" ? sandbox : undefined,
  };
  return {
    options,
    authority,
    worktree,
    description: await persist(() => executor.describe(wanted, { signal }), signal),
  };
}

export function authorityFor(
  broker: Peers["broker"],
  workspace: string,
  options: RunOptions,
  signal?: AbortSignal,
): Promise<Authority> {
  return persist(() => broker.issue({ ...options, workspace, checks: options.verify }, { signal }), signal);
}

/** What opens a Session's log, if it is new. */
export function creation(session: Session, workspace: string): Body[] {
  if (session.seq === 0) return [{ $case: "sessionCreated", value: { workspace } }];
  if (session.summary.workspace === workspace) return [];
  throw new Refusal(`Session ${session.ref.id} works in ${session.summary.workspace}, not in ${workspace}.`);
}

export async function readyWorktree(
  { executor }: Peers,
  session: SessionRef,
  { workspace: origin, options, supplies }: DriveRequest,
  workspace: string,
  open: boolean,
  signal: AbortSignal,
): Promise<void> {
  const scope = { ...supplies, session, workspace, origin, policy: options?.policy };
  await persist(() => (open ? executor.refreshWorktree : executor.openWorktree)(scope, { signal }), signal);
}

export async function startInput(
  session: Session,
  request: DriveRequest,
  equipment: Equipment,
  attached: Attached[],
): Promise<Input> {
  const { workspace, resume } = request;
  const { options, authority, description, worktree } = equipment;
  const preamble = creation(session, workspace);
  const checkpoint = {
    system: systemText(workspace, description.platform, authority, canAsk(options)),
    tools: [...offeredTools(description.tools, authority, canAsk(options)), ...ownSpecs(options)],
  };
  if (!isDeepStrictEqual(checkpoint, session.checkpoint))
    preamble.push({ $case: "contextCheckpointed", value: checkpoint });
  const earlier = session.state.run;
  if (request.accept && earlier?.ended?.reason !== "review")
    throw new Refusal("The Run is not waiting for a review. Leave out --accept.");
  // Found again, a resumed Run's checks would be whatever the model had made of the project.
  const same =
    resume && earlier?.settings.checks.length && isDeepStrictEqual(earlier.settings.options?.verify, options.verify);
  const checks = same ? earlier.settings.checks : description.checks;
  const memories = options.memory ? await memoriesFor(session.place, request.prompt, session.ledger.memories) : [];
  const settings = {
    memories,
    recalled: recollection(memories, await recalledFor(session, request.prompt)),
    request: request.request,
    prompt: request.prompt || (resume ? RESUME_PROMPT : ""),
    briefing: briefing(options, earlier?.settings.options, checks),
    checks,
    options,
    authority,
    errand: undefined,
    accepts: request.accept,
    worktree,
    attachments: attached.map(({ text }) => text),
    images: attached.flatMap(({ image }) => image ?? []),
    deadlineMs: options.maxTimeMs && Date.now() + options.maxTimeMs,
  };
  return { kind: "start", settings, resume, preamble };
}
