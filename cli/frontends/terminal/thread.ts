// The Session that is on show: it follows the kernel's events, and sends what the person says.

import { spendingOf } from "../../../proto/domain/events.ts";
import { asKind, isUserOperation } from "../../../proto/domain/run-kinds.ts";
import type { Event } from "../../../proto/gen/qi/v1/events.ts";
import type { SessionDetail, Update } from "../../../proto/gen/qi/v1/kernel.ts";
import { isRefusal, refusalKind } from "../../../proto/rpc/errors.ts";
import { Refusal } from "../../../proto/sys/errors.ts";
import { newSessionId } from "../../../proto/sys/paths.ts";
import { Asker } from "../../client/answers.ts";
import type { Request } from "../../client/attend.ts";
import { grantsOf } from "../../client/keys.ts";
import { type ReversalOrder, type ReversalOutcome, runReversal } from "../../client/reversal.ts";
import { Run } from "../../client/run.ts";
import { subscribe } from "../../client/sessions.ts";
import { type Layer, runLayer, termsOf } from "../../settings/settings.ts";
import { startsTask } from "../../view/actions.ts";
import { type ChildView, type Entry, notice, Timeline } from "../../view/timeline.ts";
import { attend } from "./asking.ts";
import type { Client } from "./client.ts";
import { settle } from "./follow-up.ts";
import { catchUpOnRewind } from "./rewound.ts";
import type { Message } from "./surface.ts";
import { TaskTally } from "./tally.ts";

/** How much of a long Session is shown when it is opened. */
const RECENT_EVENTS = 200;
/** A Run that took this long ends with an alert, since the person may be elsewhere. */
const LONG_RUN_MS = 15_000;

export type Change = "mode" | "model" | "grants";

export class Thread {
  readonly id: string;
  readonly timeline: Timeline;
  readonly tasks: TaskTally;
  /** Messages for after the live Run. */
  readonly queue: Message[] = [];
  /** Of the whole Session. Absent if any Step's is not known. */
  costUsd: number | undefined = 0;
  /** The path of the one that is open. */
  worktree = "";
  /** This terminal has started a Run in it. */
  ran = false;
  /** Set from the moment that a Run is asked for until it has ended. */
  live: { sinceMs: number; cancel: AbortController; run?: Run; canCancel: boolean } | undefined;
  /** Resolves when nothing is live, queued or being settled. */
  idle: Promise<void> = Promise.resolve();
  readonly #client: Client;
  readonly #followed = new WeakSet<ChildView>();
  #seq = 0;
  /** The events up to here are already in the cost. */
  #counted = 0;
  readonly #asker = new Asker((action, signal) => void this.#client.guard(() => attend(this.#client, action, signal)));
  #amending: Promise<void> = Promise.resolve();
  #settling = new AbortController();
  readonly #closing = new AbortController();
  #approved = false;

  constructor(client: Client, id: string = newSessionId()) {
    this.#client = client;
    this.id = id;
    this.timeline = new Timeline(id);
    this.tasks = new TaskTally(client, id, this.#closing.signal);
  }

  /** The kernel has it. */
  get stored(): boolean {
    return this.#seq > 0;
  }

  get #closed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Aborted when new work starts, which makes a form about the last Run stale. */
  get settling(): AbortSignal {
    return this.#settling.signal;
  }

  /** Shows the end of a stored Session, and takes up what is open in it. */
  async open({ seq, costUsd, todos }: SessionDetail): Promise<void> {
    this.timeline.todos = todos;
    this.tasks.recount();
    [this.#seq, this.#counted, this.costUsd] = [Math.max(seq - RECENT_EVENTS, 0), seq, costUsd];
    if (this.#seq > 0) this.#client.surface.print(notice(["earlier"]));
    this.#work((cancel) => this.#follow(cancel));
  }

  /** Follows a Run of another terminal's, or a detached one, if there is one. */
  async #follow(cancel: AbortSignal): Promise<void> {
    const { qi } = this.#client;
    await qi.retrying(() => qi.kernel.recover({ session: this.id }));
    await this.catchUp();
    cancel.addEventListener(
      "abort",
      () => void qi.retrying(() => qi.kernel.cancel({ session: this.id })).catch(() => {}),
    );
    await this.#absorb(subscribe(qi, this.id, this.#seq, "idle", this.#closing.signal));
  }

  /** Shows what was recorded while no Run of this terminal's was live. */
  async catchUp(): Promise<void> {
    if (this.stored || this.#counted > 0) await this.#absorb(subscribe(this.#client.qi, this.id, this.#seq, "now"));
  }

  /** Starts a Run with it, or steers the live one. */
  async send(message: Message): Promise<void> {
    const { text, images, prompt = text } = message;
    if (!this.live)
      return this.start(text.startsWith("!") ? { command: text.slice(1) } : { prompt, attachments: images }, message);
    if (text.startsWith("!") || images?.length || !this.live.canCancel) return this.enqueue(message);
    try {
      await this.#client.qi.kernel.steer({ session: this.id, text: prompt });
    } catch (error) {
      // The Run had not yet started, or had just ended.
      if (isRefusal(error)) return this.enqueue(message);
      this.#client.surface.offer(message);
      throw error;
    }
  }

  async enqueue(message: Message): Promise<void> {
    if (this.live) this.queue.push(message);
    else await this.send(message);
    this.#client.surface.refresh();
  }

  /** `message` goes back to the person if no Run comes of it. */
  start({ values, ...request }: Request, message?: Message): void {
    this.#work(async (cancel) => {
      const { qi, setup, surface, invocation, additions } = this.#client;
      let seq: number | undefined;
      try {
        await Promise.all([this.#client.reload(), this.catchUp()]);
        if (this.timeline.phase) {
          if (message) this.queue.push(message);
          surface.print(notice(["elsewhere"], "caution"));
          await this.#follow(cancel);
          seq = -1;
          return;
        }
        seq = this.#seq;
        const place = { session: this.id, workspace: setup.workspace, environment: invocation.environment };
        const settings = setup.settings(values ?? (await this.#goalTerms(request)));
        // What is sent as it stands has been expanded already; the prompt of a command such as /goal has not.
        const own = request.goal || request.bestOf || request.workflow;
        const prompt = (own && request.prompt && (await additions.expanded(request.prompt))) || request.prompt;
        const run = new Run(qi, { ...request, ...place, prompt, settings });
        if (settings.detach) {
          for await (const update of run.updates(cancel)) {
            await this.#absorb([update]);
            break;
          }
          surface.print(notice(["detached"]));
          return await this.#follow(cancel);
        }
        if (this.live) [this.live.run, this.ran] = [run, true];
        await this.#absorb(run.updates(cancel));
      } finally {
        if (message && (seq ?? this.#seq) === this.#seq) surface.offer(message);
      }
    });
  }

  /** Runs an undo, a redo, a rewind or the end of a worktree. One that has begun goes on to its end. */
  reverse(order: ReversalOrder, onDone: (outcome: ReversalOutcome) => Promise<void> | void): void {
    const { qi, setup } = this.#client;
    const job = async (): Promise<void> => {
      await this.catchUp();
      const session = { id: this.id, workspace: setup.workspace };
      await onDone(await runReversal(qi, session, order, (update) => this.#absorb([update])));
    };
    this.#work(job, { canCancel: false });
  }

  /** A goal goes on with its own checks and budgets, which are not this terminal's. */
  async #goalTerms({ resume, goal }: Request): Promise<Layer["values"]> {
    const { qi } = this.#client;
    if (!resume) return {};
    const { lastRun, goalOptions } = await qi.retrying(() => qi.kernel.getSession({ session: this.id }));
    return (goal || asKind(lastRun, "goal")) && goalOptions ? { ...termsOf(goalOptions), mode: "agent" } : {};
  }

  cancel(): void {
    if (this.live?.canCancel) this.live.cancel.abort();
    this.#client.surface.refresh();
  }

  /** Gives a live Run the settings as they are by its turn. Its model changes only if it is this terminal's Run. */
  amend(what: Change): Promise<void> {
    const turn = this.#amending.then(async () => {
      const { qi, setup } = this.#client;
      // A Run that is still starting took the earlier settings.
      while (this.live && !this.timeline.phase) await this.#client.news();
      if (!this.live || isUserOperation(this.timeline.run)) return;
      const settings = setup.settings();
      if (what === "model" && this.live.run) return this.live.run.switchModel(settings);
      const options = what === "grants" ? grantsOf(settings) : { mode: settings.mode };
      await qi.retrying(() => qi.kernel.amend({ session: this.id, options }));
    });
    this.#amending = turn.catch(() => {});
    return turn.catch((error: unknown) => {
      if (refusalKind(error) !== "over") throw error;
    });
  }

  /** A Run of this terminal's is cancelled; anyone else's goes on. */
  async close(): Promise<void> {
    this.#closing.abort();
    this.#settling.abort();
    this.#asker.follow();
    if (!this.live?.run) return;
    this.cancel();
    await this.idle;
  }

  #work(job: (cancel: AbortSignal) => Promise<void>, { canCancel } = { canCancel: true }): void {
    const live = { sinceMs: Date.now(), cancel: new AbortController(), canCancel };
    if (this.live) throw new Refusal(this.#client.say("busy"));
    this.live = live;
    this.#settling.abort();
    this.#settling = new AbortController();
    this.#client.changed();
    this.idle = this.#client.guard(async () => {
      let whole = false;
      try {
        await job(live.cancel.signal);
        whole = true;
      } catch (error) {
        if (!live.cancel.signal.aborted && !this.#closed) throw error;
      } finally {
        [this.live, this.timeline.phase] = [undefined, undefined];
        this.#asker.follow();
        this.#client.changed();
        if (!this.#closed) await this.#afterwards(whole && !live.cancel.signal.aborted, Date.now() - live.sinceMs);
      }
    });
  }

  /** What was queued assumed that the work would be done, so otherwise it goes back to the person. */
  async #afterwards(whole: boolean, tookMs: number): Promise<void> {
    const { surface } = this.#client;
    const { ending } = this.timeline.closing;
    const next = whole && (ending?.ended.status ?? "completed") === "completed" ? this.queue.shift() : undefined;
    if (next) await this.send(next);
    else {
      for (const message of this.queue.splice(0).reverse()) surface.offer(message);
      if (whole && tookMs > LONG_RUN_MS) surface.alert();
      if (whole && ending) await settle(this.#client, ending);
    }
    if (this.live) await this.idle;
  }

  async #absorb(updates: AsyncIterable<Update> | Update[]): Promise<void> {
    for await (const { events, previews } of updates) {
      if (this.#closed && !this.live?.run) return;
      const entries: Entry[] = [];
      for (const preview of previews) this.timeline.stream(preview);
      const fresh = events.filter(({ seq }) => seq > this.#seq);
      for (const event of fresh) {
        this.#seq = event.seq;
        entries.push(...this.timeline.add(event));
        const { body } = event;
        if (event.seq > this.#counted) this.#note(event);
        const paid = body && spendingOf(body);
        if (!paid || event.seq <= this.#counted) continue;
        const { costUsd } = paid;
        this.costUsd = costUsd === undefined || this.costUsd === undefined ? undefined : this.costUsd + costUsd;
      }
      this.#client.surface.print(...entries);
      if (fresh.some(({ body }) => body?.$case === "contextRewound"))
        await catchUpOnRewind(this.#client, this.id, this.timeline);
      this.#client.changed();
      this.#asker.follow(this.live ? this.timeline.asking : undefined);
      for (const [id, child] of this.timeline.children)
        if (!this.#followed.has(child)) void this.#followChild(id, child);
    }
  }

  /** Only for its live line, so a stream that breaks is no loss. */
  async #followChild(id: string, child: ChildView): Promise<void> {
    this.#followed.add(child);
    try {
      for await (const { events } of subscribe(this.#client.qi, id, 0, "run_ended", this.#closing.signal)) {
        for (const event of events) child.timeline.add(event);
        this.#client.surface.refresh();
      }
    } catch {}
  }

  /** An approval for the Session holds here too, whichever terminal gave it. */
  #note({ body }: Event): void {
    if (body?.$case === "runStarted" || body?.$case === "runResumed")
      this.worktree = body.value.worktree || this.worktree;
    if (
      body?.$case === "runEnded" &&
      body.value.status === "completed" &&
      asKind(this.timeline.run, "undo")?.closesWorktree
    )
      this.worktree = "";
    if (body?.$case === "runAmended" && body.value.options && this.#approved) {
      const { capabilities, paths, network, commands } = runLayer(body.value.options).values;
      this.#client.setup.add({ capabilities, paths, network, commands });
    }
    if (this.live?.run && body?.$case === "actionDecided" && body.value.decision?.grant && startsTask(body.value))
      this.#client.withTasks.add(this.id);
    if (body?.$case === "actionSettled" && this.#client.withTasks.has(this.id)) this.tasks.recount();
    this.#approved = body?.$case === "actionAnswered" && body.value.verdict === "session";
  }
}
