// Adds, finds, fires and stops watchers.
import { type ProblemCode, refusal } from "../../proto/domain/problems/index.ts";
import { maskAll } from "../../proto/domain/secrets.ts";
import type { RunCredentials } from "../../proto/gen/qi/v1/kernel.ts";
import { type FireRequest, type Watcher, WatcherProgress } from "../../proto/gen/qi/v1/watchers.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";
import { reportToSupervisor } from "../../proto/rpc/serve.ts";
import { messageOf } from "../../proto/sys/errors.ts";
import type { Notifier } from "../inbox/notifier.ts";
import type { Kernel } from "../run/kernel.ts";
import { keepNoticeTarget } from "../run/notice-target.ts";
import type { WatcherStore } from "../store/watchers.ts";
import { checkWatcherCanRun } from "./occurrence.ts";
import { nextTime } from "./schedule.ts";
import { WatcherLoop } from "./watcher-loop.ts";

const MAX_WATCHERS = 100;

export class Watchers {
  readonly #kernel: Kernel;
  readonly #store: WatcherStore;
  readonly #notifier: Notifier;
  readonly #loops = new Map<string, WatcherLoop>();

  /** Carries on the watchers that the last kernel left. */
  constructor(kernel: Kernel, store: WatcherStore, notifier: Notifier) {
    this.#kernel = kernel;
    this.#store = store;
    this.#notifier = notifier;
    for (const watcher of this.#store.list({ onlyLive: true })) this.#startLoop(watcher);
    this.#tellSupervisor();
  }

  get liveIds(): string[] {
    return [...this.#loops.keys()];
  }

  list(): Watcher[] {
    return this.#store.list({ onlyLive: false });
  }

  /** A watcher that could never work is refused now, while the user is there to mend it. */
  async add(given: Watcher, credentials: RunCredentials, signal: AbortSignal): Promise<Watcher> {
    const { environment, secrets, withheld } = credentials;
    const { peers } = this.#kernel;
    const { id, workspace, paths: globs } = given;
    // A request that is sent again, because its reply was lost, adds no watcher.
    const isFull = this.#loops.size >= MAX_WATCHERS && !this.#loops.has(id);
    if (isFull) throw refusal("tooManyWatchers", { most: MAX_WATCHERS });
    const watcher = { ...maskAll(given, secrets).data, secrets, createdAtMs: Date.now() };
    const progress = WatcherProgress.create({ costUsd: 0, nextAtMs: findFirstTime(watcher) });
    await checkWatcherCanRun(peers, watcher, credentials, signal);
    if (globs.length > 0)
      progress.filesStamp = (
        await retryWhileUnavailable(() => peers.executor.stamp({ workspace, globs }), signal)
      ).stamp;
    await retryWhileUnavailable(() => peers.executor.keepEnvironment({ owner: id, environment, withheld }), signal);
    await keepNoticeTarget(peers, credentials, signal);
    const known = this.list().find((each) => each.id === id);
    if (known) return known;
    const added = { ...watcher, progress };
    this.#store.put(added);
    this.#startLoop(added);
    this.#tellSupervisor();
    return added;
  }

  async stop(prefix: string): Promise<Watcher> {
    const { id } = this.#find(prefix, "noSuchWatcher");
    await this.#loops.get(id)?.stop();
    return this.#find(id, "noSuchWatcher");
  }

  /** `name` is an event that watchers listen for, which is a name that the user chose, or else one watcher's id. */
  fire({ name, note, request }: FireRequest): Watcher[] {
    const listening = this.list().filter(({ events }) => events.includes(name.toLowerCase()));
    const named = listening.length > 0 ? listening : [this.#find(name, "noSuchWatcherOrEvent")];
    const loops = named.filter(({ status }) => status === "active").flatMap(({ id }) => this.#loops.get(id) ?? []);
    if (loops.length === 0)
      throw refusal("watcherIsOver", { watcher: named[0]?.id ?? "", status: named[0]?.status ?? "" });
    const trigger = listening.length > 0 ? `the event ${name}` : "a request by hand";
    for (const loop of loops) loop.fire(request, note ? `${trigger}: ${note}` : trigger);
    return loops.map(({ watcher }) => watcher);
  }

  #find(prefix: string, ifAbsent: ProblemCode): Watcher {
    const [found, other] = prefix ? this.list().filter(({ id }) => id.startsWith(prefix.toLowerCase())) : [];
    if (!found) throw refusal(ifAbsent, { name: prefix });
    if (other) throw refusal("ambiguousWatcher", { name: prefix });
    return found;
  }

  #startLoop(watcher: Watcher): void {
    const loop = new WatcherLoop(this.#kernel, this.#store, this.#notifier, watcher);
    this.#loops.set(watcher.id, loop);
    void loop.ended.then(() => {
      this.#loops.delete(watcher.id);
      this.#tellSupervisor();
    });
  }

  /** The services stay up for as long as any watcher is live. */
  #tellSupervisor(): void {
    reportToSupervisor({ kind: "awake", awake: this.#loops.size > 0 });
  }
}

function findFirstTime(watcher: Watcher): number {
  const { cron, createdAtMs, expiresAtMs } = watcher;
  let timeMs: number;
  try {
    timeMs = nextTime(watcher, createdAtMs);
  } catch (error) {
    throw refusal("unreadableCron", { cause: messageOf(error) });
  }
  if (cron && !timeMs) throw refusal("cronNeverDue", { cron });
  if (timeMs > expiresAtMs) throw refusal("watcherExpiresFirst");
  return timeMs;
}
