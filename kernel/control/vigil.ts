// One watcher's life. It does one thing at a time, so no two of its Runs overlap, and each thing is
// stored before it is done, so a new kernel takes up the same one.
import { setTimeout as sleep } from "node:timers/promises";
import { Occurrence, type Watcher, type WatcherProgress } from "../../proto/gen/qi/v1/watchers.ts";
import { explain, persist } from "../../proto/runtime/connect.ts";
import { required } from "../../proto/runtime/errors.ts";
import { log } from "../../proto/runtime/log.ts";
import { newSessionId } from "../../proto/runtime/paths.ts";
import { maskText } from "../../proto/runtime/secrets.ts";
import { clip } from "../context/tokens.ts";
import { addCost } from "../core/apply.ts";
import type { Driver } from "../driver.ts";
import type { Outcome } from "../launch.ts";
import { titleOf } from "../session.ts";
import type { Sessions } from "../sessions.ts";
import type { WatcherStore } from "../store/watchers.ts";
import { discardErrands, notify, runOccurrence, testCondition } from "./occurrence.ts";
import { inLastDay, mayInterrupt, nextTime } from "./schedule.ts";

/** A timer stands still while the machine sleeps, so the clock is read again this often. */
const LOOK_MS = 5000;
/** Between looks at files: so many times what a look takes, within these bounds. */
const FILE_LOOKS = { rest: 50, leastMs: 500, mostMs: 60_000 };
/** Files count as changed once two looks agree, or after this many that do not. */
const MAX_UNSETTLED_LOOKS = 20;
const REMEMBERED_REQUESTS = 16;
const TEXT_TOKENS = 500;

export class Vigil {
  readonly watcher: Watcher;
  /** Resolves once it has ended, and its key and environment are gone. */
  readonly over: Promise<void>;
  readonly #progress: WatcherProgress;
  readonly #sessions: Sessions;
  readonly #store: WatcherStore;
  readonly #stop = new AbortController();
  #wake = new AbortController();
  #seen = { stamp: "", unsettled: 0 };

  constructor(sessions: Sessions, store: WatcherStore, watcher: Watcher) {
    this.watcher = watcher;
    this.#progress = required(watcher.progress, "the watcher's progress");
    this.#sessions = sessions;
    this.#store = store;
    if (watcher.status === "stopped") this.#stop.abort();
    this.over = this.#keep();
  }

  fire(request: string, trigger: string): void {
    const { fired, owed } = this.#progress;
    if (fired.includes(request)) return;
    const said = maskText(trigger, this.watcher.secrets).text;
    this.#save({
      fired: [...fired.slice(1 - REMEMBERED_REQUESTS), request],
      owed: clip(owed && owed !== said ? `${owed}; ${said}` : said, TEXT_TOKENS),
    });
    this.#wake.abort();
  }

  stop(): Promise<void> {
    if (this.watcher.status === "active") this.watcher.status = "stopped";
    this.#save({});
    this.#stop.abort();
    this.#wake.abort();
    return this.over;
  }

  async #keep(): Promise<void> {
    for (const progress = this.#progress; ; ) {
      try {
        if (progress.current) await this.#occur(progress.current);
        else if (progress.untold) await this.#tell(progress.untold);
        else if (this.watcher.status === "active") await this.#look();
        else return await this.#release();
      } catch (error) {
        log("error", explain(error), { watcher: this.watcher.id });
        await sleep(LOOK_MS);
      }
    }
  }

  /** Begins an occurrence if one is due, and otherwise waits a little. */
  async #look(): Promise<void> {
    const [watcher, progress, beganMs] = [this.watcher, this.#progress, Date.now()];
    this.#wake = new AbortController();
    const stamp = await this.#changedStamp();
    const { rest, leastMs, mostMs } = FILE_LOOKS;
    const restMs =
      watcher.paths.length > 0 ? Math.min(Math.max(rest * (Date.now() - beganMs), leastMs), mostMs) : LOOK_MS;
    const [blocked, nowMs] = [await this.#isBlocked(), Date.now()];
    if (watcher.status !== "active") return;
    if (nowMs >= watcher.expiresAtMs || (watcher.maxRuns && progress.runs >= watcher.maxRuns)) {
      watcher.status = "expired";
      return this.#save({});
    }
    const due = progress.nextAtMs > 0 && progress.nextAtMs <= nowMs;
    const trigger = [progress.owed, due && "its schedule", stamp && `a change to ${watcher.paths.join(", ")}`]
      .filter(Boolean)
      .join("; ");
    if (trigger && !blocked) {
      const origin = { watcher: watcher.id, workspace: watcher.workspace, title: titleOf(watcher.prompt) };
      return this.#save({
        current: Occurrence.create({ ...origin, trigger, timeMs: nowMs, session: newSessionId() }),
        occurrences: progress.occurrences + 1,
        nextAtMs: nextTime(watcher, nowMs),
        stamp: stamp ?? progress.stamp,
        owed: "",
      });
    }
    const coming = [progress.nextAtMs, watcher.expiresAtMs].filter((timeMs) => timeMs > nowMs);
    const waitMs = Math.min(restMs, ...coming.map((timeMs) => timeMs - nowMs));
    await sleep(waitMs, undefined, { signal: this.#wake.signal }).catch(() => {});
  }

  async #stamp(): Promise<string> {
    const { workspace, paths: globs } = this.watcher;
    return (await persist(() => this.#sessions.peers.executor.stamp({ workspace, globs }))).stamp;
  }

  /** The files' stamp, once they have changed and come to rest. */
  async #changedStamp(): Promise<string | undefined> {
    if (this.watcher.paths.length === 0) return undefined;
    const [stamp, before] = [await this.#stamp(), this.#seen];
    const changed = stamp !== this.#progress.stamp;
    const settled = stamp === before.stamp || before.unsettled >= MAX_UNSETTLED_LOOKS;
    this.#seen = { stamp, unsettled: changed && !settled ? before.unsettled + 1 : 0 };
    return changed && settled ? stamp : undefined;
  }

  /** Another Run could repeat an effect whose outcome is unknown. */
  async #isBlocked(): Promise<boolean> {
    const { blockedBy } = this.#progress;
    if (!blockedBy) return false;
    const open = ({ session }: Driver): boolean => session.state.unreconciled.length > 0;
    if (this.#sessions.lookUp(blockedBy) && (await this.#sessions.using(blockedBy, open))) return true;
    this.#save({ blockedBy: "" });
    return false;
  }

  async #occur(occurrence: Occurrence): Promise<void> {
    const [sessions, watcher, { signal }] = [this.#sessions, this.watcher, this.#stop];
    let outcome: Outcome;
    try {
      if (watcher.condition && !occurrence.needed) {
        const evidence = await testCondition(sessions, watcher, occurrence, signal);
        const current = evidence === undefined ? undefined : { ...occurrence, needed: true, evidence };
        this.#save({ current, problem: "" });
        return await discardErrands(sessions, watcher);
      }
      outcome = await runOccurrence(sessions, watcher, occurrence, signal);
    } catch (error) {
      const problem = signal.aborted ? "" : explain(error);
      // The same fault at every occurrence is news only once.
      const isNews = problem && problem !== this.#progress.problem;
      const news = isNews
        ? ({ ...occurrence, session: "", status: "failed", text: problem, costUsd: 0 } as const)
        : undefined;
      this.#save({ current: undefined, untold: news, problem }, news);
      return discardErrands(sessions, watcher);
    }
    await this.#record(occurrence, outcome);
  }

  async #record(occurrence: Occurrence, { ended, survey, settings }: Outcome): Promise<void> {
    const progress = this.#progress;
    const { status, reason, verified, usage, costUsd, message, unreconciled } = ended;
    const [changed, answer] = [survey?.changed ?? 0, clip(ended.text, TEXT_TOKENS)];
    const text = status === "completed" ? answer : clip(message, TEXT_TOKENS);
    const news = { ...occurrence, evidence: "", status, reason, verified, usage, costUsd, changed, text };
    // Its own changes must not wake it, and no survey shows those that only touch a file.
    const own = survey && !settings.worktree && this.watcher.paths.length > 0;
    const stamp = own ? await this.#stamp() : progress.stamp;
    const blockedBy = unreconciled.length > 0 ? occurrence.session : "";
    const totals = { runs: progress.runs + 1, costUsd: addCost(progress.costUsd, costUsd) };
    const after = { stamp, blockedBy, lastAnswer: answer || progress.lastAnswer, problem: "" };
    this.#save({ ...totals, ...after, current: undefined, untold: news }, news);
  }

  async #tell(news: Occurrence): Promise<void> {
    const [watcher, nowMs] = [this.watcher, Date.now()];
    if (!watcher.notify || this.#stop.signal.aborted || !mayInterrupt(watcher, nowMs))
      return this.#save({ untold: undefined });
    const problem = await notify(this.#sessions, watcher, news, this.#stop.signal).then(
      () => this.#progress.problem,
      explain,
    );
    const interruptionsMs = [...inLastDay(this.#progress.interruptionsMs, nowMs), nowMs];
    this.#save({ untold: undefined, interruptionsMs, problem });
    await discardErrands(this.#sessions, watcher);
  }

  async #release(): Promise<void> {
    const [{ id }, { gateway, executor }] = [this.watcher, this.#sessions.peers];
    await discardErrands(this.#sessions, this.watcher);
    await persist(() => gateway.drop({ handle: id }));
    await persist(() => executor.keepEnvironment({ watcher: id }));
    this.#store.retire(id);
  }

  /** What it acts on changes only after the commit. */
  #save(change: Partial<WatcherProgress>, news?: Occurrence): void {
    this.#store.put({ ...this.watcher, progress: { ...this.#progress, ...change } }, news);
    Object.assign(this.#progress, change);
  }
}
