// The Session that the terminal shows. It follows the kernel's events, and sends the user's messages.

import pLimit, { type LimitFunction } from "p-limit";
import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import type { SessionDetail, Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { isRefusal, refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal, required } from "../../../proto/sys/errors.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import { startsTask } from "../../client/actions.ts";
import { QuestionTracker } from "../../client/answers.ts";
import { type DeliveryRequest, deliver } from "../../client/deliver.ts";
import { driveRun, type RunRequest } from "../../client/drive.ts";
import { logIfBug } from "../../client/errors.ts";
import { toRunOptions } from "../../client/keys.ts";
import { isReview } from "../../client/review/request.ts";
import type { RunStream } from "../../client/run-stream.ts";
import { readStoredEvents, subscribe } from "../../client/sessions.ts";
import { runUndo, type UndoOutcome, type UndoRequest } from "../../client/undo.ts";
import { inheritValues } from "../../settings/inheritance.ts";
import type { Settings } from "../../settings/settings.ts";
import { type Entry, notice } from "../../view/entries.ts";
import { type ChildView, Timeline } from "../../view/timeline.ts";
import { catchUpOnRewind } from "./after-rewind.ts";
import { askUntilAnswered } from "./approvals-and-questions.ts";
import type { ClientContext, LiveWork, SessionContext, SettingsChange } from "./context.ts";
import { toEntries } from "./event-entries.ts";
import { followUpOnRun } from "./follow-up.ts";
import { findMentionedFiles } from "./mentions.ts";
import { SessionTotals } from "./session-totals.ts";
import { TaskMonitor } from "./task-monitor.ts";
import type { Message } from "./ui.ts";

/** How many of a Session's latest events are shown when it is opened. */
const RECENT_EVENTS = 200;
/** A Run that took this long ends with an alert, since the user may be elsewhere. */
const LONG_RUN_MS = 15_000;

/** What `OpenSession` needs from the client, in addition to what slash commands get. */
export interface SessionHost extends ClientContext {
  /** The Sessions in which this terminal's Runs have started background tasks. The tasks are stopped on exit. */
  readonly sessionsWithTasks: Set<string>;
  /** Reads the workspace's git branch again, for the status line. */
  refreshBranch(): void;
  /** Redraws the screen, and wakes the callers of `waitForChange`. */
  announceChange(): void;
  /** Waits for the next call of `announceChange`. */
  waitForChange(): Promise<void>;
}

interface LiveWorkState extends LiveWork {
  /** True if this terminal started the Run and is attached to it, so that quitting cancels it. */
  isDrivenHere: boolean;
  /** Set once the kernel has accepted a Run that this terminal drives. */
  run?: RunStream;
}

export class OpenSession implements SessionContext {
  readonly id: string;
  readonly timeline: Timeline;
  readonly totals: SessionTotals;
  readonly tasks: TaskMonitor;
  /** Messages to send, in order, after the live Run ends. */
  readonly queue: Message[] = [];
  hasStartedRun = false;
  live: LiveWorkState | undefined;
  /** Resolves when nothing is running or queued, and no follow-up form is open. */
  idle: Promise<void> = Promise.resolve();
  readonly #client: SessionHost;
  readonly #followedChildren = new WeakSet<ChildView>();
  /** The sequence number of the last event that has been shown. */
  #shownSeq = 0;
  /**
   * Opens a form for the Action that awaits an answer, even if another terminal drives the Run. Calling `track()` with
   * no Action closes the form.
   */
  readonly #questions = new QuestionTracker(
    (action, signal) => void this.#client.runAndShowErrors(() => askUntilAnswered(this.#client, action, signal)),
  );
  readonly #amendOneAtATime: LimitFunction = pLimit(1);
  /** Aborted to close the follow-up forms about the last Run. */
  #followUp = new AbortController();
  readonly #closing = new AbortController();
  /** True if the previous event was an approval for the rest of the Session. */
  #wasJustApproved = false;

  /** Omit `stored` to create a new Session. */
  constructor(client: SessionHost, stored?: SessionDetail) {
    this.#client = client;
    this.id = stored ? required(stored.summary, "summary").id : newSessionId();
    this.timeline = new Timeline(this.id);
    this.totals = new SessionTotals(stored);
    this.tasks = new TaskMonitor(client, this.id, this.#closing.signal);
  }

  get isStored(): boolean {
    return this.#shownSeq > 0;
  }

  get worktree(): string {
    return this.totals.worktree;
  }

  get followUpSignal(): AbortSignal {
    return this.#followUp.signal;
  }

  get #isClosed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Shows the end of a stored Session, and follows its Run if one is live. */
  open({ seq, todos }: SessionDetail): void {
    this.timeline.todos = todos;
    this.tasks.refresh();
    this.#shownSeq = Math.max(seq - RECENT_EVENTS, 0);
    if (this.#shownSeq > 0) this.#client.ui.print(notice(["earlier"]));
    this.#startWork((live) => this.#follow(live));
  }

  async catchUp(): Promise<void> {
    if (!this.isStored && this.totals.startSeq === 0) return;
    await this.#showAll(readStoredEvents(this.#client.qi, this.id, { after: this.#shownSeq }));
  }

  async send(message: Message): Promise<void> {
    const { text, images, prompt = text } = message;
    const isShellCommand = text.startsWith("!");
    if (!this.live) {
      if (isShellCommand) return this.start({ command: text.slice(1) }, message);
      const mentionedPaths = findMentionedFiles(text, this.worktree || this.#client.setup.workspace);
      return this.start({ prompt, attachments: images, mentionedPaths }, message);
    }
    // Only text can steer a Run, and an undo cannot be steered at all.
    if (isShellCommand || images?.length || !this.live.canCancel) return this.enqueue(message);
    try {
      await this.#client.qi.kernel.steer({ session: this.id, text: prompt });
    } catch (error) {
      // The kernel refuses to steer a Run that has not started yet or has just ended.
      if (isRefusal(error)) return this.enqueue(message);
      this.#client.ui.returnToDraft(message);
      throw error;
    }
  }

  async enqueue(message: Message): Promise<void> {
    if (this.live) this.queue.push(message);
    else await this.send(message);
    this.#client.ui.refresh();
  }

  start(request: RunRequest, message?: Message): void {
    const { ui } = this.#client;
    this.#startWork(async (live) => {
      let unsent = message;
      try {
        await Promise.all([this.#client.reload(), this.catchUp()]);
        // A `phase` here means that a Run started elsewhere is live, so the message has to wait for it.
        if (this.timeline.phase) {
          if (message) this.queue.push(message);
          unsent = undefined;
          ui.print(notice(["elsewhere"], "caution"));
          await this.#follow(live);
          return;
        }
        await this.#drive(request, live, () => {
          unsent = undefined;
        });
      } finally {
        if (unsent) ui.returnToDraft(unsent);
      }
    });
  }

  undo(request: UndoRequest, onDone: (outcome: UndoOutcome) => void): void {
    const { qi, setup, language } = this.#client;
    const job = async (): Promise<void> => {
      await this.catchUp();
      const place = { id: this.id, workspace: setup.workspace };
      const outcome = await runUndo(qi, place, { ...request, language }, (update) => this.#show(update));
      onDone(outcome);
    };
    this.#startWork(job, { canCancel: false });
  }

  deliver(request: DeliveryRequest): void {
    const { qi, setup } = this.#client;
    this.#startWork(async (live) => {
      await Promise.all([this.#client.reload(), this.catchUp()]);
      live.isDrivenHere = true;
      this.hasStartedRun = true;
      const onUpdate = (update: Update): Promise<void> => this.#show(update);
      await deliver(qi, setup, this.id, request, { onUpdate, cancel: live.cancel.signal });
    });
  }

  cancel(): void {
    if (this.live?.canCancel) this.live.cancel.abort();
    this.#client.ui.refresh();
  }

  /**
   * Applies the current settings to the live Run. Calls are serialised, and each reads the settings when it runs.
   * A code review keeps the settings that it started with.
   */
  amend(what: SettingsChange): Promise<void> {
    const amended = this.#amendOneAtATime(async () => {
      const { qi, setup } = this.#client;
      // A Run that is still starting has the old settings and cannot be amended yet, so wait until it has started.
      while (this.live && !this.timeline.phase) await this.#client.waitForChange();
      if (!this.live || isUserOperation(this.timeline.run) || isReview(this.timeline.run)) return;
      const settings = setup.resolve();
      if (what === "model" && this.live.run) return this.live.run.switchModel(settings);
      const options = what === "grants" ? toRunOptions(settings) : { mode: settings.mode };
      await qi.retrying(() => qi.kernel.amend({ session: this.id, options }));
    });
    return amended.catch((error: unknown) => {
      // "over" means that the Run has just ended, so there is nothing to amend.
      if (refusalKind(error) !== "over") throw error;
    });
  }

  /** Cancels the Run if this terminal drives it. Any other Run keeps running. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#followUp.abort();
    this.#questions.track();
    if (!this.live?.isDrivenHere) return;
    this.cancel();
    await this.idle;
  }

  /** Starts a Run and shows it to its end. `onRecorded` is called once the kernel has stored an event of it. */
  async #drive(request: RunRequest, live: LiveWorkState, onRecorded: () => void): Promise<void> {
    const { qi, setup, ui } = this.#client;
    const settings = await this.#resolveSettings(request);
    const seqBefore = this.#shownSeq;
    live.isDrivenHere = !settings.detach;
    this.hasStartedRun ||= live.isDrivenHere;
    await driveRun(qi, setup, this.id, request, {
      cancel: live.cancel.signal,
      settings,
      // The client has already expanded a template in an ordinary prompt, but not in the argument of /goal or the like.
      expandsTemplates: Boolean(request.goal || request.bestOf || request.workflow),
      onStart(run): void {
        if (live.isDrivenHere) live.run = run;
      },
      onUpdate: (update) => {
        if (update.events.some(({ seq }) => seq > seqBefore)) onRecorded();
        return this.#show(update);
      },
    });
    if (!settings.detach) return;
    ui.print(notice(["detached"]));
    await this.#follow(live);
  }

  /**
   * A Run that goes on with an earlier one keeps that one's delivery. A resumed goal also keeps its own checks and
   * budgets, instead of using this terminal's.
   */
  async #resolveSettings(request: RunRequest): Promise<Settings> {
    const { qi, setup } = this.#client;
    const { resume, plan, goal, values } = request;
    if (!resume && !plan) return setup.resolve(values);
    const { lastRun, goalOptions } = await qi.retrying(() => qi.kernel.getSession({ session: this.id }));
    const ofGoal = resume && (goal || asKind(lastRun, "goal")) ? goalOptions : undefined;
    const earlier = ofGoal ?? lastRun?.options;
    const delivery =
      earlier?.commit && !setup.resolve().commit ? inheritValues(earlier, "resumedRun").delivery : undefined;
    const fromGoal = ofGoal && ({ ...inheritValues(ofGoal, "resumedGoal"), mode: "agent" } as const);
    return setup.resolve({ ...(values ?? fromGoal), delivery });
  }

  /** Follows another terminal's Run, or a detached one, if there is one. */
  async #follow({ cancel }: LiveWork): Promise<void> {
    const { qi } = this.#client;
    await qi.retrying(() => qi.kernel.recover({ session: this.id }));
    await this.catchUp();
    cancel.signal.addEventListener("abort", () => {
      // A refusal is ignored, because the Run may have ended meanwhile.
      qi.retrying(() => qi.kernel.cancel({ session: this.id })).catch(logIfBug);
    });
    await this.#showAll(subscribe(qi, this.id, this.#shownSeq, "idle", this.#closing.signal));
  }

  /**
   * Runs `job` as the Session's live work. When it ends, this sends the next queued message or opens a follow-up form.
   */
  #startWork(job: (live: LiveWorkState) => Promise<void>, { canCancel } = { canCancel: true }): void {
    if (this.live) throw new Refusal(this.#client.say("busy"));
    const live = { startedAtMs: Date.now(), cancel: new AbortController(), canCancel, isDrivenHere: false };
    this.live = live;
    this.#followUp.abort();
    this.#followUp = new AbortController();
    this.#client.announceChange();
    this.idle = this.#client.runAndShowErrors(async () => {
      let hasFinished = false;
      try {
        await job(live);
        hasFinished = !live.cancel.signal.aborted;
      } catch (error) {
        if (!live.cancel.signal.aborted && !this.#isClosed) throw error;
      } finally {
        this.live = undefined;
        this.timeline.phase = undefined;
        this.#questions.track();
        this.#client.announceChange();
        if (!this.#isClosed) await this.#continueAfterWork(hasFinished, Date.now() - live.startedAtMs);
      }
    });
  }

  /**
   * Sends the next queued message if the work succeeded. Otherwise the queued messages go back to the input box,
   * because they were written on the assumption that it would.
   */
  async #continueAfterWork(hasFinished: boolean, tookMs: number): Promise<void> {
    const { ui } = this.#client;
    const { ending } = this.timeline.summary;
    const isDone = hasFinished && (!ending || ending.ended.status === "completed");
    const next = isDone ? this.queue.shift() : undefined;
    if (next) await this.send(next);
    else {
      for (const message of this.queue.splice(0).reverse()) ui.returnToDraft(message);
      if (hasFinished && tookMs > LONG_RUN_MS) ui.alert();
      if (hasFinished && ending) await followUpOnRun(this.#client, ending);
    }
    if (this.live) await this.idle;
  }

  async #showAll(updates: AsyncIterable<Update>): Promise<void> {
    for await (const update of updates) {
      if (this.#isClosed) return;
      await this.#show(update);
    }
  }

  async #show({ events, previews }: Update): Promise<void> {
    // After closing, show only the remaining events of the Run that closing cancelled.
    if (this.#isClosed && !this.live?.isDrivenHere) return;
    // A code review's answer is JSON, which is shown as findings once it is whole.
    const hidesAnswer = isReview(this.timeline.run);
    for (const preview of previews) if (!hidesAnswer || preview.kind !== "answer") this.timeline.stream(preview);
    const newEvents = events.filter(({ seq }) => seq > this.#shownSeq);
    const entries: Entry[] = [];
    for (const event of newEvents) {
      this.#shownSeq = event.seq;
      entries.push(...toEntries(this.#client, this.timeline, event));
      this.totals.add(event);
      if (event.seq > this.totals.startSeq) this.#reactToEvent(event);
    }
    this.#client.ui.print(...entries);
    if (newEvents.some(({ body }) => body?.$case === "contextRewound")) {
      await catchUpOnRewind(this.#client, this.id, this.timeline);
    }
    this.#client.announceChange();
    this.#questions.track(this.live ? this.timeline.awaitingAnswer : undefined);
    for (const [id, child] of this.timeline.children) {
      if (!this.#followedChildren.has(child)) void this.#followChild(id, child);
    }
  }

  async #followChild(id: string, child: ChildView): Promise<void> {
    this.#followedChildren.add(child);
    try {
      // Read the child's log from its first event until its Run ends.
      for await (const { events } of subscribe(this.#client.qi, id, 0, "run_ended", this.#closing.signal)) {
        for (const event of events) child.timeline.add(event);
        this.#client.ui.refresh();
      }
    } catch (error) {
      // This stream only updates the child's progress line, so losing it must not affect the Run.
      logIfBug(error);
    }
  }

  /** Acts on an event that came after the Session was opened. */
  #reactToEvent({ body }: Event): void {
    const { setup, sessionsWithTasks } = this.#client;
    // Copy a Session-wide approval into this terminal's settings, even if another terminal gave it.
    if (body?.$case === "runAmended" && body.value.options && this.#wasJustApproved) {
      const { capabilities, paths, network, commands } = inheritValues(body.value.options, "resumedRun");
      setup.add({ capabilities, paths, network, commands });
    }
    this.#wasJustApproved = body?.$case === "actionAnswered" && body.value.verdict === "session";
    const isTaskGranted = body?.$case === "actionDecided" && body.value.decision?.grant && startsTask(body.value);
    if (isTaskGranted && this.live?.isDrivenHere) sessionsWithTasks.add(this.id);
    if (body?.$case === "actionSettled" || body?.$case === "runEnded") this.#client.refreshBranch();
    if (body?.$case === "actionSettled" && sessionsWithTasks.has(this.id)) this.tasks.refresh();
  }
}
