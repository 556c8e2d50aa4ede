// The Session that is on show: it follows the kernel's events, and sends what the person says.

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
import { grantsOf } from "../../client/keys.ts";
import type { RunStream } from "../../client/run-stream.ts";
import { subscribe } from "../../client/sessions.ts";
import { runUndo, type UndoOutcome, type UndoRequest } from "../../client/undo.ts";
import { inheritValues } from "../../settings/inheritance.ts";
import type { LayerValues } from "../../settings/layers.ts";
import { type Entry, notice } from "../../view/entries.ts";
import { type ChildView, Timeline } from "../../view/timeline.ts";
import { catchUpOnRewind } from "./after-rewind.ts";
import type { ClientContext, LiveWork, SessionContext, SettingsChange } from "./context.ts";
import { followUpOnRun } from "./follow-up.ts";
import { askUntilAnswered } from "./questions.ts";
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
  readonly withTasks: Set<string>;
  /** Says that something on show has changed. */
  changed(): void;
  /** Waits for the next call of `changed`. */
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
  /** Messages for after the live Run. */
  readonly queue: Message[] = [];
  hasStartedRun = false;
  live: OwnLiveWork | undefined;
  /** It resolves when nothing is live or queued, and no form about the last Run is open. */
  idle: Promise<void> = Promise.resolve();
  readonly #client: SessionHost;
  readonly #followedChildren = new WeakSet<ChildView>();
  /** The last event that has been shown. */
  #seq = 0;
  /** It asks about the Session's waiting Actions, also when another terminal drives the Run. */
  readonly #asker = new QuestionTracker(
    (action, signal) => void this.#client.showingErrors(() => askUntilAnswered(this.#client, action, signal)),
  );
  readonly #amendInTurn: LimitFunction = pLimit(1);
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
    return this.#seq > 0;
  }

  get worktree(): string {
    return this.totals.worktree;
  }

  get followUpSignal(): AbortSignal {
    return this.#followUp.signal;
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Shows the end of a stored Session, and takes up what is open in it. */
  open({ seq, todos }: SessionDetail): void {
    this.timeline.todos = todos;
    this.tasks.recount();
    this.#seq = Math.max(seq - RECENT_EVENTS, 0);
    if (this.#seq > 0) this.#client.ui.print(notice(["earlier"]));
    this.#work((live) => this.#follow(live));
  }

  async catchUp(): Promise<void> {
    if (!this.isStored && this.totals.startSeq === 0) return;
    await this.#showAll(subscribe(this.#client.qi, this.id, this.#seq, "now"));
  }

  async send(message: Message): Promise<void> {
    const { text, images, prompt = text } = message;
    const isShellCommand = text.startsWith("!");
    if (!this.live)
      return this.start(isShellCommand ? { command: text.slice(1) } : { prompt, attachments: images }, message);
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
    this.#work(async (live) => {
      let unsent = message;
      try {
        await Promise.all([this.#client.reload(), this.catchUp()]);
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

  undo(order: UndoRequest, onDone: (outcome: UndoOutcome) => void): void {
    const { qi, setup, language } = this.#client;
    const job = async (): Promise<void> => {
      await this.catchUp();
      const place = { id: this.id, workspace: setup.workspace };
      onDone(await runUndo(qi, place, { ...order, language }, (update) => this.#show(update)));
    };
    this.#work(job, { canCancel: false });
  }

  cancel(): void {
    if (this.live?.canCancel) this.live.cancel.abort();
    this.#client.ui.refresh();
  }

  /** Gives a live Run the settings as they are by its turn. Its model changes only if this terminal drives it. */
  amend(what: SettingsChange): Promise<void> {
    const turn = this.#amendInTurn(async () => {
      const { qi, setup } = this.#client;
      // A Run that is still starting took the earlier settings.
      while (this.live && !this.timeline.phase) await this.#client.waitForChange();
      if (!this.live || isUserOperation(this.timeline.run)) return;
      const settings = setup.resolve();
      if (what === "model" && this.live.run) return this.live.run.switchModel(settings);
      const options = what === "grants" ? grantsOf(settings) : { mode: settings.mode };
      await qi.retrying(() => qi.kernel.amend({ session: this.id, options }));
    });
    return turn.catch((error: unknown) => {
      if (refusalKind(error) !== "over") throw error;
    });
  }

  /** Cancels a Run that this terminal drives. Anyone else's goes on. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#followUp.abort();
    this.#asker.track();
    if (!this.live?.isDriven) return;
    this.cancel();
    await this.idle;
  }

  async #drive(request: RunRequest, live: OwnLiveWork, onRecorded: () => void): Promise<void> {
    const { qi, setup, ui } = this.#client;
    const settings = setup.resolve(request.values ?? (await this.#inheritFromGoal(request)));
    const seqBefore = this.#seq;
    live.isDriven = !settings.detach;
    this.hasStartedRun ||= live.isDriven;
    await driveRun(qi, setup, this.id, request, {
      cancel: live.cancel.signal,
      settings,
      // A prompt that is sent as it stands has been expanded already. That of a command such as /goal has not.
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
    await this.#showAll(subscribe(qi, this.id, this.#seq, "idle", this.#closing.signal));
  }

  /** Makes the job the Session's live work. */
  #work(job: (live: OwnLiveWork) => Promise<void>, { canCancel } = { canCancel: true }): void {
    if (this.live) throw new Refusal(this.#client.say("busy"));
    const live = { sinceMs: Date.now(), cancel: new AbortController(), canCancel, isDriven: false };
    this.live = live;
    this.#followUp.abort();
    this.#followUp = new AbortController();
    this.#client.changed();
    this.idle = this.#client.showingErrors(async () => {
      let hasFinished = false;
      try {
        await job(live);
        hasFinished = !live.cancel.signal.aborted;
      } catch (error) {
        if (!live.cancel.signal.aborted && !this.#closed) throw error;
      } finally {
        this.live = undefined;
        this.timeline.phase = undefined;
        this.#asker.track();
        this.#client.changed();
        if (!this.#closed) await this.#afterWork(hasFinished, Date.now() - live.sinceMs);
      }
    });
  }

  /** The queued messages assumed that the work would be done. If it was not, they go back to the person. */
  async #afterWork(hasFinished: boolean, tookMs: number): Promise<void> {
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
      if (this.#closed) return;
      await this.#show(update);
    }
  }

  async #show({ events, previews }: Update): Promise<void> {
    // After the person has left, only the end of the Run that this cancelled is shown.
    if (this.#closed && !this.live?.isDriven) return;
    for (const preview of previews) this.timeline.stream(preview);
    const fresh = events.filter(({ seq }) => seq > this.#seq);
    const entries: Entry[] = [];
    for (const event of fresh) {
      this.#seq = event.seq;
      entries.push(...this.timeline.add(event));
      this.totals.add(event);
      if (event.seq > this.totals.startSeq) this.#react(event);
    }
    this.#client.ui.print(...entries);
    if (fresh.some(({ body }) => body?.$case === "contextRewound"))
      await catchUpOnRewind(this.#client, this.id, this.timeline);
    this.#client.changed();
    this.#asker.track(this.live ? this.timeline.awaitingAnswer : undefined);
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
      // This is only for the child's live line, so a stream that breaks is no loss.
      logIfBug(error);
    }
  }

  /** Acts on an event that came after the Session was opened. */
  #react({ body }: Event): void {
    const { setup, withTasks } = this.#client;
    // An approval for the Session holds here too, whichever terminal gave it.
    if (body?.$case === "runAmended" && body.value.options && this.#wasJustApproved) {
      const { capabilities, paths, network, commands } = inheritValues(body.value.options, "resumedRun");
      setup.add({ capabilities, paths, network, commands });
    }
    this.#wasJustApproved = body?.$case === "actionAnswered" && body.value.verdict === "session";
    const isTaskGranted = body?.$case === "actionDecided" && body.value.decision?.grant && startsTask(body.value);
    if (isTaskGranted && this.live?.isDriven) withTasks.add(this.id);
    if (body?.$case === "actionSettled" && withTasks.has(this.id)) this.tasks.recount();
  }
}
