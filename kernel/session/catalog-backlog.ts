// The Sessions that have to be read from their logs before the catalog is right about them. After an upgrade, or when
// the catalog was deleted, that is every Session. They are read in the background, and a caller waits only for those
// that it asks about.
import { setImmediate } from "node:timers/promises";
import { logError } from "../../proto/rpc/errors.ts";
import { failpoint } from "../../proto/sys/failpoints.ts";
import type { Catalog, StoredSession } from "../store/catalog.ts";
import { SLICE_MS } from "./loader.ts";

/** Returns false if the clock of `performance` reached `untilMs` first. The next call then goes on from there. */
type AddToCatalog = (session: StoredSession, untilMs: number) => boolean;

export class CatalogBacklog {
  readonly #catalog: Catalog;
  readonly #addToCatalog: AddToCatalog;
  readonly #waiting = new Map<string, StoredSession>();

  constructor(catalog: Catalog, addToCatalog: AddToCatalog) {
    this.#catalog = catalog;
    this.#addToCatalog = addToCatalog;
  }

  add(sessions: readonly StoredSession[]): void {
    for (const session of sessions) this.#waiting.set(session.id, session);
  }

  /** Reads two Sessions at most, which is enough to tell whether the prefix is ambiguous. */
  readByPrefix(prefix: string): void {
    const matches = [...this.#waiting.values()].filter(({ id }) => id.startsWith(prefix));
    const shortestFirst = matches.sort((a, b) => a.id.length - b.id.length);
    for (const session of shortestFirst.slice(0, 2)) this.#read(session);
  }

  /** Reads the Sessions of one project, or else all of them. */
  async readAll(project?: string): Promise<void> {
    const wanted = [...this.#waiting.values()].filter((session) => !project || session.project === project);
    while (wanted.length > 0) {
      await setImmediate();
      try {
        this.#catalog.inOneCommit(() => this.#readSlice(wanted));
      } catch (error) {
        // A catalog that cannot be written stops nothing, because the next start mends it from the logs.
        logError(error);
      }
    }
  }

  /** Takes what it has read out of `sessions`. */
  #readSlice(sessions: StoredSession[]): void {
    const untilMs = performance.now() + SLICE_MS;
    for (let session = sessions.at(-1); session && performance.now() < untilMs; session = sessions.at(-1)) {
      this.#read(session, untilMs);
      if (!this.#waiting.has(session.id)) sessions.pop();
    }
  }

  #read(session: StoredSession, untilMs = Infinity): void {
    // The Session leaves the list first. If it cannot be opened, `addToCatalog` looks it up by its id, and that lookup
    // would otherwise start to read it again.
    if (!this.#waiting.delete(session.id)) return;
    const isAdded = this.#addToCatalog(session, untilMs);
    if (isAdded) failpoint("after a Session is read for the catalog", session);
    else this.#waiting.set(session.id, session);
  }
}
