// The directories that have been read, for all guards and Sessions. Those that nobody asks about are forgotten,
// which gives their watches back.
import type { Stats } from "node:fs";
import { dirname } from "node:path";
import { isWithin } from "../../proto/sys/paths.ts";
import { EVENT_READ_MS, WATCH_IDLE_MS } from "../base/limits.ts";
import { Directory, type Registry } from "./directory.ts";
import { look } from "./places.ts";
import { Watches } from "./watches.ts";

/** How much of a directory is wanted: all that is below it, or only its own entries. */
type Reach = "tree" | "entries";

export class DirectoryCache {
  readonly #registry: Registry;
  /** By path, when it was last asked about. */
  readonly #askedMs: Record<Reach, Map<string, number>> = { tree: new Map(), entries: new Map() };
  #timer: NodeJS.Timeout | undefined;

  constructor(watches: Watches = new Watches()) {
    this.#registry = { watches, byPath: new Map() };
  }

  /** The directory and those below it have heard of every change so far. Use them before anything is awaited. */
  open(path: string, reach: Reach): Directory {
    this.#askedMs[reach].set(path, Date.now());
    this.#timer ??= setInterval(() => this.#maintain(), EVENT_READ_MS).unref();
    this.#registry.watches.deliver();
    const directory = this.#registry.byPath.get(path) ?? new Directory(path, this.#registry);
    directory.check();
    return directory;
  }

  /** Like `look` for each path. A file in a watched tree gets a watch too, and is looked at only after a change. */
  lookAtFiles(paths: readonly string[]): (Stats | undefined)[] {
    if (this.#timer) this.#registry.watches.deliver();
    const verdicts = new Map<Directory, boolean>();
    const isCurrent = (directory: Directory): boolean => {
      const known = verdicts.get(directory);
      if (known !== undefined) return known;
      const { parent } = directory;
      if (!parent && directory.isCurrent) directory.check();
      const verdict = (!parent || isCurrent(parent)) && directory.isCurrent;
      verdicts.set(directory, verdict);
      return verdict;
    };
    return paths.map((path) => {
      const directory = this.#registry.byPath.get(dirname(path));
      return directory && isCurrent(directory) ? directory.lookAtFile(path) : look(path);
    });
  }

  /** Empties the queue of events, so that it seldom overflows, and forgets what is idle. */
  #maintain(): void {
    const { watches, byPath } = this.#registry;
    const { tree, entries } = this.#askedMs;
    watches.deliver();
    const expired = removeIdle(tree) + removeIdle(entries);
    if (expired === 0) return;
    const roots = [...tree.keys()];
    for (const [path, directory] of byPath)
      if (!entries.has(path) && !roots.some((root) => isWithin(root, path))) directory.forget();
    if (tree.size + entries.size > 0) return;
    watches.close();
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}

export const directoryCache: DirectoryCache = new DirectoryCache();

/** Returns how many it removed. */
function removeIdle(askedMs: Map<string, number>): number {
  const idle = [...askedMs].filter(([, timeMs]) => Date.now() - timeMs > WATCH_IDLE_MS);
  for (const [path] of idle) askedMs.delete(path);
  return idle.length;
}
