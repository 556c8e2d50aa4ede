// The loop of one watcher. It does one thing at a time, so no two of its Runs overlap. Each thing is stored before it
// is done, so a new kernel takes up the same one.
import { setTimeout as sleep } from "node:timers/promises";
import { maskText } from "../../proto/domain/secrets.ts";
import type { RunEnded, RunStarted } from "../../proto/gen/qi/v1/events.ts";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Notice } from "../../proto/gen/qi/v1/notices.ts";
import { Occurrence, type Watcher, type WatcherProgress } from "../../proto/gen/qi/v1/watchers.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { errorMessage, isDiskFull, isRefusal, logError, problemOf } from "../../proto/rpc/errors.ts";
import { required } from "../../proto/sys/errors.ts";
import { newSessionId } from "../../proto/sys/paths.ts";
import { addCost } from "../core/budgets.ts";
import { clip } from "../core/tokens.ts";
import { inLastDay, mayInterrupt } from "../inbox/interruptions.ts";
import type { Notifier } from "../inbox/notifier.ts";
import type { RunOutcome } from "../run/await-end.ts";
import { requireRoom } from "../run/disk-wait.ts";
import type { Kernel } from "../run/kernel.ts";
import { scopeOf } from "../run/scope.ts";
import { titleOf } from "../session/listing.ts";
import type { WatcherStore } from "../store/watchers.ts";
import { discardCommandSession, runModel, testCondition } from "./occurrence.ts";
import { nextTime } from "./schedule.ts";

/** Timers do not advance while the machine is suspended, so the loop checks the clock this often. */
const POLL_MS = 5000;
/** Between polls of files, the loop waits `factor` times as long as a poll takes, within these bounds. */
const FILE_POLL = { factor: 50, leastMs: 500, mostMs: 60_000 };
/** Changes are debounced: the files count as changed once two polls agree, or after this many polls that do not. */
const MAX_UNSETTLED_POLLS = 20;
/** After a Run has waited for its provider in vain, the next one begins no sooner than this. */
const HOLD_MS = 60_000;
/** These problems end a Run, and go away with time alone. */
const PASSING_PROBLEMS: readonly string[] = ["waitedTooLong", "waitWouldBeTooLong", "homeBudgetSpent"];
/**
 * A program of the user's may answer each Run by changing a watched file, as a server does its log. That wakes the
 * watcher at most this many times in a row.
 */
const MAX_REPEATS = 3;
const REMEMBERED_REQUESTS = 16;
const TEXT_TOKENS = 500;

export class WatcherLoop {
  readonly watcher: Watcher;
  /** Resolves once the loop has ended, and the watcher's key and environment are deleted. */
  readonly ended: Promise<void>;
  readonly #progress: WatcherProgress;
  readonly #kernel: Kernel;
  readonly #store: WatcherStore;
  readonly #notifier: Notifier;
  readonly #stop = new AbortController();
  #wake = new AbortController();
  /** A stamp is a digest of the watched files' names, sizes and times. */
  #lastStamp = "";
  #unsettledPolls = 0;
  /** How many Runs in a row have ended with changes by someone else. */
  #repeats = 0;

  constructor(kernel: Kernel, store: WatcherStore, notifier: Notifier, watcher: Watcher) {
    this.watcher = watcher;
    this.#progress = required(watcher.progress, "the watcher's progress");
    this.#kernel = kernel;
    this.#store = store;
    this.#notifier = notifier;
    if (watcher.status === "stopped") this.#stop.abort();
    this.ended = this.#loop();
  }

  /** Asks for an occurrence. All the triggers that come before it begins are joined into that one. */
  fire(request: string, trigger: string): void {
    const { fired } = this.#progress;
    if (fired.includes(request)) return;
    const masked = maskText(trigger, this.watcher.secrets).text;
    this.#save({
      fired: [...fired, request].slice(-REMEMBERED_REQUESTS),
      pendingTrigger: this.#joinPendingTrigger(masked),
      heldUntilMs: 0,
    });
    this.#wake.abort();
  }

  stop(): Promise<void> {
    if (this.watcher.status === "active") this.watcher.status = "stopped";
    this.#save({});
    this.#stop.abort();
    this.#wake.abort();
    return this.ended;
  }

  async #loop(): Promise<void> {
    const progress = this.#progress;
    for (;;) {
      try {
        if (progress.current) await this.#advanceOccurrence(progress.current);
        else if (progress.unnotified) await this.#notify(progress.unnotified);
        else if (this.watcher.status === "active") await this.#poll();
        else return await this.#release();
      } catch (error) {
        logError(error, { watcher: this.watcher.id });
        await sleep(POLL_MS);
      }
    }
  }

  /** Begins an occurrence if one is due, and otherwise waits a little. */
  async #poll(): Promise<void> {
    const { watcher } = this;
    const progress = this.#progress;
    this.#wake = new AbortController();
    const beganMs = Date.now();
    const newStamp = await this.#findNewStamp();
    const pauseMs = watcher.paths.length > 0 ? pauseAfterFilePoll(Date.now() - beganMs) : POLL_MS;
    const isBlocked = (await this.#isBlocked()) || Date.now() < progress.heldUntilMs;
    const nowMs = Date.now();
    if (watcher.status !== "active") return;
    if (nowMs >= watcher.expiresAtMs || (watcher.maxRuns && progress.runs >= watcher.maxRuns)) {
      watcher.status = "expired";
      return this.#save({});
    }
    const isDue = progress.nextAtMs > 0 && progress.nextAtMs <= nowMs;
    const triggers = [
      progress.pendingTrigger,
      isDue && "its schedule",
      newStamp && `a change to ${watcher.paths.join(", ")}`,
    ];
    const trigger = triggers.filter(Boolean).join("; ");
    if (trigger && !isBlocked) return this.#beginOccurrence(trigger, newStamp, nowMs);
    const comingMs = [progress.nextAtMs, progress.heldUntilMs, watcher.expiresAtMs].filter((timeMs) => timeMs > nowMs);
    const waitMs = Math.min(pauseMs, ...comingMs.map((timeMs) => timeMs - nowMs));
    await sleep(waitMs, undefined, { signal: this.#wake.signal }).catch(() => {});
  }

  #beginOccurrence(trigger: string, newStamp: string | undefined, timeMs: number): void {
    const { id, workspace, prompt } = this.watcher;
    const session = newSessionId();
    this.#save({
      current: Occurrence.create({ watcher: id, workspace, title: titleOf(prompt), trigger, timeMs, session }),
      occurrences: this.#progress.occurrences + 1,
      nextAtMs: nextTime(this.watcher, timeMs),
      filesStamp: newStamp ?? this.#progress.filesStamp,
      pendingTrigger: "",
    });
  }

  async #stampFiles(withoutChangesOf?: Scope): Promise<string> {
    const { workspace, paths: globs } = this.watcher;
    const request = { workspace, globs, withoutChangesOf };
    return (await retryWhileUnavailable(() => this.#kernel.peers.executor.stamp(request))).stamp;
  }

  /** A Run's own changes must not wake the watcher, so they are taken as seen, unless anyone else has made one too. */
  async #stampAfterRun(sessionId: string, settings: RunStarted): Promise<string> {
    const { filesStamp } = this.#progress;
    const scope = await this.#kernel.sessions.withSession(sessionId, ({ session }) => scopeOf(session, settings));
    const stamp = await this.#stampFiles();
    const hasOthersChanges = stamp !== filesStamp && (await this.#stampFiles(scope)) !== filesStamp;
    const wakesAgain = hasOthersChanges && this.#repeats < MAX_REPEATS;
    this.#repeats = wakesAgain ? this.#repeats + 1 : 0;
    return wakesAgain ? filesStamp : stamp;
  }

  /** Returns the files' stamp once they have changed and then stopped changing. */
  async #findNewStamp(): Promise<string | undefined> {
    if (this.watcher.paths.length === 0) return undefined;
    const stamp = await this.#stampFiles();
    // A watcher that Qi 0.1.0 stored starts from the files as they are.
    if (!this.#progress.filesStamp) this.#save({ filesStamp: stamp });
    const hasChanged = stamp !== this.#progress.filesStamp;
    const hasSettled = stamp === this.#lastStamp || this.#unsettledPolls >= MAX_UNSETTLED_POLLS;
    this.#lastStamp = stamp;
    this.#unsettledPolls = hasChanged && !hasSettled ? this.#unsettledPolls + 1 : 0;
    return hasChanged && hasSettled ? stamp : undefined;
  }

  /** While an earlier Run has an effect whose outcome is unknown, another Run could repeat that effect. */
  async #isBlocked(): Promise<boolean> {
    const { sessions } = this.#kernel;
    const { blockedBy } = this.#progress;
    if (!blockedBy) return false;
    const isUnreconciled =
      sessions.findExact(blockedBy) !== undefined &&
      (await sessions.withSession(blockedBy, ({ session }) => session.state.unreconciled.length > 0));
    if (!isUnreconciled) this.#save({ blockedBy: "" });
    return isUnreconciled;
  }

  /** Tests the occurrence's condition, or runs the model if the condition has passed or there is none. */
  async #advanceOccurrence(occurrence: Occurrence): Promise<void> {
    const { watcher } = this;
    const { signal } = this.#stop;
    let outcome: RunOutcome;
    // This throws if the disk is full, and the loop then tries the same occurrence again.
    if (!signal.aborted) requireRoom(this.#kernel.home);
    try {
      if (watcher.condition && !occurrence.needed) {
        const conditionOutput = await testCondition(this.#kernel, watcher, occurrence, signal);
        const current = conditionOutput === undefined ? undefined : { ...occurrence, needed: true, conditionOutput };
        this.#save({ current, problem: "" });
        return await discardCommandSession(this.#kernel, watcher);
      }
      outcome = await runModel(this.#kernel, watcher, occurrence, signal);
    } catch (error) {
      if (isDiskFull(error)) throw error;
      this.#recordProblem({ ...occurrence, problem: problemOf(error) }, this.#describe(error));
      return discardCommandSession(this.#kernel, watcher);
    }
    await this.#recordOutcome(occurrence, outcome);
  }

  /** Returns an empty text for an error that was caused by stopping the watcher. */
  #describe(error: unknown): string {
    if (this.#stop.signal.aborted) return "";
    if (!isRefusal(error)) logError(error, { watcher: this.watcher.id });
    return errorMessage(error);
  }

  /** The same problem at every occurrence goes to the inbox only once. */
  #recordProblem(occurrence: Occurrence, problem: string): void {
    const isNew = problem !== "" && problem !== this.#progress.problem;
    const entry = isNew
      ? ({ ...occurrence, session: "", status: "failed", text: problem, costUsd: 0 } as const)
      : undefined;
    this.#save({ current: undefined, unnotified: entry, problem }, entry);
  }

  async #recordOutcome(occurrence: Occurrence, { ended, workspaceDiff, settings }: RunOutcome): Promise<void> {
    const progress = this.#progress;
    const { status, reason, verified, usage, costUsd, message, problem, unreconciled } = ended;
    const answer = clip(ended.text, TEXT_TOKENS);
    const text = status === "completed" ? answer : clip(message, TEXT_TOKENS);
    const changed = workspaceDiff?.changed ?? 0;
    const entry = {
      ...occurrence,
      conditionOutput: "",
      status,
      reason,
      verified,
      usage,
      costUsd,
      changed,
      text,
      problem,
      pullRequest: ended.delivery?.pullRequest ?? "",
    };
    // Even an empty diff means that an effect ran, which may have touched a watched file without changing it.
    const mayHaveTouchedFiles = workspaceDiff && !settings.worktree && this.watcher.paths.length > 0;
    const change = {
      filesStamp: mayHaveTouchedFiles ? await this.#stampAfterRun(occurrence.session, settings) : progress.filesStamp,
      runs: progress.runs + 1,
      costUsd: addCost(progress.costUsd, costUsd),
      blockedBy: unreconciled.length > 0 ? occurrence.session : "",
      lastAnswer: answer || progress.lastAnswer,
      problem: "",
      current: undefined,
      unnotified: entry,
    };
    this.#save({ ...change, ...this.#keepIfUnserved(occurrence, ended) }, entry);
  }

  /** A Run that could not get the model's first reply has not used up its trigger, or one of the watcher's Runs. */
  #keepIfUnserved({ trigger }: Occurrence, { problem, steps }: RunEnded): Partial<WatcherProgress> {
    if (!problem || !PASSING_PROBLEMS.includes(problem.code) || steps > 1) return {};
    const heldUntilMs = Date.now() + (Number(problem.values.waitMs) || HOLD_MS);
    return { runs: this.#progress.runs, pendingTrigger: this.#joinPendingTrigger(trigger), heldUntilMs };
  }

  #joinPendingTrigger(trigger: string): string {
    const { pendingTrigger } = this.#progress;
    return clip(pendingTrigger && pendingTrigger !== trigger ? `${pendingTrigger}; ${trigger}` : trigger, TEXT_TOKENS);
  }

  /**
   * Runs the watcher's `notify` command. A watcher with none uses the notices that are set up for the whole home. Those
   * follow from a Run's Session, so one is added here only for an occurrence that started no Run.
   */
  async #notify(occurrence: Occurrence): Promise<void> {
    const { id, notify: command, desktop } = this.watcher;
    const { signal } = this.#stop;
    const nowMs = Date.now();
    const notice = Notice.create({ ...occurrence, key: `${id} ${occurrence.timeMs}`, message: occurrence.text });
    if (!command && !occurrence.session) this.#notifier.add(notice);
    if (!command || signal.aborted || !mayInterrupt(this.watcher, this.#progress.interruptionsMs, nowMs))
      return this.#save({ unnotified: undefined });
    const request = { owner: id, target: { command }, notice, desktop };
    const problem = await retryWhileUnavailable(
      () => this.#kernel.peers.executor.sendNotice(request, { signal }),
      signal,
    ).then(
      () => this.#progress.problem,
      (error: unknown) => this.#describe(error),
    );
    const interruptionsMs = [...inLastDay(this.#progress.interruptionsMs, nowMs), nowMs];
    this.#save({ unnotified: undefined, interruptionsMs, problem });
  }

  async #release(): Promise<void> {
    const { id } = this.watcher;
    const { gateway, executor } = this.#kernel.peers;
    await discardCommandSession(this.#kernel, this.watcher);
    await retryWhileUnavailable(() => gateway.drop({ handle: id }));
    // Keeping an empty environment deletes the stored one.
    await retryWhileUnavailable(() => executor.keepEnvironment({ owner: id }));
    this.#store.retire(id);
  }

  /** The progress that the loop acts on changes only after the commit. */
  #save(change: Partial<WatcherProgress>, inboxEntry?: Occurrence): void {
    this.#store.put({ ...this.watcher, progress: { ...this.#progress, ...change } }, inboxEntry);
    Object.assign(this.#progress, change);
  }
}

function pauseAfterFilePoll(tookMs: number): number {
  return Math.min(Math.max(FILE_POLL.factor * tookMs, FILE_POLL.leastMs), FILE_POLL.mostMs);
}
