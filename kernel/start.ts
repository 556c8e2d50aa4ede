// Turns a client's request into the input that starts a Run: leases from the broker, tools and
// checks from the executor. Whatever is refused here is refused before anything is stored.
import { isDeepStrictEqual } from "node:util";
import { RunStarted } from "../proto/gen/qi/v1/events.ts";
import type { Attached, Description } from "../proto/gen/qi/v1/executor.ts";
import { Extensions } from "../proto/gen/qi/v1/extensions.ts";
import type { DriveRequest } from "../proto/gen/qi/v1/kernel.ts";
import type { Authority, Check, RunOptions } from "../proto/gen/qi/v1/types.ts";
import { persist } from "../proto/runtime/connect.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";
import { extensionTexts } from "./context/extensions.ts";
import {
  briefing,
  canAsk,
  granted,
  obtainable,
  offeredTools,
  RESUME_PROMPT,
  recollection,
  systemText,
} from "./context/prompt.ts";
import { attempting } from "./control/best-of.ts";
import { pursuing } from "./control/goal.ts";
import { reviewing } from "./control/plan.ts";
import { courseToResume, coursing } from "./control/workflow.ts";
import type { Input } from "./core/record.ts";
import type { Body } from "./core/state.ts";
import type { Peers } from "./peers.ts";
import { recalledFor } from "./recall/history.ts";
import { memoriesFor } from "./recall/memory.ts";
import { schemaNote } from "./schema/answer.ts";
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

/** What only the kernel can ask for, in a Run that it starts itself. */
export interface Own {
  parent?: string;
  watcher?: string;
  /** In place of what the options would be issued. */
  authority?: Authority;
  checks?: Check[];
  /** The parent's worktree, if it has one. The Run works there, or in a copy of that. */
  source?: string;
  /** What the runtime tells the model beside the prompt. */
  note?: string;
  attach?(): Promise<Attached[]>;
  /** For a command. */
  timeoutMs?: number;
}

/** How a plan, a goal, a workflow or a best-of-N shapes the Run that it starts. */
export interface Opening {
  prompt: string;
  resume: boolean;
  /** Committed with its start. */
  events?: Body[];
  /** It starts with none of the conversation. */
  afresh?: boolean;
  note?: string;
  settings?: Partial<RunStarted>;
}

export async function equip(
  { broker, executor }: Peers,
  request: DriveRequest,
  worktree: string,
  signal: AbortSignal,
  hasChecks = false,
  given?: Authority,
): Promise<Equipment> {
  const { workspace, supplies } = request;
  const options = required(request.options, "options");
  const { verify, sandbox, policy } = options;
  if (options.maxSteps < 1 || options.maxActionsPerStep < 1)
    throw new Refusal("A Run needs a budget of Steps and calls.");
  // Asking for attempts is the grant to start them. No model is called in that Run itself.
  const asked = request.bestOf ? { ...options, allow: [...options.allow, "delegate" as const] } : options;
  const authority = given ?? (await authorityFor(broker, worktree || workspace, asked, signal));
  const startsCommands = granted(authority, "execute") || granted(authority, "verify") || granted(authority, "hook");
  // Attempts cannot ask, so a check that is not granted would fail them all.
  const canCheck = request.bestOf ? granted(authority, "verify") : obtainable(options, authority, "verify");
  const wanted = {
    workspace,
    environment: supplies?.environment,
    verify,
    policy,
    extensions: options.extensions,
    capabilities: GRANTABLE.filter((capability) => obtainable(options, authority, capability)),
    discoverChecks: canCheck && !hasChecks,
    kind: sandbox,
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
  const hooks = options.extensions?.hooks.map(({ command }) => command);
  return persist(() => broker.issue({ ...options, workspace, checks: options.verify, hooks }, { signal }), signal);
}

/** What opens a Session's log, if it is new. */
export function creation(session: Session, workspace: string, { parent = "", watcher = "" }: Own): Body[] {
  if (session.seq === 0) return [{ $case: "sessionCreated", value: { workspace, parent, watcher } }];
  if (session.summary.workspace === workspace) return [];
  throw new Refusal(`Session ${session.ref.id} works in ${session.summary.workspace}, not in ${workspace}.`);
}

/** The Run whose work a request carries on. */
export function carriedOn({ state, history }: Session, { resume, goal }: DriveRequest): RunStarted | undefined {
  const last = history.stretches.findLast(({ settings }) => !settings.errand);
  if (resume && !goal && last && !history.isInConversation(last.firstSeq))
    throw new Refusal(
      `Run ${last.settings.run} was rewound, so there is nothing to resume. Give a new prompt, or use qi redo.`,
    );
  return resume ? (goal ? history.pursuing : state.run?.settings) : undefined;
}

export async function startInput(
  session: Session,
  request: DriveRequest,
  equipment: Equipment,
  attached: Attached[],
  own: Own,
): Promise<Input> {
  const { options, authority, description, worktree } = equipment;
  const carried = carriedOn(session, request);
  // Found again, a resumed Run's checks would be whatever the model had made of the project.
  const same = carried?.checks.length && isDeepStrictEqual(carried.options?.verify, options.verify);
  const found =
    own.checks ?? (same ? carried.checks.map((check) => ({ ...check, onRequest: false })) : description.checks);
  const opening = openingOf(session, request, authority, found);
  const { prompt, resume, afresh, events = [], note = own.note } = opening;
  const checks = opening.settings?.checks ?? found;
  const outputSchema = request.outputSchema || carried?.outputSchema;
  if (outputSchema && (opening.settings?.course || request.bestOf || authority.mode === "plan"))
    throw new Refusal("An output schema is for one answer, so not for Plan mode, a workflow or --best-of.");
  const notes = [note, outputSchema ? await schemaNote(outputSchema) : ""].filter(Boolean).join("\n");
  const all = [...description.tools, ...ownSpecs(options)].filter(({ name }) =>
    options.tools.every(({ names }) => names.includes(name)),
  );
  const tools = offeredTools(all, authority, options);
  const { extensions = Extensions.create() } = options;
  const base = systemText(request.workspace, description.platform, authority, canAsk(options), extensions.systemPrompt);
  const checkpoint = { system: [base, ...extensionTexts(extensions, tools, description.servers)].join("\n\n"), tools };
  const preamble = creation(session, request.workspace, own);
  if (!request.bestOf && !isDeepStrictEqual(checkpoint, session.checkpoint))
    preamble.push({ $case: "contextCheckpointed", value: checkpoint });
  const told = afresh ? new Map() : session.ledger.memories;
  const memories = options.memory ? await memoriesFor(session.place, prompt, told) : [];
  const settings = RunStarted.create({
    memories,
    recalled: recollection(memories, afresh ? [] : await recalledFor(session, prompt)),
    request: request.request,
    prompt: prompt || (request.resume ? RESUME_PROMPT : ""),
    briefing: briefing(options, afresh ? undefined : session.history.lastOfModel?.settings.options, checks, notes),
    outputSchema,
    checks,
    hooks: extensions.hooks.map(({ when, tools, ...hook }) => ({
      when,
      tools,
      call: { tool: "hook", arguments: JSON.stringify(hook) },
    })),
    options,
    authority,
    worktree,
    attachments: attached.map(({ text }) => text),
    images: attached.flatMap(({ image }) => image ?? []),
    deadlineMs: options.maxTimeMs && Date.now() + options.maxTimeMs,
    ...opening.settings,
  });
  return { kind: "start", settings, resume, preamble: [...preamble, ...events] };
}

function openingOf(session: Session, request: DriveRequest, authority: Authority, checks: Check[]): Opening {
  const { plan, goal, bestOf, prompt, resume, accept } = request;
  const course = goal ? undefined : courseToResume(session, request);
  const workflow = course?.workflow ?? request.workflow;
  if ([plan, goal, bestOf, workflow].filter(Boolean).length > 1)
    throw new Refusal("A Run is one of these at most: a plan's, a goal's, a workflow's or --best-of. Leave one out.");
  if (plan) return reviewing(session, request);
  if (goal) return pursuing(session, request, authority, checks);
  if (accept && session.state.run?.ended?.reason !== "review")
    throw new Refusal("The Run is not waiting for a review. Leave out --accept.");
  if (workflow) return coursing(request, workflow, course, checks);
  return bestOf
    ? attempting(session, request, bestOf, authority)
    : { prompt, resume, settings: { acceptsChanges: accept } };
}
