// Builds the start of a Run in which the model has a task: its system text, tools, checks, memories and briefing.
import { isDeepStrictEqual } from "node:util";
import { refusal } from "../../proto/domain/problems/index.ts";
import { type ContextCheckpointed, type HookCall, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Attached } from "../../proto/gen/qi/v1/executor.ts";
import { Extensions, type Hook } from "../../proto/gen/qi/v1/extensions.ts";
import type { DriveRequest } from "../../proto/gen/qi/v1/kernel.ts";
import type { Check } from "../../proto/gen/qi/v1/types.ts";
import { writeExtensionTexts } from "../context/extensions.ts";
import { writeOverview } from "../context/overview.ts";
import { chooseOfferedTools, isDoneByPatch, writeRecollection, writeSystemText } from "../context/prompt.ts";
import { writeBriefing } from "../core/briefing.ts";
import { canAskForGrants } from "../core/grants.ts";
import type { Input } from "../core/inputs.ts";
import { describeBranchSwitch, RESUME_PROMPT } from "../core/notes-to-model.ts";
import { chooseMemories } from "../recall/memory.ts";
import { recallForPrompt } from "../recall/search.ts";
import { findObjectedWork, listUndelivered, workIsNotDone } from "../session/deliveries.ts";
import type { Session } from "../session/session.ts";
import { NOTE_ON_NO_SCHEMA, noteOnSchema } from "../step/output-schema.ts";
import { offerKernelTools } from "../tools/calls.ts";
import { openBestOfRun } from "./kinds/best-of.ts";
import { openGoalRun } from "./kinds/goal.ts";
import type { Opening, OpeningRequest } from "./kinds/opening.ts";
import { openPlanRun } from "./kinds/plan.ts";
import { openPromptRun } from "./kinds/prompt.ts";
import { openWorkflowRun } from "./kinds/workflow.ts";
import { findResumedRun } from "./resume.ts";
import { creationEvents, type InternalRunOptions, type RunSetup } from "./setup.ts";

export async function startModelRun(
  session: Session,
  request: DriveRequest,
  setup: RunSetup,
  attached: Attached[],
  internal: InternalRunOptions,
): Promise<Input> {
  const { options, authority, worktree } = setup;
  const resumed = findResumedRun(session, request);
  const foundChecks = internal.checks ?? withUndeliveredWork(chooseChecks(setup, resumed), session, setup);
  const opening = openRun({ session, request, authority, checks: foundChecks });
  const { prompt, resume, startsAfresh, events = [], note = internal.note } = opening;
  const { checks = foundChecks, kind } = opening.settings;

  const deliversUnchecked = setup.delivery && authority.mode === "agent" && checks.length === 0;
  const objected = deliversUnchecked ? findObjectedWork(session.history) : undefined;
  if (objected && !(request.resume && objected === session.history.lastModelRun))
    throw workIsNotDone(session.ref.id, objected);

  const outputSchema = request.outputSchema || resumed?.outputSchema;
  const hasOneAnswer = kind?.$case !== "workflow" && kind?.$case !== "bestOf" && authority.mode !== "plan";
  if (outputSchema && !hasOneAnswer) throw refusal("schemaNeedsOneAnswer");
  const told = startsAfresh ? undefined : session.history.lastModelRun?.settings;
  const toldOptions = told?.options;
  const overview = toldOptions ? "" : await describeSurroundings(setup);
  const schemaNote = outputSchema ? await noteOnSchema(outputSchema) : told?.outputSchema && NOTE_ON_NO_SCHEMA;
  // A worktree has a HEAD of its own, which the user's switch does not move.
  const toldBranch = toldOptions && !worktree && session.state.run?.branch;
  const { branch } = setup.description;
  const branchNote = toldBranch && branch && toldBranch !== branch && describeBranchSwitch(toldBranch, branch);
  const notes = [overview, branchNote, note, schemaNote].filter(Boolean).join("\n");

  const preamble = creationEvents(session, request.workspace, internal);
  const checkpoint = makeCheckpoint(request.workspace, setup);
  if (kind?.$case !== "bestOf" && !isDeepStrictEqual(checkpoint, session.checkpoint))
    preamble.push({ $case: "contextCheckpointed", value: checkpoint });

  const toldMemories = startsAfresh ? new Map() : session.ledger.memories;
  const memories = options.memory ? await chooseMemories(session.memoryOwner, prompt, toldMemories) : [];
  const excerpts = startsAfresh ? [] : await recallForPrompt(session, prompt);
  const settings = RunStarted.create({
    request: request.request,
    prompt: prompt || (request.resume ? RESUME_PROMPT : ""),
    briefing: writeBriefing(options, toldOptions, checks, notes),
    memories,
    recalled: writeRecollection(memories, excerpts),
    attachments: attached.map(({ text }) => text),
    images: attached.flatMap(({ image }) => image ?? []),
    openingReads: request.mentionedPaths.map((path) => ({ tool: "read", arguments: JSON.stringify({ path }) })),
    outputSchema,
    checks,
    hooks: options.extensions?.hooks.map(toHookCall),
    options,
    authority,
    worktree,
    branch,
    delivery: setup.delivery,
    byKernel: Boolean(internal.parent || internal.watcher),
    deadlineMs: options.maxTimeMs && Date.now() + options.maxTimeMs,
    ...opening.settings,
  });
  return { kind: "start", settings, resume, preamble: [...preamble, ...events] };
}

async function describeSurroundings({
  options,
  authority,
  description,
  worktree,
  getOverview,
}: RunSetup): Promise<string> {
  // The overview is of the user's own directory, and a worktree has a HEAD of its own.
  const branch = worktree ? "" : description.branch;
  const now = new Date();
  const today = new Date(Date.UTC(now.getFullYear(), now.getMonth(), now.getDate())).toISOString().slice(0, 10);
  return writeOverview({ overview: await getOverview(), branch, options, authority, today });
}

function openRun(opening: OpeningRequest): Opening {
  const { kind, accept } = opening.request;
  if (kind?.$case === "plan") return openPlanRun(opening, kind.value);
  if (kind?.$case === "goal") return openGoalRun(opening, kind.value);
  if (accept && opening.session.state.run?.ended?.reason !== "review") throw refusal("nothingToAccept");
  if (accept && opening.session.summary.outcome?.isUndone) throw refusal("changesAreGone");
  if (kind?.$case === "workflow") return openWorkflowRun(opening, kind.value);
  if (kind?.$case === "bestOf") return openBestOfRun(opening, kind.value);
  return openPromptRun(opening);
}

/**
 * A resumed Run keeps its checks, because inferring them again would read project files that the model may have
 * changed.
 */
function chooseChecks({ options, description }: RunSetup, resumed: RunStarted | undefined): Check[] {
  const hasSameFlags = isDeepStrictEqual(resumed?.options?.verify, options.verify) && !options.noVerify;
  const keepsChecks = resumed?.checks.length && hasSameFlags;
  return keepsChecks ? resumed.checks.map((check) => ({ ...check, onRequest: false })) : description.checks;
}

/** The Run would also deliver what earlier Runs have changed, so its checks run even if it changes nothing itself. */
function withUndeliveredWork(checks: Check[], { history }: Session, { delivery, authority }: RunSetup): Check[] {
  const undelivered = delivery && authority.mode === "agent" ? listUndelivered(history, delivery.branch) : [];
  return undelivered.some((each) => each.hasSourceChanges)
    ? checks.map((check) => ({ ...check, always: true }))
    : checks;
}

/** Returns the system text and the tools, with which every prompt opens. */
function makeCheckpoint(workspace: string, { options, authority, description }: RunSetup): ContextCheckpointed {
  const { extensions = Extensions.create() } = options;
  const all = [...description.tools, ...offerKernelTools(options)];
  const listed = all.filter(({ name }) => options.tools.every(({ names }) => names.includes(name)));
  const tools = chooseOfferedTools(listed, authority, options);
  const system = writeSystemText(workspace, description, authority, canAskForGrants(options), extensions.systemPrompt);
  return { system: [system, ...writeExtensionTexts(extensions, tools, description.servers)].join("\n\n"), tools };
}

/** A hook for a tool whose work a patch can do also sees patches, or one would get past a guard. */
function toHookCall({ when, ...args }: Hook): HookCall {
  const tools = args.tools.some(isDoneByPatch) ? [...args.tools, "apply_patch"] : args.tools;
  return { when, tools, call: { id: "", tool: "hook", arguments: JSON.stringify(args) } };
}
