// Gathers what a Run needs before it can start: its authority from the broker, and its tools and checks from the
// executor. Whatever is refused here is refused before anything is stored.
import type { EventBody } from "../../proto/domain/events.ts";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { DeliveryPlan } from "../../proto/gen/qi/v1/events.ts";
import type { Attached, Description, Overview } from "../../proto/gen/qi/v1/executor.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import type { Authority, Check, RunOptions } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { Refusal, required } from "../../proto/sys/errors.ts";
import { isGranted, isObtainable } from "../core/grants.ts";
import type { Peers } from "../peers.ts";
import type { Session } from "../session/session.ts";

const GRANTABLE = ["write", "verify", "network", "execute", "background", "delegate"] as const;

export interface RunSetup {
  options: RunOptions;
  authority: Authority;
  description: Description;
  /** It is empty if the Run works in the workspace itself. */
  worktree: string;
  delivery: DeliveryPlan | undefined;
  /** Asks the executor at the first call only. */
  getOverview(): Promise<Overview>;
}

/** What only the kernel can ask for, in a Run that it starts itself for a child or a watcher. */
export interface InternalRunOptions {
  parent?: string;
  watcher?: string;
  /** It takes the place of what the broker would issue for the options. */
  authority?: Authority;
  checks?: Check[];
  /** The parent's worktree, if it has one. The Run works there, or in a copy of that. */
  parentWorktree?: string;
  /** What the runtime tells the model beside the prompt. */
  note?: string;
  attach?(): Promise<Attached[]>;
  commandTimeoutMs?: number;
}

interface SetupTerms {
  worktree?: string;
  /** The Run already has its checks, so the executor need not look for any. */
  hasChecks?: boolean;
  /** The Run begins a conversation, so its overview of the workspace will be wanted. */
  expectsOverview?: boolean;
  authority?: Authority;
}

export async function setUpRun(
  { broker, executor }: Peers,
  request: DriveRequest,
  terms: SetupTerms,
  signal: AbortSignal,
): Promise<RunSetup> {
  const { workspace, credentials } = request;
  const { worktree = "", hasChecks = false } = terms;
  const options = required(request.options, "options");
  if (options.maxSteps < 1 || options.maxActionsPerStep < 1)
    throw new Refusal("A Run needs a budget of Steps and calls.");
  const place = { workspace, environment: credentials?.environment, policy: options.policy };
  let overview: Promise<Overview> | undefined;
  const getOverview = (): Promise<Overview> => {
    overview ??= retryWhileUnavailable(() => executor.getOverview(place, { signal }), signal);
    return overview;
  };
  // git takes a while, so it is asked first. A failure is met where the answer is used.
  if (terms.expectsOverview) getOverview().catch(() => {});
  // The user asked for a best-of-N's attempts, so starting them needs no approval. The model makes no call in that Run
  // itself.
  const isBestOf = request.kind?.$case === "bestOf";
  const asked: RunOptions = isBestOf ? { ...options, allow: [...options.allow, "delegate"] } : options;
  const authority = terms.authority ?? (await issueAuthority(broker, worktree || workspace, asked, signal));
  const startsCommands = (["execute", "verify", "hook"] as const).some((capability) =>
    isGranted(authority, capability),
  );
  // Attempts cannot ask the user, so a check that is not granted would fail them all.
  const canCheck = isBestOf ? isGranted(authority, "verify") : isObtainable(options, authority, "verify");
  const wanted = {
    ...place,
    verify: options.verify,
    extensions: options.extensions,
    capabilities: GRANTABLE.filter((capability) => isObtainable(options, authority, capability)),
    discoverChecks: canCheck && !hasChecks && !options.noVerify,
    kind: options.sandbox,
    sandbox: startsCommands || options.sandbox === "docker" ? options.sandbox : undefined,
  };
  const description = await retryWhileUnavailable(() => executor.describe(wanted, { signal }), signal);
  const delivery = options.commit ? await planDelivery(executor, request, options, signal) : undefined;
  return { options, authority, worktree, description, delivery, getOverview };
}

async function planDelivery(
  executor: Peers["executor"],
  { workspace, credentials }: DriveRequest,
  { branch, remote, pullRequest, policy }: RunOptions,
  signal: AbortSignal,
): Promise<DeliveryPlan> {
  const scope = {
    workspace,
    origin: workspace,
    policy,
    environment: credentials?.environment,
    withheld: credentials?.withheld,
  };
  const destination = { branch, remote, pullRequest };
  const call = await retryWhileUnavailable(() => executor.planDelivery({ scope, ...destination }, { signal }), signal);
  return { ...destination, call };
}

export function issueAuthority(
  broker: Peers["broker"],
  workspace: string,
  options: RunOptions,
  signal?: AbortSignal,
): Promise<Authority> {
  const hooks = options.extensions?.hooks.map(({ command }) => command);
  const request = { ...options, workspace, checks: options.verify, hooks, deliveryBranch: options.branch };
  return retryWhileUnavailable(() => broker.issue(request, { signal }), signal);
}

/** Returns the event that opens a new Session's log. An existing Session needs none, but has to be in that workspace. */
export function creationEvents(
  session: Session,
  workspace: string,
  { parent = "", watcher = "" }: InternalRunOptions = {},
): EventBody[] {
  if (session.seq === 0) return [{ $case: "sessionCreated", value: { workspace, parent, watcher } }];
  const actual = session.summary.workspace;
  if (actual !== workspace) throw refusal("sessionElsewhere", { session: session.ref.id, actual, asked: workspace });
  return [];
}
