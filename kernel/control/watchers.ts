// All the watchers: adding, finding, firing and stopping them, and their inbox.
import type { Supplies } from "../../proto/gen/qi/v1/kernel.ts";
import { type FireRequest, type Occurrence, type Watcher, WatcherProgress } from "../../proto/gen/qi/v1/watchers.ts";
import { persist } from "../../proto/runtime/connect.ts";
import { messageOf, Refusal } from "../../proto/runtime/errors.ts";
import { maskAll } from "../../proto/runtime/secrets.ts";
import { report } from "../../proto/runtime/serve.ts";
import type { Sessions } from "../sessions.ts";
import { WatcherStore } from "../store/watchers.ts";
import { rehearse } from "./occurrence.ts";
import { nextTime } from "./schedule.ts";
import { Vigil } from "./vigil.ts";

const MAX_WATCHERS = 100;

export class Watchers {
  readonly #sessions: Sessions;
  readonly #store: WatcherStore;
  readonly #vigils = new Map<string, Vigil>();

  /** Carries on those that the last kernel left. */
  constructor(sessions: Sessions) {
    this.#sessions = sessions;
    this.#store = new WatcherStore(sessions.home);
    for (const watcher of this.#store.watchers(true)) this.#keep(watcher);
    this.#report();
  }

  get live(): string[] {
    return [...this.#vigils.keys()];
  }

  list(): Watcher[] {
    return this.#store.watchers(false);
  }

  /** What could never work is refused now, while a person is there to mend it. */
  async add(given: Watcher, { environment, secrets, withheld }: Supplies, signal: AbortSignal): Promise<Watcher> {
    const { executor } = this.#sessions.peers;
    const { id, workspace, paths: globs } = given;
    if (this.#vigils.size >= MAX_WATCHERS)
      throw new Refusal(`There are ${MAX_WATCHERS} watchers, the most that Qi keeps. Stop one: qi watch list --all`);
    const createdAtMs = Date.now();
    const watcher = { ...maskAll(given, secrets).data, secrets, createdAtMs };
    const progress = WatcherProgress.create({ costUsd: 0, nextAtMs: firstTime(watcher) });
    await rehearse(this.#sessions.peers, watcher, environment, signal);
    if (globs.length > 0) progress.stamp = (await persist(() => executor.stamp({ workspace, globs }), signal)).stamp;
    await persist(() => executor.keepEnvironment({ watcher: id, environment, withheld }), signal);
    const known = this.list().find((each) => each.id === id);
    if (known) return known;
    const added = { ...watcher, progress };
    this.#store.put(added);
    this.#keep(added);
    this.#report();
    return added;
  }

  async stop(id: string): Promise<Watcher> {
    const found = this.#find(id);
    await this.#vigils.get(found.id)?.stop();
    return this.#find(found.id);
  }

  fire({ name, note, request }: FireRequest): Watcher[] {
    const all = this.list();
    const listening = all.filter(({ events }) => events.includes(name.toLowerCase()));
    const named = listening.length > 0 ? listening : [this.#find(name, "or event ")];
    const live = named.flatMap(({ id, status }) => (status === "active" && this.#vigils.get(id)) || []);
    if (live.length === 0) throw new Refusal(`Watcher ${named[0]?.id} is ${named[0]?.status}. Add another.`);
    const trigger = listening.length > 0 ? `the event ${name}` : "a request by hand";
    for (const vigil of live) vigil.fire(request, note ? `${trigger}: ${note}` : trigger);
    return live.map(({ watcher }) => watcher);
  }

  inbox(all: boolean): Occurrence[] {
    return this.#store.read().flatMap((occurrence) => {
      const now = this.#sessions.lookUp(occurrence.session);
      const waits = now !== undefined && !now.archived && (now.status === "parked" || now.worktree !== "");
      return all || waits || occurrence.unread ? { ...occurrence, waits } : [];
    });
  }

  #find(id: string, kinds = ""): Watcher {
    const [found, other] = id ? this.list().filter((each) => each.id.startsWith(id.toLowerCase())) : [];
    if (!found) throw new Refusal(`There is no watcher ${kinds}${id}. To see them: qi watch list --all`);
    if (other) throw new Refusal(`More than one watcher starts with ${id}. Give more of its id.`);
    return found;
  }

  #keep(watcher: Watcher): void {
    const vigil = new Vigil(this.#sessions, this.#store, watcher);
    this.#vigils.set(watcher.id, vigil);
    void vigil.over.then(() => {
      this.#vigils.delete(watcher.id);
      this.#report();
    });
  }

  #report(): void {
    report({ kind: "awake", awake: this.#vigils.size > 0 });
  }
}

function firstTime(watcher: Watcher): number {
  const { cron, createdAtMs, expiresAtMs } = watcher;
  let timeMs: number;
  try {
    timeMs = nextTime(watcher, createdAtMs);
  } catch (error) {
    throw new Refusal(`--cron cannot be read: ${messageOf(error)} Give five fields in quotes, such as "0 9 * * 1-5".`);
  }
  if (cron && !timeMs) throw new Refusal(`--cron ${cron} names no time that is still to come.`);
  if (timeMs > expiresAtMs) throw new Refusal("The watcher would expire before its first time. Give a longer --for.");
  return timeMs;
}
