// The Session that the terminal shows. It follows the kernel's events, and sends the person's messages.

import pLimit, { type LimitFunction } from "p-limit";
import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import type { SessionDetail, Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { isRefusal, refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal, required } from "../../../proto/sys/errors.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import { startsTask } from "../../client/actions.ts";
import { QuestionTracker } from "../../client/answers.ts";
import { driveRun, type RunRequest } from "../../client/drive.ts";
import { logIfBug } from "../../client/errors.ts";
import { toRunOptions } from "../../client/keys.ts";
import type { RunStream } from "../../client/run-stream.ts";
import { subscribe } from "../../client/sessions.ts";
import { runUndo, type UndoOutcome, type UndoRequest } from "../../client/undo.ts";
import { inheritValues } from "../../settings/inheritance.ts";
import type { LayerValues } from "../../settings/layers.ts";
import { type Entry, notice } from "../../view/entries.ts";
import { type ChildView, Timeline } from "../../view/timeline.ts";
import { catchUpOnRewind } from "./after-rewind.ts";
import { askUntilAnswered } from "./approvals-and-questions.ts";
import type { ClientContext, LiveWork, SessionContext, SettingsChange } from "./context.ts";
import { followUpOnRun } from "./follow-up.ts";
import { SessionTotals } from "./session-totals.ts";
import { TaskMonitor } from "./task-monitor.ts";
import type { Message } from "./ui.ts";

/** This much of a long Session is shown when it is opened. */
const RECENT_EVENTS = 200;
/** A Run that took this long ends with an alert, since the person may be elsewhere. */
const LONG_RUN_MS = 15_000;

/** What the Session needs of the client, beyond what commands get. */
export interface SessionHost extends ClientContext {
  /** The Sessions in which this terminal's Runs have started tasks. Those stop when the person leaves. */
  readonly sessionsWithTasks: Set<string>;
  /** Redraws the screen, and wakes the callers of `waitForChange`. */
  announceChange(): void;
  /** Waits for the next call of `announceChange`. */
  waitForChange(): Promise<void>;
}

interface OwnLiveWork extends LiveWork {
  /** This terminal drives the Run, and so cancels it on leaving. */
  isDriven: boolean;
  /** It is set once the kernel has that Run. */
  run?: RunStream;
}

export class OpenSession implements SessionContext {
  readonly id: string;
  readonly timeline: Timeline;
  readonly totals: SessionTotals;
  readonly tasks: TaskMonitor;
  /** These messages are sent, in order, after the live Run. */
  readonly queue: Message[] = [];
  hasStartedRun = false;
  live: OwnLiveWork | undefined;
  /** It resolves when nothing is live or queued, and no form about the last Run is open. */
  idle: Promise<void> = Promise.resolve();
  readonly #client: SessionHost;
  readonly #followedChildren = new WeakSet<ChildView>();
  /** The sequence number of the last event that has been shown. */
  #shownSeq = 0;
  /** It asks about the Session's waiting Actions, also when another terminal drives the Run. */
  readonly #questions = new QuestionTracker(
    (action, signal) => void this.#client.runAndShowErrors(() => askUntilAnswered(this.#client, action, signal)),
  );
  readonly #amendOneAtATime: LimitFunction = pLimit(1);
  #followUp = new AbortController();
  readonly #closing = new AbortController();
  /** The last event approved something for the rest of the Session. */
  #wasJustApproved = false;

  /** Without `stored`, it is a new Session. */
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
    this.tasks.recount();
    this.#shownSeq = Math.max(seq - RECENT_EVENTS, 0);
    if (this.#shownSeq > 0) this.#client.ui.print(notice(["earlier"]));
    this.#startWork((live) => this.#follow(live));
  }

  async catchUp(): Promise<void> {
    if (!this.isStored && this.totals.startSeq === 0) return;
    await this.#showAll(subscribe(this.#client.qi, this.id, this.#shownSeq, "now"));
  }

  async send(message: Message): Promise<void> {
    const { text, images, prompt = text } = message;
    const isShellCommand = text.startsWith("!");
    if (!this.live) {
      const request = isShellCommand ? { command: text.slice(1) } : { prompt, attachments: images };
      return this.start(request, message);
    }
    // Only text can steer a Run, and an undo cannot be steered at all.
    if (isShellCommand || images?.length || !this.live.canCancel) return this.enqueue(message);
    try {
      await this.#client.qi.kernel.steer({ session: this.id, text: prompt });
    } catch (error) {
      // The Run had not yet started, or had just ended.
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
        // A Run that was started elsewhere is live, so the message has to wait for it.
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

  cancel(): void {
    if (this.live?.canCancel) this.live.cancel.abort();
    this.#client.ui.refresh();
  }

  /**
   * Gives a live Run the current settings. Calls take turns, and each reads the settings when its turn comes. The
   * Run's model changes only if this terminal drives it.
   */
  amend(what: SettingsChange): Promise<void> {
    const amended = this.#amendOneAtATime(async () => {
      const { qi, setup } = this.#client;
      // A Run that is still starting took the earlier settings.
      while (this.live && !this.timeline.phase) await this.#client.waitForChange();
      if (!this.live || isUserOperation(this.timeline.run)) return;
      const settings = setup.resolve();
      if (what === "model" && this.live.run) return this.live.run.switchModel(settings);
      const options = what === "grants" ? toRunOptions(settings) : { mode: settings.mode };
      await qi.retrying(() => qi.kernel.amend({ session: this.id, options }));
    });
    return amended.catch((error: unknown) => {
      // If the Run has just ended, there is nothing to amend.
      if (refusalKind(error) !== "over") throw error;
    });
  }

  /** Cancels a Run that this terminal drives. A Run that anyone else drives goes on. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#followUp.abort();
    this.#questions.track();
    if (!this.live?.isDriven) return;
    this.cancel();
    await this.idle;
  }

  /** Starts a Run and shows it to its end. `onRecorded` is called once the kernel has stored an event of it. */
  async #drive(request: RunRequest, live: OwnLiveWork, onRecorded: () => void): Promise<void> {
    const { qi, setup, ui } = this.#client;
    const settings = setup.resolve(request.values ?? (await this.#inheritFromGoal(request)));
    const seqBefore = this.#shownSeq;
    live.isDriven = !settings.detach;
    this.hasStartedRun ||= live.isDriven;
    await driveRun(qi, setup, this.id, request, {
      cancel: live.cancel.signal,
      settings,
      // `submit` has already expanded an ordinary prompt, but not the argument of a command such as /goal.
      expandsTemplates: Boolean(request.goal || request.bestOf || request.workflow),
      onStart(run): void {
        if (live.isDriven) live.run = run;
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

  /** A goal goes on with its own checks and budgets, which are not this terminal's. */
  async #inheritFromGoal({ resume, goal }: RunRequest): Promise<LayerValues> {
    if (!resume) return {};
    const { qi } = this.#client;
    const { lastRun, goalOptions } = await qi.retrying(() => qi.kernel.getSession({ session: this.id }));
    const resumesGoal = goal || asKind(lastRun, "goal");
    return resumesGoal && goalOptions ? { ...inheritValues(goalOptions, "resumedGoal"), mode: "agent" } : {};
  }

  /** Follows another terminal's Run, or a detached one, if there is one. */
  async #follow({ cancel }: LiveWork): Promise<void> {
    const { qi } = this.#client;
    await qi.retrying(() => qi.kernel.recover({ session: this.id }));
    await this.catchUp();
    cancel.signal.addEventListener("abort", () => {
      // The Run may have ended meanwhile.
      qi.retrying(() => qi.kernel.cancel({ session: this.id })).catch(logIfBug);
    });
    await this.#showAll(subscribe(qi, this.id, this.#shownSeq, "idle", this.#closing.signal));
  }

  /** Makes the job the Session's live work. */
  #startWork(job: (live: OwnLiveWork) => Promise<void>, { canCancel } = { canCancel: true }): void {
    if (this.live) throw new Refusal(this.#client.say("busy"));
    const live = { sinceMs: Date.now(), cancel: new AbortController(), canCancel, isDriven: false };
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
        if (!this.#isClosed) await this.#continueAfterWork(hasFinished, Date.now() - live.sinceMs);
      }
    });
  }

  /** The queued messages assumed that the work would be done. If it was not, they go back to the person. */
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
    // After the person has left, only the end of the Run that this cancelled is shown.
    if (this.#isClosed && !this.live?.isDriven) return;
    for (const preview of previews) this.timeline.stream(preview);
    const newEvents = events.filter(({ seq }) => seq > this.#shownSeq);
    const entries: Entry[] = [];
    for (const event of newEvents) {
      this.#shownSeq = event.seq;
      entries.push(...this.timeline.add(event));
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
      for await (const { events } of subscribe(this.#client.qi, id, 0, "run_ended", this.#closing.signal)) {
        for (const event of events) child.timeline.add(event);
        this.#client.ui.refresh();
      }
    } catch (error) {
      // The stream only feeds the child's line in the frame, so the Run can go on without it.
      logIfBug(error);
    }
  }

  /** Acts on an event that came after the Session was opened. */
  #reactToEvent({ body }: Event): void {
    const { setup, sessionsWithTasks } = this.#client;
    // An approval for the Session holds here too, whichever terminal gave it.
    if (body?.$case === "runAmended" && body.value.options && this.#wasJustApproved) {
      const { capabilities, paths, network, commands } = inheritValues(body.value.options, "resumedRun");
      setup.add({ capabilities, paths, network, commands });
    }
    this.#wasJustApproved = body?.$case === "actionAnswered" && body.value.verdict === "session";
    const isTaskGranted = body?.$case === "actionDecided" && body.value.decision?.grant && startsTask(body.value);
    if (isTaskGranted && this.live?.isDriven) sessionsWithTasks.add(this.id);
    if (body?.$case === "actionSettled" && sessionsWithTasks.has(this.id)) this.tasks.recount();
  }
}
