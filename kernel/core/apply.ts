// How each event changes the state. To load a Session is to fold its log through `apply`.
import type { EventBody } from "../../proto/domain/events.ts";
import { foldModelInUse } from "../../proto/domain/model-in-use.ts";
import { asKind, isScripted, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type {
  ContextCompacted,
  PlanReviewed,
  RunAmended,
  RunEnded,
  RunStarted,
  StepCompleted,
  StepStarted,
} from "../../proto/gen/qi/v1/events.ts";
import {
  type Check,
  type Todo,
  type ToolCall,
  type ToolSpec,
  Usage,
  type WorkspaceDiff,
} from "../../proto/gen/qi/v1/types.ts";
import { applyActionDecided, applyActionProposed, applyActionReconciled, applyActionSettled } from "./apply-actions.ts";
import { applyModelPaused, applyModelSwitched, applyStepResumed, applyStepRetried, endOutage } from "./apply-waits.ts";
import { addSpending } from "./budgets.ts";
import { noteOnAcceptance, noteOnEnding } from "./checks/notes.ts";
import { carryResultsForward, forgetFailures, withChangesAccepted } from "./checks/progress.ts";
import { noteOnBranch, noteOnReply, PLAN_REJECTED } from "./notes-to-model.ts";
import {
  type ActionState,
  FIRST_TRY,
  INITIAL,
  isOpenTodo,
  mustReturnToTodos,
  NEVER_SENT_BACK,
  type RunState,
  type State,
} from "./state.ts";
import { addNote, requireLiveRun, updateAction, updateModelCall, updateRun } from "./state-updates.ts";
import { COMPLETED, failed, hasDoneItsWork } from "./stops.ts";

export function apply(before: State, body: EventBody): State {
  const state = applyEvent(before, body);
  const model = foldModelInUse(before.model, body);
  return model === before.model ? state : { ...state, model };
}

function applyEvent(state: State, body: EventBody): State {
  switch (body.$case) {
    // These matter only to other folds.
    case "sessionCreated":
    case "sessionRenamed":
    case "secretMasked":
    case "stepReminded":
    case "compactionRequested":
    case "memoryRecorded":
    case "childStarted":
    case "childWaited":
    case "evidenceRecorded":
      return state;

    case "sessionForked":
      return { ...state, goal: undefined };
    case "goalStarted":
    case "goalContinued":
    case "goalStopped":
    case "goalResumed":
      return { ...state, goal: body.value };
    case "planRevised":
      return { ...state, plan: body.value };
    case "planReviewed":
      return applyPlanReviewed(state, body.value);
    case "todosUpdated":
      return applyTodos(state, body.value.todos);
    case "contextCheckpointed":
      return { ...state, concurrentTools: concurrentToolsAmong(body.value.tools) };
    case "contextCompacted":
      return applyCompaction(state, body.value);
    case "contextRewound": {
      const { notes, openTodos, closedTodos, plan, goal } = body.value;
      return { ...state, notes, todos: { open: openTodos, closed: closedTodos }, plan, goal };
    }
    case "contextOverflowed":
      return updateModelCall(state, {
        wait: undefined,
        overflows: (requireLiveRun(state).modelCall?.overflows ?? 0) + 1,
      });

    case "runStarted": {
      const runBeforeOperation = isUserOperation(body.value) ? state.run : undefined;
      return { ...beginRun(state, body.value), runCount: state.runCount + 1, runBeforeOperation };
    }
    case "runResumed":
      return addNote(beginRun(state, body.value, state.run), noteOnAcceptance(state.run, body.value));
    case "runSteered":
      return updateRun(addNote(state, body.value.text), { hasAnswered: false });
    case "runAmended":
      return applyAmendment(state, body.value);
    case "runStopping":
      return updateRun(state, { stopping: body.value, modelCall: undefined });
    case "runEnded":
      return applyRunEnded(state, body.value);

    case "stepStarted":
      return applyStepStarted(state, body.value);
    case "stepRetried":
      return applyStepRetried(state, body.value);
    case "stepResumed":
      return applyStepResumed(state, body.value);
    case "modelPaused":
      return applyModelPaused(state, body.value);
    case "modelSwitched":
      return applyModelSwitched(state);
    case "stepCompleted":
      return applyStepCompleted(state, body.value);

    case "actionProposed":
      return applyActionProposed(state, body.value);
    case "actionDecided":
      return applyActionDecided(state, body.value);
    case "actionAsked":
      return updateAction(state, body.value.action, { asked: body.value });
    case "actionAnswered":
      return updateAction(state, body.value.action, { asked: undefined, authority: body.value.authority });
    case "actionStarted":
      return updateAction(state, body.value.action, { hasStarted: true });
    case "actionSettled":
      return applyActionSettled(state, body.value);
    case "actionReconciled":
      return applyActionReconciled(state, body.value);
    case "workspaceDiffed":
      return applyWorkspaceDiff(state, body.value);
    case "branchSwitched":
      return updateRun(addNote(state, noteOnBranch(body.value)), { branch: body.value.to });

    case "childEnded":
      return updateRun(state, addSpending(requireLiveRun(state), body.value));
    case "attemptChosen": {
      const run = requireLiveRun(state);
      const scriptedCalls = run.scriptedCalls?.concat(body.value.call ?? []);
      return updateRun(state, { ...addSpending(run, body.value), text: body.value.text, scriptedCalls });
    }
  }
}

/** A resumed Run keeps its totals and what it changed, and gets new budgets unless it is a continuation. */
function beginRun(state: State, settings: RunStarted, earlier?: RunState): State {
  const { continuation, options, authority } = settings;
  const steps = earlier?.steps ?? 0;
  const scriptedCalls = scriptedCallsOf(settings);
  const hadCompleted = hasDoneItsWork(earlier?.ended) && !asKind(settings, "workflow");
  // If the work is done and only has to be checked again or accepted, the Run goes straight to the gate.
  const hasAnswered = settings.acceptsChanges || hadCompleted;
  const wasWorkingOnTodos = !hasAnswered && earlier?.closedTodosWhenSentBack !== undefined;
  const run: RunState = {
    settings,
    amendmentCount: 0,
    steps,
    lastStep: continuation?.lastStep || steps + (options?.maxSteps ?? 0),
    usage: earlier?.usage ?? Usage.create(),
    costUsd: earlier ? earlier.costUsd : 0,
    spentUsd: continuation ? continuation.spentUsd : 0,
    spentTokens: continuation?.spentTokens ?? 0,
    scriptedCalls,
    modelCall: asKind(settings, "compact") && FIRST_TRY,
    hasReply: false,
    pauses: {},
    waitedMs: 0,
    branch: continuation ? (state.run?.branch ?? "") : settings.branch,
    closedTodosWhenSentBack: wasWorkingOnTodos ? NEVER_SENT_BACK : undefined,
    actions: [],
    hasAnswered,
    text: hasAnswered || scriptedCalls ? (earlier?.text ?? "") : "",
    cutReplies: 0,
    nonAnswers: [],
    mismatches: [],
    checks: earlier && isOnlyAccepted(settings, earlier) ? withChangesAccepted(earlier.checks) : {},
    timesSentBack: 0,
    lastEdit: "none",
    missing: [],
    isDiffOutdated: false,
    hasChangedFiles: earlier?.hasChangedFiles ?? false,
  };
  const startsWork = !isUserOperation(settings) && authority?.mode === "agent";
  return { ...state, run, plan: startsWork ? undefined : state.plan };
}

/** Whether the user has accepted a review and kept the checks, whose results then still count. */
function isOnlyAccepted({ acceptsChanges, checks }: RunStarted, earlier: RunState): boolean {
  const commandsOf = (all: readonly Check[]): string => JSON.stringify(all.map(({ command }) => command));
  return acceptsChanges && commandsOf(checks) === commandsOf(earlier.settings.checks);
}

function scriptedCallsOf(settings: RunStarted): ToolCall[] | undefined {
  if (!isScripted(settings)) return undefined;
  const call = asKind(settings, "bestOf")?.call;
  return call ? [call] : [];
}

/**
 * Every approval lapses, so an Action that has not started is decided again. A newly chosen model takes over the call
 * under way.
 */
function applyAmendment(state: State, { options, authority }: RunAmended): State {
  const { settings, amendmentCount, actions, modelCall, checks } = requireLiveRun(state);
  const forgetDecision = (action: ActionState): ActionState =>
    action.asked?.question ? action : { ...action, asked: undefined, authority: undefined };
  const hasNewModel = options?.keySlot !== settings.options?.keySlot;
  return updateRun(state, {
    settings: { ...settings, options, authority },
    amendmentCount: amendmentCount + 1,
    // The user may have granted what was lacking.
    refusal: undefined,
    checks: forgetFailures(checks, () => true),
    actions: actions.map(forgetDecision),
    modelCall: modelCall && hasNewModel ? FIRST_TRY : modelCall,
    ...(hasNewModel && { pauses: {}, waitedMs: 0 }),
  });
}

function applyRunEnded(state: State, ended: RunEnded): State {
  const live = requireLiveRun(state);
  if (!isUserOperation(live.settings)) return addNote(updateRun(state, { ended }), noteOnEnding(live, ended));
  const run = state.runBeforeOperation;
  const isNowDelivered = run?.ended?.reason === "delivery" && ended.delivery && ended.status === "completed";
  if (isNowDelivered)
    return { ...state, run: { ...run, ended: { ...run.ended, ...COMPLETED } }, runBeforeOperation: undefined };
  const wasReversed = run?.ended?.verified && asKind(live.settings, "undo")?.reverses && ended.status === "completed";
  const isOutdated = run && (wasReversed || ended.problem?.code === "appliedFilesDiffer");
  return { ...state, run: isOutdated ? { ...run, needsNewCheck: true } : run, runBeforeOperation: undefined };
}

function applyStepStarted(state: State, { step, sentBack }: StepStarted): State {
  const run = requireLiveRun(state);
  const closedTodosWhenSentBack = mustReturnToTodos(state, run) ? state.todos.closed : run.closedTodosWhenSentBack;
  return updateRun(
    { ...state, notes: [] },
    {
      steps: step,
      modelCall: FIRST_TRY,
      actions: [],
      closedTodosWhenSentBack,
      timesSentBack: sentBack === "not_done" ? run.timesSentBack + 1 : run.timesSentBack,
      lastEdit: sentBack === "untried" ? "asked" : run.lastEdit,
    },
  );
}

function applyStepCompleted(before: State, step: StepCompleted): State {
  const run = requireLiveRun(before);
  const state = addNote(before, noteOnReply(step));
  const nonAnswer = (["empty", "callAsText", "onlyCommentary"] as const).find((reason) => step[reason]);
  return updateRun(state, {
    modelCall: undefined,
    hasAnswered: state.notes.length === 0,
    text: run.cutReplies > 0 ? run.text + step.text : step.text,
    cutReplies: step.finish === "length" ? run.cutReplies + 1 : 0,
    nonAnswers: nonAnswer ? [...run.nonAnswers, nonAnswer] : [],
    mismatches: step.mismatch ? [...run.mismatches, step.mismatch] : run.mismatches,
    ...addSpending(run, step),
    ...endOutage(state, run),
  });
}

/** The model call goes on, with its retries anew, unless the compaction is all that the Run is for. */
function applyCompaction(before: State, compaction: ContextCompacted): State {
  const run = requireLiveRun(before);
  // Instruction files that a summary has replaced are told again when a call next reaches their directory.
  const toldInstructions = compaction.dropped > 0 ? [] : before.toldInstructions;
  const state = updateRun({ ...before, toldInstructions }, addSpending(run, compaction));
  if (!asKind(run.settings, "compact")) return updateModelCall(state, { wait: undefined });
  const stopping = compaction.problem ? failed("noSummary", { cause: compaction.problem }) : COMPLETED;
  return updateRun(state, { modelCall: undefined, stopping });
}

function applyPlanReviewed(state: State, { verdict }: PlanReviewed): State {
  switch (verdict) {
    case "accepted":
      return { ...state, plan: undefined, notes: [], todos: INITIAL.todos };
    case "rejected":
      return addNote({ ...state, plan: undefined }, PLAN_REJECTED);
    case "returned":
      return state;
  }
}

function applyTodos(state: State, all: readonly Todo[]): State {
  const open = all.filter(isOpenTodo).map(({ title }) => title);
  const todos = { open, closed: all.length - open.length };
  const closedTodosWhenSentBack = requireLiveRun(state).closedTodosWhenSentBack ?? NEVER_SENT_BACK;
  return updateRun({ ...state, todos }, { closedTodosWhenSentBack });
}

function applyWorkspaceDiff(state: State, workspaceDiff: WorkspaceDiff): State {
  const { manifest, incidental, problem } = workspaceDiff;
  const mayHaveChanged = (manifest !== "" && !incidental) || problem !== "";
  const run = requireLiveRun(state);
  const hasChangedFiles = run.hasChangedFiles || mayHaveChanged;
  const last = run.actions.at(-1);
  const finalRuns = run.actions.filter(({ check, files }) => check && check === last?.check && files === "final");
  const followsFinalRun = last !== undefined && last === finalRuns.at(-1);
  const checks = followsFinalRun
    ? carryResultsForward(run.checks, last.check, finalRuns.length > 1, run.workspaceDiff, workspaceDiff)
    : run.checks;
  return updateRun(state, { workspaceDiff, isDiffOutdated: false, hasChangedFiles, checks });
}

function concurrentToolsAmong(tools: readonly ToolSpec[]): string[] {
  return tools.filter(({ capability, inOrder }) => capability === "read" && !inOrder).map(({ name }) => name);
}
