// Runs one Session. For each input it asks the core, commits the events, and only then acts on the commands.
import type { EventBody } from "../../proto/domain/events.ts";
import { refusal, stateProblem } from "../../proto/domain/problems/index.ts";
import type { RunStopping } from "../../proto/gen/qi/v1/events.ts";
import type { RunCredentials, SessionSummary } from "../../proto/gen/qi/v1/kernel.ts";
import { errorMessage, isDiskFull, logError } from "../../proto/rpc/errors.ts";
import { required, ServiceFailure } from "../../proto/sys/errors.ts";
import type { Command } from "../core/commands.ts";
import { commitMayWait, decide, type Transition } from "../core/decide.ts";
import type { Input } from "../core/inputs.ts";
import { liveRun, type RunState, type State } from "../core/state.ts";
import { failed, parked, stoppedWith } from "../core/stops.ts";
import { maxWaitOf } from "../core/waiting.ts";
import type { Peers } from "../peers.ts";
import { Feed } from "../session/feed.ts";
import type { SessionDriver } from "../session/registry.ts";
import type { Session } from "../session/session.ts";
import type { SessionChangeFeed } from "../session/session-changes.ts";
import { DiskWait, requireRoom } from "./disk-wait.ts";
import { dispatch } from "./dispatch.ts";
import type { Drain } from "./drain.ts";
import { maskInput, noteMasking } from "./masking.ts";
import { dropPendingCancel, findPendingCancel, keepPendingCancel } from "./pending-cancel.ts";
import { type RunChildren, RunContext, releaseRun } from "./run-context.ts";

export const ORPHANED: RunStopping = parked("credentials", "clientGone");

/** A person who sends one of these gets an answer, so it cannot wait in a queue. */
const ANSWERED_INPUTS: readonly Input["kind"][] = ["start", "steer", "amend", "answer", "reconcile", "retry"];
const DISK_IS_FULL: string = stateProblem("diskIsFull").message;
const HELD_FOR_UPGRADE = "Another build of Qi takes over once all running commands have ended.";

export interface DriverDeps {
  peers: Peers;
  changes: SessionChangeFeed;
  runChildren: RunChildren;
  drain: Drain;
}

export class Driver implements SessionDriver {
  readonly session: Session;
  readonly feed: Feed;
  /** It is set when the Session could not be stored. The Session is then left as a crash would leave it. */
  failure: Error | undefined;
  readonly #deps: DriverDeps;
  readonly #onRunEnd: () => void;
  /** The commands in progress, by key. Aborting a controller abandons its command. */
  readonly #underWay = new Map<string, AbortController>();
  /** A reply that waits to share a commit with its first decision. */
  #uncommitted: Omit<Transition, "commands"> | undefined;
  #run: RunContext | undefined;
  /** While a commit waits for room on the disk, the inputs that have come since. */
  #queued: Input[] | undefined;
  /** How the live Run has been told to stop, although the log may not have that yet. */
  #stopping: RunStopping | undefined;
  #hasPendingCancel = false;
  /** The Run waits for another build to take over. */
  #isHeld = false;
  readonly #diskWait = new DiskWait({
    maxWaitMs: (): number => maxWaitOf(required(this.session.state.run, "the Run").settings),
    onFull: (): void => this.#showDiskWait(),
    onRoom: (): void => this.#hideDiskWait(),
    onTooLong: (): void => this.submitInBackground({ kind: "stop", how: failed("diskIsFull") }),
  });

  constructor(session: Session, deps: DriverDeps, onRunEnd: () => void) {
    this.session = session;
    this.feed = new Feed(session);
    this.#deps = deps;
    this.#onRunEnd = onRunEnd;
  }

  get isBusy(): boolean {
    return this.#run !== undefined;
  }

  /** A Run is live, and no client has claimed it since the kernel started. */
  get isOrphaned(): boolean {
    return this.#run?.isOrphaned ?? false;
  }

  /** The Session as it is listed. This adds what the log cannot say. */
  get summary(): SessionSummary {
    const { summary } = this.session;
    if (summary.status !== "running") return summary;
    if (this.failure) return { ...summary, status: "failed", wait: undefined };
    const message = this.#diskWait.isWaiting ? DISK_IS_FULL : this.#isHeld && HELD_FOR_UPGRADE;
    return message ? { ...summary, wait: { message, untilMs: 0 } } : summary;
  }

  /** Stopping the services now would lose nothing of this Session's. A parent finds its children again afterwards. */
  get isAtRest(): boolean {
    const { state, children } = this.session;
    if (this.#queued) return false;
    const waitsForChildren = [...children.values()].includes("started");
    return !this.isBusy || this.#isHeld || waitsForChildren || liveRun(state)?.modelCall?.wait !== undefined;
  }

  /** Throws if the core refuses the input, or if the log cannot be written. On a full disk, a live Run waits. */
  submit(unmasked: Input): void {
    if (this.failure) throw this.failure;
    if (unmasked.kind === "stop" && this.isBusy && this.#stopping?.status !== "cancelled")
      this.#stopping = unmasked.how;
    if (this.#queued) {
      if (ANSWERED_INPUTS.includes(unmasked.kind)) throw refusal("diskIsFull");
      this.#queued.push(unmasked);
      return;
    }
    const { input, count } = maskInput(unmasked, this.session.secrets.known, this.session.transcript);
    const transition = decide(this.#uncommitted?.state ?? this.session.state, input);
    const { state, commands } = transition;
    const events = [...(this.#uncommitted?.events ?? []), ...noteMasking(transition.events, count)];
    const mayWait = commitMayWait(input, commands);
    this.#uncommitted = mayWait ? { state, events } : undefined;
    try {
      if (events.length > 0 && !mayWait) this.#commit(events, state);
    } catch (error) {
      if (!this.isBusy || !isDiskFull(error)) throw this.#abandon(error);
      this.#commitWhenThereIsRoom({ state, events, commands }).catch((later: unknown) => this.#abandon(later));
      return;
    }
    this.#act({ state, events, commands });
  }

  /** Like `submit`, for an input that no caller waits on. A failure reaches people through the feed. */
  submitInBackground(input: Input): void {
    try {
      this.submit(input);
    } catch (error) {
      this.#abandon(error);
    }
  }

  wake(): void {
    const how = liveRun(this.session.state) && findPendingCancel(this.session);
    this.#hasPendingCancel = how !== undefined;
    this.submitInBackground(how ? { kind: "stop", how } : { kind: "wake" });
  }

  setCredentials(credentials: RunCredentials): void {
    this.#run?.setCredentials(credentials);
  }

  releaseLastRun(): void {
    releaseRun(this.#deps.peers, this.session.ref, this.session.history.segments.at(-1)?.settings);
  }

  async #commitWhenThereIsRoom(transition: Transition): Promise<void> {
    const queued: Input[] = [];
    this.#queued = queued;
    await this.#diskWait.retry(() => this.#commit(transition.events, transition.state));
    this.#queued = undefined;
    // An effect that was cancelled during the wait must not start. The stop's own commands recover it instead.
    const isOverruled = liveRun(transition.state) && queued.some(({ kind }) => kind === "stop");
    if (!isOverruled) this.#act(transition);
    for (const input of queued) this.submit(input);
  }

  #showDiskWait(): void {
    this.feed.showWait(DISK_IS_FULL);
    this.#deps.changes.publish(this.summary);
    if (!this.#stopping) return;
    if (this.#stopping.status === "cancelled" && !this.#hasPendingCancel) {
      keepPendingCancel(this.session, this.#stopping);
      this.#hasPendingCancel = true;
    }
    // The Run cannot end yet, and whoever stopped it should not have to wait for that.
    const { message, problem } = stateProblem("stopsWhenDiskHasRoom");
    this.feed.fail(new ServiceFailure(message, problem));
  }

  #hideDiskWait(): void {
    this.feed.showWait(undefined);
    this.feed.fail(this.failure);
    this.#deps.changes.publish(this.summary);
  }

  #act({ events, commands }: Transition): void {
    this.#matchWork(commands);
    if (events.some(({ $case }) => $case === "goalContinued")) this.#onRunEnd();
  }

  #commit(events: readonly EventBody[], state: State): void {
    const seqBefore = this.session.seq;
    const { wait: waitBefore, asking: askingBefore } = this.session.summary;
    this.session.commit(events, state);
    this.#diskWait.end();
    this.feed.announceCommit();
    const isMidRun = this.isBusy && liveRun(state);
    const { wait, asking } = this.session.summary;
    if (!isMidRun) this.#deps.changes.publish(this.summary, seqBefore);
    else if (wait !== waitBefore || asking?.action !== askingBefore?.action) this.#deps.changes.publish(this.summary);
    this.#run?.spans?.endSettled(events);
  }

  /** Makes the work under way match the work that is wanted. */
  #matchWork(commands: readonly Command[]): void {
    for (const [key, work] of this.#underWay) {
      if (commands.some((command) => command.key === key)) continue;
      this.#underWay.delete(key);
      work.abort();
    }
    const runState = commands.length > 0 ? liveRun(this.session.state) : undefined;
    if (!runState) {
      this.#closeRun();
      return;
    }
    const run = this.#openRun(runState);
    for (const command of commands) if (!this.#underWay.has(command.key)) void this.#carryOut(command, run);
  }

  async #carryOut(command: Command, run: RunContext): Promise<void> {
    const work = new AbortController();
    this.#underWay.set(command.key, work);
    // This defers the work to a microtask, so that the command cannot submit an input while `#matchWork` is running.
    await Promise.resolve();
    let input: Input;
    try {
      input = await this.#diskWait.retry(() => this.#dispatch(command, run, work.signal), work.signal);
    } catch (error) {
      if (work.signal.aborted) return;
      // If an effect's outcome cannot be found out, no event could record it truthfully, so the Session is abandoned.
      if (command.kind === "recover" || command.kind === "cancel") {
        this.#abandon(error);
        return;
      }
      logError(error, { session: this.session.ref.id, command: command.kind });
      input = { kind: "stop", how: stoppedWith("failed", errorMessage(error)) };
    }
    if (work.signal.aborted) return;
    this.#underWay.delete(command.key);
    this.submitInBackground(input);
  }

  /**
   * A command that has failed for a full disk is sent again. That is safe for an effect too, since the executor has
   * answered, and the journal keeps it from running twice.
   */
  async #dispatch(command: Command, run: RunContext, signal: AbortSignal): Promise<Input> {
    if (this.#deps.drain.holds(command)) await this.#hold(signal);
    if (command.kind === "authorize") requireRoom(this.session.directory);
    if (command.kind === "execute" && this.#stopping) return { kind: "wake" };
    return dispatch(command, run, signal);
  }

  async #hold(signal: AbortSignal): Promise<void> {
    this.#isHeld = true;
    this.feed.showWait(HELD_FOR_UPGRADE);
    await this.#deps.drain.awaitResume(signal).finally(() => {
      this.#isHeld = false;
      this.feed.showWait(undefined);
    });
  }

  #openRun(runState: RunState): RunContext {
    this.#run ??= new RunContext(this.session, runState.settings, {
      ...this.#deps,
      showPreview: (preview): void => this.feed.addPreview(preview),
      submit: (input): void => this.submit(input),
      onOrphaned: (): void => this.submitInBackground({ kind: "stop", how: ORPHANED }),
      onDeadline: (): void => this.submitInBackground({ kind: "stop", how: parked("budget", "timeSpent") }),
    });
    this.#run.update(runState);
    return this.#run;
  }

  #closeRun(): void {
    if (this.#hasPendingCancel && !this.failure) dropPendingCancel(this.session);
    this.#hasPendingCancel = false;
    if (!this.#run) return;
    this.#run.close({ hasEnded: !this.failure });
    this.#run = undefined;
    this.#stopping = undefined;
    this.#onRunEnd();
  }

  #abandon(error: unknown): Error {
    if (this.failure) return this.failure;
    const session = this.session.ref.id;
    logError(error, { session });
    const { message, problem } = stateProblem("sessionCannotGoOn", { session, cause: errorMessage(error) });
    this.failure = new ServiceFailure(message, problem);
    this.feed.fail(this.failure);
    this.#matchWork([]);
    return this.failure;
  }
}
