// A memory's scope says whose it is: a Session's, a project's or the user's. One scope's memories are an event log of
// their own, in which each event is a memory as it then was.

import { existsSync } from "node:fs";
import { join } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import { refusal } from "../../proto/domain/problems/index.ts";
import type { Event } from "../../proto/gen/qi/v1/events.ts";
import type { Memory, MemoryScope } from "../../proto/gen/qi/v1/types.ts";
import { projectDirectory, sessionDirectory, statePath } from "../../proto/sys/paths.ts";
import { EventLog } from "../store/log.ts";
import { TextIndex } from "./text-index.ts";

/** Names the home, project and Session whose memories are in reach. The Session's id may be empty. */
export interface MemoryOwner {
  home: string;
  project: string;
  id: string;
}

export interface MemoryLog {
  /** Oldest first. */
  memories: Memory[];
  /** Returns, by id, how well each memory matches. */
  scores(query: string): Map<string, number>;
  /** Writes all of them or none. */
  record(...memories: Memory[]): void;
}

export const MAX_MEMORIES = 5000;

/** Each caller waits for the one before, because two logs open on one file would both take the same next seq. */
const oneAtATime: LimitFunction = pLimit(1);

export function hasMemoryLog(owner: MemoryOwner, scope: MemoryScope): boolean {
  return (scope !== "session" || owner.id !== "") && existsSync(join(directoryOf(owner, scope), "events.db"));
}

export function withMemoryLog<T>(owner: MemoryOwner, scope: MemoryScope, use: (log: MemoryLog) => T): Promise<T> {
  return oneAtATime(async () => {
    const directory = directoryOf(owner, scope);
    const log = new EventLog(join(directory, "events.db"), "memory");
    return TextIndex.using(join(directory, "index.db"), log, extractText, (index) =>
      use(readMemoryLog(log, index)),
    ).finally(() => log.close());
  });
}

function readMemoryLog(log: EventLog, index: TextIndex): MemoryLog {
  const seqs = index.latest();
  const bySeq = new Map(seqs.flatMap((seq) => memoryOf(log.at(seq)).map((memory) => [seq, memory])));
  return {
    memories: [...bySeq.values()],
    scores: (query): Map<string, number> =>
      new Map(index.search(query, MAX_MEMORIES).map(({ seq, score }) => [bySeq.get(seq)?.id ?? "", score])),
    record(...memories): void {
      const last = seqs.reduce((a, b) => Math.max(a, b), 0);
      const timeMs = Date.now();
      log.append(
        memories.map((value, at) => ({ seq: last + at + 1, timeMs, body: { $case: "memoryRecorded", value } })),
      );
    },
  };
}

function memoryOf(event: Event | undefined): Memory[] {
  return event?.body?.$case === "memoryRecorded" ? [event.body.value] : [];
}

function extractText(event: Event): { text: string; name: string } | undefined {
  return memoryOf(event).map(({ id, text }) => ({ name: id, text }))[0];
}

function directoryOf({ home, project, id }: MemoryOwner, scope: MemoryScope): string {
  if (scope === "user") return statePath(home, "memory");
  if (scope === "project") return join(projectDirectory(home, project), "memory");
  if (!id) throw refusal("memoryNeedsSession");
  return join(sessionDirectory(home, { project, id }), "memory");
}
