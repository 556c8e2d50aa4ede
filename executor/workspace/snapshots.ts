import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Scope } from "../../proto/gen/qi/v1/executor.ts";
import { Survey } from "../../proto/gen/qi/v1/types.ts";
import { messageOf, required } from "../../proto/runtime/errors.ts";
import { projectDirectory, sessionDirectory } from "../../proto/runtime/paths.ts";
import { writeDurably } from "../disk.ts";
import { MAX_LISTED_CHANGES } from "../limits.ts";
import { findProgram } from "../programs.ts";
import { SnapshotStore } from "./store.ts";

/** A survey after a crash has no client's PATH. */
const SYSTEM_PATH = "/usr/bin:/usr/local/bin";

/** What a Run changed, told by comparing snapshots, so it covers what commands did too. */
export class Snapshots {
  readonly #home: string;
  readonly #turns = new Map<string, Promise<unknown>>();

  constructor(home: string) {
    this.#home = home;
  }

  /** Snapshots the workspace before a Run's first effect. If that fails, the surveys say why. */
  async markBefore(scope: Scope): Promise<void> {
    if (existsSync(this.#mark(scope))) return;
    const mark = await this.#inTurn(scope, (store) => store.take()).then(
      (before) => ({ before }),
      (error) => ({ problem: messageOf(error) }),
    );
    writeDurably(this.#mark(scope), Survey.encode(Survey.create(mark)).finish());
  }

  async survey(scope: Scope): Promise<Survey> {
    const mark = existsSync(this.#mark(scope)) ? Survey.decode(readFileSync(this.#mark(scope))) : undefined;
    if (mark?.problem) return mark;
    return this.#inTurn(scope, async (store) => {
      const snapshot = await store.take();
      const before = mark?.before ?? snapshot;
      const changes = await store.changes(before, snapshot);
      return { before, snapshot, changes: changes.slice(0, MAX_LISTED_CHANGES), changed: changes.length, problem: "" };
    }).catch((error) => Survey.create({ problem: messageOf(error) }));
  }

  #mark({ session, run }: Scope): string {
    return join(sessionDirectory(this.#home, required(session, "session")), "before", run.replace(/\W/g, ""));
  }

  /** Sessions of one project share a store, and take turns at it. */
  #inTurn<T>({ session, workspace, environment }: Scope, use: (store: SnapshotStore) => Promise<T>): Promise<T> {
    const directory = join(projectDirectory(this.#home, required(session, "session").project), "snapshots");
    const start = async (): Promise<T> => {
      const git = findProgram("git", `${environment.PATH}:${SYSTEM_PATH}`, workspace);
      if (!git) throw new Error("git is not installed");
      return use(new SnapshotStore(directory, workspace, git));
    };
    const turn = (this.#turns.get(directory) ?? Promise.resolve()).then(start, start);
    this.#turns.set(directory, turn);
    return turn;
  }
}
