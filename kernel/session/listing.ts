// How a Session appears in lists, folded from events: its title, its status, and its worktree and goal.
import type { EventBody } from "../../proto/domain/events.ts";
import { asKind, isUserOperation } from "../../proto/domain/run-kinds.ts";
import type { ContextRewound, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import { type Asking, SessionSummary, type Wait } from "../../proto/gen/qi/v1/kernel.ts";
import { isOpenGoal } from "../core/kinds/goal.ts";
import { liveRun, type State } from "../core/state.ts";
import { clip } from "../core/tokens.ts";
import type { History } from "./history.ts";
import { type FoldedEvent, foldOutcome, NO_OUTCOME, type OutcomeFold } from "./outcome.ts";

const MAX_TITLE_CHARS = 80;
/** A first paragraph of at least this length is the title by itself. */
const MIN_TITLE_CHARS = 25;
const ASKED_TOKENS = 150;

export class Listing {
  readonly summary: SessionSummary = SessionSummary.create();
  /** For each live child, its wait for its provider, if it has one. */
  readonly childWaits: Map<string, Wait | undefined> = new Map();
  /** Until the Session has a prompt or is renamed, the user's last shell command stands in for its title. */
  private hasTitle = false;
  /** How the model's last Run ended. A user operation does not change the status that the Session is listed with. */
  private ending: Pick<SessionSummary, "status" | "reason"> | undefined;
  private outcomeFold: OutcomeFold = NO_OUTCOME;

  add(event: FoldedEvent): void {
    const { body, timeMs, history, state } = event;
    const { summary } = this;
    this.outcomeFold = foldOutcome(this.outcomeFold, event);
    summary.outcome = this.outcomeFold.outcome;
    summary.asking = findAsking(state);
    summary.updatedAtMs = timeMs;
    summary.worktree = history.worktree;
    summary.goal = state.goal;
    this.#trackChildren(body);
    summary.wait = liveRun(state)?.modelCall?.wait ?? this.#findWaitOfAllChildren();
    switch (body.$case) {
      case "sessionCreated":
        Object.assign(summary, body.value, { createdAtMs: timeMs, status: "completed" });
        return;
      case "sessionForked":
        summary.parent = "";
        summary.watcher = "";
        return;
      case "sessionRenamed":
        summary.title = body.value.title;
        this.hasTitle = true;
        return;
      case "runStarted":
      case "runResumed":
        this.#beginRun(body.value, body.$case === "runStarted");
        return;
      case "runEnded":
        // The Run parked because its delivery failed, and the user's own delivery has now succeeded.
        if (this.ending?.reason === "delivery" && body.value.delivery && body.value.status === "completed")
          this.ending = undefined;
        this.ending ??= { status: body.value.status, reason: body.value.reason };
        Object.assign(summary, this.ending);
        return;
      case "planReviewed":
        if (body.value.verdict === "rejected") this.#unpark();
        return;
      case "goalStopped":
        if (body.value.status === "cancelled" && asKind(history.segments.at(-1)?.settings, "goal")) this.#unpark();
        return;
      case "contextRewound":
        this.#rewind(body.value, history);
        return;
      default:
        return;
    }
  }

  #trackChildren({ $case, value }: EventBody): void {
    if ($case === "childStarted") this.childWaits.set(value.child, undefined);
    else if ($case === "childEnded") this.childWaits.delete(value.child);
    else if ($case === "runEnded") this.childWaits.clear();
    else if ($case === "childWaited") {
      const { child, message, untilMs } = value;
      this.childWaits.set(child, untilMs ? { message, untilMs } : undefined);
    }
  }

  /** A parent is waiting only if none of its children is at work. Returns the wait that ends first. */
  #findWaitOfAllChildren(): Wait | undefined {
    const waits = [...this.childWaits.values()].filter((wait) => wait !== undefined);
    return waits.length === this.childWaits.size ? waits.sort((a, b) => a.untilMs - b.untilMs)[0] : undefined;
  }

  #beginRun(settings: RunStarted, isNew: boolean): void {
    const { summary } = this;
    const isOperation = isUserOperation(settings);
    summary.status = "running";
    summary.reason = "no_reason";
    if (!this.hasTitle && (!isOperation || asKind(settings, "command"))) summary.title = titleOf(settings.prompt);
    if (isOperation) return;
    this.ending = undefined;
    this.hasTitle = true;
    if (isNew) summary.runs += 1;
  }

  /**
   * A rewound Run is no longer listed as parked. An earlier Run stays parked only for a plan's review or an open goal.
   */
  #rewind({ beforeRun, plan, goal }: ContextRewound, history: History): void {
    const { status = "completed", reason = "no_reason" } = history.lastModelRun?.ended ?? {};
    this.ending = { status, reason };
    if (beforeRun && !plan && !isOpenGoal(goal)) this.#unpark();
  }

  /** What the Run parked for has been called off, so the Session is no longer listed as parked. */
  #unpark(): void {
    if (this.ending?.status !== "parked") return;
    this.ending = { status: "cancelled", reason: "no_reason" };
    Object.assign(this.summary, this.ending);
  }
}

/** A Run that nobody attends parks at its question instead. */
function findAsking(state: State): Asking | undefined {
  const run = liveRun(state);
  const action = run?.stopping ? undefined : run?.actions.find(({ asked, result }) => asked && !result);
  if (!action) return undefined;
  const question = action.asked?.question;
  const text = question?.text ?? `${action.call.tool} ${action.prepared?.summary ?? ""}`;
  return { action: action.id, text: clip(text, ASKED_TOKENS), isQuestion: question !== undefined };
}

export function titleOf(prompt: string): string {
  const start = prompt.slice(0, 10 * MAX_TITLE_CHARS);
  const [paragraph = ""] = start.trim().split(/\r?\n\r?\n/, 1);
  const oneLine = (paragraph.length >= MIN_TITLE_CHARS ? paragraph : start).trim().replace(/\s+/g, " ");
  return [...oneLine].slice(0, MAX_TITLE_CHARS).join("");
}
