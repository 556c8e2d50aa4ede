import { existsSync } from "node:fs";
import { join } from "node:path";
import type { SessionRef } from "../proto/gen/qi/v1/types.ts";
import { explain } from "../proto/runtime/connect.ts";
import { Refusal } from "../proto/runtime/errors.ts";
import { log } from "../proto/runtime/log.ts";
import { sessionDirectory } from "../proto/runtime/paths.ts";
import { report } from "../proto/runtime/serve.ts";
import { Driver } from "./driver.ts";
import type { Peers } from "./peers.ts";
import { Session } from "./session.ts";
import { Catalog } from "./store/catalog.ts";

/** A Session that stays open until it is released. */
export interface Held {
  driver: Driver;
  release(): void;
}

/** The open Sessions. One stays in memory while it has a live Run or a caller, and no longer. */
export class Sessions {
  readonly catalog: Catalog;
  readonly #home: string;
  readonly #peers: Peers;
  readonly #open = new Map<string, Driver>();
  readonly #holders = new Map<Driver, number>();

  constructor(home: string, peers: Peers) {
    this.catalog = new Catalog(home);
    this.#home = home;
    this.#peers = peers;
  }

  /** Carries on each Run that the last kernel left live, and indexes Sessions that are new to it. */
  recover(): void {
    for (const ref of this.catalog.review()) {
      try {
        if (!existsSync(join(sessionDirectory(this.#home, ref), "events.db"))) continue;
        const { driver, release } = this.hold(ref);
        this.#index(driver.session);
        release();
      } catch (error) {
        log("error", explain(error), { session: ref.id });
      }
    }
  }

  /** Takes an id, or the start of one. */
  find(id: string): SessionRef {
    const [ref, other] = id ? this.catalog.find(id.toLowerCase()) : [];
    if (!ref) throw new Refusal(`There is no Session ${id}. To see them: qi sessions list --all`);
    if (other && ref.id !== id) throw new Refusal(`More than one Session starts with ${id}. Give more of its id.`);
    return ref;
  }

  hold(ref: SessionRef): Held {
    const open = this.#open.get(ref.id);
    const driver = open && !open.failure ? open : this.#load(ref);
    this.#holders.set(driver, (this.#holders.get(driver) ?? 0) + 1);
    if (driver !== open) driver.report({ kind: "wake" });
    const release = (): void => {
      this.#holders.set(driver, (this.#holders.get(driver) ?? 1) - 1);
      this.#tidy(driver);
    };
    return { driver, release };
  }

  /** The catalog hears of a Run before the log does, so that no live Run is missed after a crash. */
  begin(session: Session, start: () => void): void {
    this.catalog.put(session.ref, { ...session.summary, status: "running" });
    report({ kind: "busy", busy: true });
    try {
      start();
    } finally {
      this.#index(session);
    }
  }

  #load(ref: SessionRef): Driver {
    let session: Session;
    try {
      session = new Session(this.#home, ref);
    } catch (error) {
      const where = sessionDirectory(this.#home, ref);
      throw new Refusal(`Session ${ref.id} cannot be opened: ${explain(error)}. It is untouched, in ${where}`);
    }
    const driver = new Driver(session, this.#peers, () => {
      this.#index(session);
      // An executor that cannot be reached has no sandboxes left.
      this.#peers.executor.release(ref).catch(() => {});
      this.#tidy(driver);
    });
    this.#open.set(ref.id, driver);
    return driver;
  }

  /** The log is the truth, so a catalog that cannot be written stops nothing: the next start mends it. */
  #index({ ref, seq, summary }: Session): void {
    try {
      if (seq > 0) this.catalog.put(ref, summary);
      else this.catalog.drop(ref.id);
    } catch (error) {
      log("error", explain(error), { session: ref.id });
    }
  }

  #tidy(driver: Driver): void {
    if (!driver.busy && this.#holders.get(driver) === 0) {
      this.#holders.delete(driver);
      if (this.#open.get(driver.session.ref.id) === driver) this.#open.delete(driver.session.ref.id);
      driver.session.log.close();
    }
    report({ kind: "busy", busy: [...this.#open.values()].some(({ busy }) => busy) });
  }
}
