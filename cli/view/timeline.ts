// Folds a Session's events into what is displayed. `add` returns the entries to append to the history, and the
// Timeline's fields hold the live state. Every front end draws from it.

import type { EventBody } from "../../proto/domain/events.ts";
import { stateProblem } from "../../proto/domain/problems/index.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type {
  ChildWaited,
  ContextCompacted,
  Event,
  ModelSwitched,
  RunStarted,
  StepCompleted,
  StepRetried,
} from "../../proto/gen/qi/v1/events.ts";
import type { Check, Preview, Result, Todo, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import { type ActionView, isSilent, OpenActions } from "../client/actions.ts";
import { describeProblem } from "../client/problem-words/index.ts";
import { type RunEnding, RunSummary } from "../client/run-summary.ts";
import { hasChanges } from "./changes.ts";
import { type Entry, notice, type StepEntry } from "./entries.ts";
import { findProgress } from "./progress.ts";
import { describeRewind } from "./rewinds.ts";
import { abbreviateNumber, formatDuration, formatTime } from "./text.ts";
import type { Phrase } from "./words/index.ts";

/** Only this much of the streamed text is kept. It is usually enough to tell whether a code block is open. */
const MAX_PREVIEW_CHARS = 64_000;
/** The terminal client can show this many of the latest Actions in full. */
const MAX_KEPT_ACTIONS = 200;

/** A wait this long is shown with the time of day at which it ends. */
const LONG_WAIT_MS = 60_000;

/** A running child Session. The front end that shows it must feed the child's events to its `timeline`. */
export interface ChildView {
  task: string;
  timeline: Timeline;
}

/**
 * What the status line of `qi run` shows: the Action that started last, or what the Run is waiting for. "handingOff" is
 * the last Step of the budget, in which the model sums up for a later Run.
 */
export type Activity = ActionView | "thinking" | "handingOff" | "retrying" | "diffing" | "asking" | "stopping";

export class Timeline {
  readonly actions: OpenActions = new OpenActions();
  readonly summary: RunSummary;
  /** The latest settled Actions. */
  readonly settled: ActionView[] = [];
  /** The start event of the live or last Run, with its amendments applied. */
  run: RunStarted | undefined;
  /** The checks of the last Run that was not a user operation. */
  checks: Check[] = [];
  /** The live Run's overall state, which is coarser than `activity`. It is undefined if no Run is live. */
  phase: "thinking" | "retrying" | "working" | "stopping" | undefined;
  activity: Activity | undefined;
  /** When a Run that waits for its provider calls it again. */
  retryAtMs: number | undefined;
  /** The last part of the answer, thinking or output that is streaming. */
  preview: Preview | undefined;
  /** The size of the context after the last Step or compaction. */
  contextTokens = 0;
  todos: Todo[] = [];
  /** The live children, by Session. */
  readonly children: Map<string, ChildView> = new Map();

  #step: StepEntry | undefined;
  /** The model's latest text. It is the final answer unless the Run continues. */
  #lastModelText = "";
  /** The next Run's prompt is generated (for an accepted plan or a goal), and a "notice" entry stands in for it. */
  #isNextRunAnnounced = false;

  constructor(session: string) {
    this.summary = new RunSummary(session);
  }

  get awaitingAnswer(): ActionView | undefined {
    return this.phase === "stopping" ? undefined : this.actions.awaitingAnswer;
  }

  /** Appends a chunk of streamed text to `preview`. */
  stream({ kind, text }: Preview): void {
    const before = this.preview?.kind === kind ? this.preview.text : "";
    const progress = findProgress({ kind, text });
    this.preview = { kind, text: progress ? `${progress}\n` : (before + text).slice(-MAX_PREVIEW_CHARS) };
    if (kind === "waiting" && this.phase !== "stopping") this.phase = "retrying";
    else if (this.phase === "retrying") this.phase = "thinking";
  }

  add(event: Event): Entry[] {
    this.summary.add(event);
    const action = this.actions.add(event);
    const { body, timeMs } = event;
    const entries = body ? this.#fold(body, timeMs, action) : [];
    return [{ kind: "event", event }, ...entries];
  }

  /** `action` is the open Action that the event is about, if there is one. */
  #fold(body: EventBody, timeMs: number, action: ActionView | undefined): Entry[] {
    switch (body.$case) {
      case "runStarted":
      case "runResumed":
        return this.#startRun(body.value, body.$case === "runResumed", timeMs);
      case "runAmended":
        this.run &&= { ...this.run, ...body.value };
        return [];
      case "runStopping":
        this.phase = "stopping";
        this.activity = "stopping";
        return [];
      case "runEnded":
        return this.#endRun(body.value.continues);

      case "stepStarted":
        this.#enterPhase("thinking", body.value.handoff ? "handingOff" : "thinking");
        this.#step = { kind: "step", step: body.value.step, startedAtMs: timeMs, modelMs: 0, actionsMs: 0 };
        return [...this.#takeRemark(), this.#step];
      case "stepRetried":
        this.#enterPhase("retrying", "retrying");
        this.retryAtMs = timeMs + body.value.waitMs;
        return [notice(describeWait(body.value), "caution")];
      case "stepResumed":
        this.#enterPhase("thinking", "thinking");
        return [];
      case "stepCompleted":
        return this.#completeStep(body.value, timeMs);

      case "actionProposed":
        return body.value.by === "model" ? this.#takeRemark() : [];
      case "actionAsked":
        this.activity = "asking";
        return [];
      case "actionStarted":
        this.activity = action;
        return action ? [{ kind: "actionStarted", action }] : [];
      case "actionSettled":
        return [...this.#settleAction(action, timeMs), ...warnOfInstructions(body.value.result)];
      case "evidenceRecorded":
        this.activity = "diffing";
        return body.value.passed ? [] : this.#takeRemark({ isRefuted: true });

      case "planReviewed":
      case "goalContinued":
      case "goalResumed":
      case "goalStopped":
      case "childStarted":
      case "childEnded":
        return this.#foldPlanGoalOrChild(body);
      case "childWaited":
        return body.value.untilMs ? [notice(describeChildWait(body.value), "caution")] : [];

      case "contextCompacted":
        this.preview = undefined;
        this.contextTokens = body.value.afterTokens;
        return describeCompaction(body.value);
      case "contextRewound":
        // The todos and token count from before the rewind point may never have been seen here, so they are reset and
        // the front end asks the kernel for them.
        this.todos = [];
        this.contextTokens = 0;
        return [notice(describeRewind(body.value), "good")];
      case "todosUpdated":
        this.todos = body.value.todos;
        return [{ kind: "todos", todos: this.todos }];
      default:
        return describeStatelessEvent(body);
    }
  }

  #foldPlanGoalOrChild(body: EventBody): Entry[] {
    switch (body.$case) {
      case "planReviewed": {
        const { verdict } = body.value;
        this.#isNextRunAnnounced = verdict === "accepted";
        if (verdict === "returned") return [];
        if (verdict !== "accepted") return [notice(["planRejected"])];
        this.todos = [];
        this.contextTokens = 0;
        return [notice(["planAccepted"])];
      }
      case "goalContinued":
        this.#isNextRunAnnounced = true;
        return [notice(["goalContinues", body.value.runs], "caution")];
      case "goalResumed":
        this.#isNextRunAnnounced = true;
        return [notice(["goalResumed"])];
      case "goalStopped":
        return body.value.status === "cancelled" && !this.phase ? [notice(["goalCancelled"])] : [];
      case "childStarted": {
        const { child, task } = body.value;
        this.children.set(child, { task, timeline: new Timeline(child) });
        return [{ kind: "childStarted", child, task }];
      }
      case "childEnded": {
        const task = this.children.get(body.value.child)?.task ?? "";
        this.children.delete(body.value.child);
        return [{ kind: "child", task, ended: body.value }];
      }
      default:
        return [];
    }
  }

  #enterPhase(phase: Timeline["phase"], activity: Activity | undefined): void {
    this.phase = phase;
    this.activity = activity;
    this.preview = undefined;
    this.retryAtMs = undefined;
  }

  #startRun(run: RunStarted, isResumed: boolean, timeMs: number): Entry[] {
    const isSilentOperation = isUserOperation(run) && !asKind(run, "command");
    const showsPrompt = !this.#isNextRunAnnounced && !isSilentOperation;
    this.#isNextRunAnnounced = false;
    this.run = run;
    this.phase = "working";
    if (!isUserOperation(run)) this.checks = run.checks;
    const entries: Entry[] = [{ kind: "runStarted", run, isResumed, timeMs }];
    if (showsPrompt) entries.push(...describeRunStart(run, isResumed));
    if (!isResumed && run.images.length > 0) entries.push({ kind: "images", images: run.images });
    return entries;
  }

  #endRun(continues: boolean): Entry[] {
    this.#enterPhase(continues ? "working" : undefined, this.activity);
    this.#step = undefined;
    this.children.clear();
    const remark = this.#takeRemark();
    if (continues) return remark;
    const { ending } = this.summary;
    return ending ? describeEnding(ending) : [];
  }

  #completeStep(completed: StepCompleted, timeMs: number): Entry[] {
    const { text, reasoning, usage, mismatch, empty } = completed;
    this.#enterPhase("working", "diffing");
    this.contextTokens = (usage?.input ?? 0) + (usage?.output ?? 0);
    this.#lastModelText = text;
    if (this.#step) Object.assign(this.#step, completed, { modelMs: timeMs - this.#step.startedAtMs });
    const entries: Entry[] = [];
    if (reasoning?.text.trim()) entries.push({ kind: "thinking", text: reasoning.text });
    if (text.trim()) entries.push({ kind: "answer", text });
    if (empty) entries.push(notice(["emptyReply"], "caution"));
    else if (mismatch) entries.push(...this.#takeRemark(), notice(["mismatched", mismatch], "caution"));
    return entries;
  }

  #settleAction(action: ActionView | undefined, timeMs: number): Entry[] {
    this.preview = undefined;
    if (this.#step) this.#step.actionsMs = timeMs - this.#step.startedAtMs - this.#step.modelMs;
    if (!action || isSilent(action)) return [];
    const isOperation = isUserOperation(this.run) && !asKind(this.run, "command");
    if (action.by === "user" && isOperation) return [{ kind: "operation", action }];
    this.settled.push(action);
    if (this.settled.length > MAX_KEPT_ACTIONS) this.settled.shift();
    return [{ kind: "action", action }];
  }

  /**
   * Emits the model's latest text as a "remark" entry, at most once, now that it is known not to be the final answer.
   */
  #takeRemark({ isRefuted } = { isRefuted: false }): Entry[] {
    const text = this.#lastModelText;
    this.#lastModelText = "";
    return text ? [{ kind: "remark", text, isRefuted }] : [];
  }
}

function describeWait({ message, retry, waitMs, untilMs }: StepRetried): Phrase {
  if (waitMs < LONG_WAIT_MS || !untilMs) return ["retry", message, retry, formatDuration(waitMs)];
  return ["waitUntil", message, formatTime(untilMs), formatDuration(waitMs)];
}

function describeChildWait({ child, message, untilMs }: ChildWaited): Phrase {
  return ["childWaits", child, message, formatTime(untilMs)];
}

function describeSwitch(switched: ModelSwitched): Phrase {
  const name = `${switched.provider}/${switched.model}`;
  return switched.message ? ["backup", describeProblem(switched), name] : ["modelReturn", name];
}

/** Returns the entries of an event that changes nothing in the timeline. */
function describeStatelessEvent(body: EventBody): Entry[] {
  switch (body.$case) {
    case "runSteered":
      return [{ kind: "prompt", text: body.value.text, isSteering: true }];
    case "modelSwitched":
      return [notice(describeSwitch(body.value), "caution")];
    case "branchSwitched":
      return [notice(["branchSwitched", body.value.from, body.value.to], "caution")];
    case "contextOverflowed":
      return [body.value.problem ? { kind: "caution", cause: body.value } : { kind: "overflow" }];
    case "stepReminded":
      return body.value.stall ? [notice(["nudged", body.value.stall], "caution")] : [];
    case "attemptChosen":
      return [notice(["won", body.value.child, body.value.why], "good"), { kind: "answer", text: body.value.text }];
    case "memoryRecorded":
      return body.value.status === "proposed" ? [notice(["memoryProposed", body.value.id], "caution")] : [];
    case "actionReconciled":
      return [notice([body.value.outcome === "completed" ? "reconciledDone" : "reconciledNot", body.value.action])];
    case "secretMasked":
      return [notice(["masked"], "caution")];
    case "sessionForked":
      return [notice(["forked", body.value.from, body.value.run])];
    default:
      return [];
  }
}

function describeRunStart(run: RunStarted, isResumed: boolean): Entry[] {
  const entries: Entry[] = [];
  if (!run.continuation?.count) {
    const resumed = notice([run.acceptsChanges ? "accepted" : "resumed"]);
    entries.push(isResumed ? resumed : { kind: "prompt", text: run.prompt, images: run.images.length });
  }
  const cautions = run.continuation?.count ? [] : (run.options?.cautions ?? []);
  entries.push(...cautions.map((cause): Entry => ({ kind: "caution", cause })));
  const position = asKind(run, "workflow");
  if (position && !position.checking)
    entries.push(notice(["workflowNode", position.workflow?.name ?? "", position.node], "strong"));
  return entries;
}

function warnOfInstructions(result: Result | undefined): Entry[] {
  const incomplete = result?.instructions.filter(({ problem }) => problem) ?? [];
  return incomplete.map(({ path, problem: cause }) => ({
    kind: "caution",
    cause: stateProblem("instructionsNotWhole", { path, cause }),
  }));
}

function describeCompaction({ beforeTokens, afterTokens, problem }: ContextCompacted): Entry[] {
  if (problem && afterTokens >= beforeTokens) return [notice(["notCompacted", problem], "caution")];
  const compacted = notice(["compacted", abbreviateNumber(beforeTokens), abbreviateNumber(afterTokens)]);
  return problem ? [compacted, notice(["noSummary", problem], "caution")] : [compacted];
}

function describeEnding(ending: RunEnding): Entry[] {
  const { started, ended, goal, workspaceDiff } = ending;
  const entries: Entry[] = [];
  if (!isUserOperation(started)) {
    if (ended.plan) entries.push({ kind: "answer", text: ended.plan.text });
    if (goal) entries.push({ kind: "goal", goal });
    return [...entries, { kind: "ending", ending }];
  }
  if (asKind(started, "compact") && ended.status === "parked") return [{ kind: "problem", cause: ended }];
  if (asKind(started, "command")) return workspaceDiff ? describeUserCommand(workspaceDiff) : [];
  const undo = asKind(started, "undo");
  if (undo?.reverses && !undo.rewinds && ended.status === "completed")
    entries.push(notice([undo.redo ? "redone" : "undone", undo.reverses], "good"));
  if (ended.status === "completed" && ended.problem) entries.push({ kind: "problem", cause: ended });
  if (workspaceDiff?.agedOut) entries.push(notice(["agedOut", workspaceDiff.agedOut], "caution"));
  return entries;
}

/** Describes what the user's own shell command changed. */
function describeUserCommand(workspaceDiff: WorkspaceDiff): Entry[] {
  const otherChanges: Entry = { kind: "changes", workspaceDiff };
  if (workspaceDiff.changed) return [notice(["changedUndo", workspaceDiff.changed]), otherChanges];
  return hasChanges(workspaceDiff) ? [otherChanges, notice(["undoHint"])] : [otherChanges];
}
