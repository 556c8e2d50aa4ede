// A Session's events as the terminal client shows them: entries, which are final, and what is live.
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { ChildEnded, Event, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Check, Goal, Preview, Todo, WorkspaceDiff } from "../../proto/gen/qi/v1/types.ts";
import { Actions, type ActionView, isSilent } from "./actions.ts";
import { hasChanges } from "./changes.ts";
import { logLine } from "./log.ts";
import { findProgress } from "./progress.ts";
import { describeRewind } from "./rewinds.ts";
import { type Ending, RunSummary } from "./run-summary.ts";
import { compact, duration, type Tone } from "./text.ts";
import type { Phrase } from "./words.ts";

/** Its texts are as they came, and are made safe where they are drawn. */
export type Entry =
  | { kind: "welcome"; version: string; facts: string[][] }
  | { kind: "prompt"; text: string; images?: number; steers?: boolean }
  | { kind: "answer" | "thinking" | "diff" | "command" | "output" | "event"; text: string }
  | { kind: "action"; action: ActionView; whole?: boolean }
  | { kind: "closing"; ending: Ending }
  /** What a survey says beside its source files. */
  | { kind: "changes"; workspaceDiff: WorkspaceDiff }
  | { kind: "child"; task: string; ended: ChildEnded }
  | { kind: "goal"; goal: Goal }
  | { kind: "notice"; tone: Tone; text: Phrase | string }
  | { kind: "table"; title?: Phrase; rows: string[][] };

/** Enough to know, in most answers, whether a code block is open. */
const MAX_PREVIEW_CHARS = 64_000;
/** How many of the latest can be expanded. */
const MAX_KEPT_ACTIONS = 200;

/** A live child. Whoever shows it feeds its timeline. */
export interface ChildView {
  task: string;
  timeline: Timeline;
}

export function notice(text: Phrase | string, tone: Tone = "quiet"): Entry {
  return { kind: "notice", tone, text };
}

export class Timeline {
  readonly actions: Actions = new Actions();
  readonly closing: RunSummary;
  readonly settled: ActionView[] = [];
  /** The live Run's, or the last one's. */
  run: RunStarted | undefined;
  /** Of the model's last Run. */
  checks: Check[] = [];
  /** What the live Run is doing, apart from its Actions. */
  phase: "thinking" | "retrying" | "working" | "stopping" | undefined;
  /** The end of what is streaming. */
  preview: Preview | undefined;
  /** As of the last Step or compaction. */
  contextTokens = 0;
  todos: Todo[] = [];
  /** By Session. */
  readonly children: Map<string, ChildView> = new Map();

  /** The next Run's prompt is not what a person typed, and a notice has stood in for it. */
  #announced = false;

  constructor(session: string) {
    this.closing = new RunSummary(session);
  }

  get asking(): ActionView | undefined {
    return this.phase === "stopping" ? undefined : this.actions.asking;
  }

  stream({ kind, text }: Preview): void {
    const before = this.preview?.kind === kind ? this.preview.text : "";
    const progress = findProgress({ kind, text });
    this.preview = { kind, text: progress ? `${progress}\n` : (before + text).slice(-MAX_PREVIEW_CHARS) };
    if (this.phase === "retrying") this.phase = "thinking";
  }

  add(event: Event): Entry[] {
    this.closing.note(event);
    const action = this.actions.note(event);
    return [{ kind: "event", text: logLine(event) }, ...this.#entries(event, action)];
  }

  #entries({ body }: Event, action: ActionView | undefined): Entry[] {
    switch (body?.$case) {
      case "runStarted":
      case "runResumed": {
        const { prompt, images, continuation } = body.value;
        const isOperation = isUserOperation(body.value);
        const position = asKind(body.value, "workflow");
        const announced = this.#announced;
        this.#announced = false;
        [this.run, this.phase] = [body.value, "working"];
        if (!isOperation) this.checks = body.value.checks;
        if (announced || (isOperation && !asKind(body.value, "command"))) return [];
        const node =
          position && !position.checking ? [notice(`◆ ${position.workflow?.name}: ${position.node}`, "strong")] : [];
        if (continuation?.count) return node;
        if (body.$case === "runResumed") return [notice([body.value.acceptsChanges ? "accepted" : "resumed"]), ...node];
        return [{ kind: "prompt", text: prompt, images: images.length }, ...node];
      }
      case "planReviewed": {
        const { verdict } = body.value;
        this.#announced = verdict === "accepted";
        if (verdict === "accepted") [this.todos, this.contextTokens] = [[], 0];
        return verdict === "returned" ? [] : [notice([verdict === "accepted" ? "planAccepted" : "planRejected"])];
      }
      case "goalContinued":
        this.#announced = true;
        return [notice(["goalContinues", body.value.runs], "caution")];
      case "goalResumed":
        this.#announced = true;
        return [notice(["goalResumed"])];
      case "goalStopped":
        return body.value.status === "cancelled" && !this.phase ? [notice(["goalCancelled"])] : [];
      case "childStarted":
        this.children.set(body.value.child, { task: body.value.task, timeline: new Timeline(body.value.child) });
        return [];
      case "childEnded": {
        const task = this.children.get(body.value.child)?.task ?? "";
        this.children.delete(body.value.child);
        return [{ kind: "child", task, ended: body.value }];
      }
      case "attemptChosen":
        return [notice(["won", body.value.child, body.value.why], "good"), { kind: "answer", text: body.value.text }];
      case "runSteered":
        return [{ kind: "prompt", text: body.value.text, steers: true }];
      case "runAmended":
        this.run &&= { ...this.run, ...body.value };
        return [];
      case "stepStarted":
        [this.phase, this.preview] = ["thinking", undefined];
        return [];
      case "stepRetried":
        [this.phase, this.preview] = ["retrying", undefined];
        return [notice(["retry", body.value.message, body.value.retry, duration(body.value.waitMs)], "caution")];
      case "modelSwitched":
        return [notice(["backup", body.value.message, `${body.value.provider}/${body.value.model}`], "caution")];
      case "stepCompleted": {
        const { text, reasoning, usage, mismatch, empty } = body.value;
        [this.phase, this.preview] = ["working", undefined];
        this.contextTokens = (usage?.input ?? 0) + (usage?.output ?? 0);
        const said = [
          { kind: "thinking", text: reasoning?.text ?? "" },
          { kind: "answer", text },
        ] as const;
        const unfit = mismatch ? [notice(["mismatched", mismatch], "caution")] : [];
        return [...said.filter((each) => each.text.trim()), ...(empty ? [notice(["emptyReply"], "caution")] : unfit)];
      }
      case "actionSettled":
        this.preview = undefined;
        if (!action || isSilent(action) || (action.by === "user" && !asKind(this.run, "command"))) return [];
        if (this.settled.push(action) > MAX_KEPT_ACTIONS) this.settled.shift();
        return [{ kind: "action", action }];
      case "contextCompacted": {
        const { beforeTokens, afterTokens, problem } = body.value;
        [this.preview, this.contextTokens] = [undefined, afterTokens];
        const done =
          problem && afterTokens >= beforeTokens
            ? []
            : [notice(["compacted", compact(beforeTokens), compact(afterTokens)])];
        return problem ? [...done, notice(["noSummary", problem], "caution")] : done;
      }
      case "contextRewound":
        // The events that they came from may not have been seen, so a client asks the kernel for these.
        this.todos = [];
        this.contextTokens = 0;
        return [notice(describeRewind(body.value), "good")];
      case "stepReminded":
        return body.value.stall ? [notice(["nudged", body.value.stall], "caution")] : [];
      case "todosUpdated":
        this.todos = body.value.todos;
        return [];
      case "memoryRecorded":
        return body.value.status === "proposed" ? [notice(["memoryProposed", body.value.id], "caution")] : [];
      case "actionReconciled":
        return [notice([body.value.outcome === "completed" ? "reconciledDone" : "reconciledNot", body.value.action])];
      case "secretMasked":
        return [notice(["masked"], "caution")];
      case "sessionForked":
        return [notice(["forked", body.value.from, body.value.run])];
      case "runStopping":
        this.phase = "stopping";
        return [];
      case "runEnded":
        [this.phase, this.preview] = [body.value.continues ? "working" : undefined, undefined];
        this.children.clear();
        return this.#ending();
      default:
        return [];
    }
  }

  #ending(): Entry[] {
    const { ending } = this.closing;
    if (!ending) return [];
    const { ended, goal } = ending;
    const plan: Entry[] = ended.plan ? [{ kind: "answer", text: ended.plan.text }] : [];
    if (!isUserOperation(this.run))
      return [...plan, ...(goal ? [{ kind: "goal", goal } as const] : []), { kind: "closing", ending }];
    if (asKind(this.run, "compact") && ending.ended.status === "parked")
      return [notice(ending.ended.message, "caution")];
    const { workspaceDiff } = ending;
    if (asKind(this.run, "command")) return workspaceDiff ? describeOwnCommand(workspaceDiff) : [];
    const undo = asKind(this.run, "undo");
    const isUndo = undo?.reverses && !undo.rewinds && ended.status === "completed";
    return [
      ...(isUndo ? [notice([undo.redo ? "redone" : "undone", undo.reverses], "good")] : []),
      ...(workspaceDiff?.agedOut ? [notice(["agedOut", workspaceDiff.agedOut], "caution")] : []),
    ];
  }
}

/** What a person's own command changed. */
function describeOwnCommand(workspaceDiff: WorkspaceDiff): Entry[] {
  const rest: Entry = { kind: "changes", workspaceDiff };
  if (workspaceDiff.changed) return [notice(["changedUndo", workspaceDiff.changed]), rest];
  return hasChanges(workspaceDiff) ? [rest, notice(["undoHint"])] : [rest];
}
