// One scope's memories: an event log of their own, in which each event is a memory as it then was.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Event } from "../../proto/gen/qi/v1/events.ts";
import type { Memory, MemoryScope } from "../../proto/gen/qi/v1/types.ts";
import { Refusal } from "../../proto/runtime/errors.ts";
import { projectDirectory, sessionDirectory, statePath } from "../../proto/runtime/paths.ts";
import { EventLog } from "../store/log.ts";
import { Index } from "./index.ts";

/** Whose memories are in reach. Without an id, no Session's are. */
export interface Place {
  home: string;
  project: string;
  id: string;
}

export interface Book {
  /** Oldest first. */
  memories: Memory[];
  /** By id, how well each matches. */
  scores(query: string): Map<string, number>;
  /** All or nothing. */
  record(...memories: Memory[]): void;
}

export const MAX_MEMORIES = 5000;

/** Two logs open on one file would each take the next seq for its own. */
let turn: Promise<unknown> = Promise.resolve();

export function hasBook(place: Place, scope: MemoryScope): boolean {
  return (scope !== "session" || place.id !== "") && existsSync(join(directoryOf(place, scope), "events.db"));
}

export function withBook<T>(place: Place, scope: MemoryScope, use: (book: Book) => T): Promise<T> {
  const done = turn.then(async () => {
    const directory = directoryOf(place, scope);
    const log = new EventLog(join(directory, "events.db"));
    return Index.using(join(directory, "index.db"), log, indexed, (index) => use(bookOf(log, index))).finally(() =>
      log.close(),
    );
  });
  turn = done.catch(() => {});
  return done;
}

function bookOf(log: EventLog, index: Index): Book {
  const seqs = index.latest();
  const bySeq = new Map(seqs.flatMap((seq) => memoryOf(log.at(seq)).map((memory) => [seq, memory])));
  return {
    memories: [...bySeq.values()],
    scores: (query): Map<string, number> =>
      new Map(index.search(query, MAX_MEMORIES).map(({ seq, score }) => [bySeq.get(seq)?.id ?? "", score])),
    record(...memories): void {
      const [last, timeMs] = [seqs.reduce((a, b) => Math.max(a, b), 0), Date.now()];
      log.append(
        memories.map((value, at) => ({ seq: last + at + 1, timeMs, body: { $case: "memoryRecorded", value } })),
      );
    },
  };
}

function memoryOf(event: Event | undefined): Memory[] {
  return event?.body?.$case === "memoryRecorded" ? [event.body.value] : [];
}

function indexed(event: Event): { text: string; name: string } | undefined {
  return memoryOf(event).map(({ id, text }) => ({ name: id, text }))[0];
}

function directoryOf({ home, project, id }: Place, scope: MemoryScope): string {
  if (scope === "user") return statePath(home, "memory");
  if (scope === "project") return join(projectDirectory(home, project), "memory");
  if (!id) throw new Refusal("That is for one Session's memory. Name it with --session ID.");
  return join(sessionDirectory(home, { project, id }), "memory");
}
