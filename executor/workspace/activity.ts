// When a Run's effects were running. A file that last changed at another time was changed by someone
// else: while the model thought, or between a crash and the survey that follows it.
import { appendFileSync, existsSync, readFileSync, statSync } from "node:fs";

const HEARTBEAT_MS = 100;
/** How long after its last heartbeat a dead executor may still have been at work. */
const GRACE_MS = 250;
/** A file's clock moves in ticks, and so runs a little behind. */
export const TICK_MS = 12;

export async function recordActivity<T>(file: string, effect: () => Promise<T>): Promise<T> {
  const startMs = fileClockMs(file);
  const note = (marginMs: number): void => {
    try {
      appendFileSync(file, `${startMs} ${Date.now() + marginMs}\n`);
    } catch {
      // Its changes then count as someone else's, which an undo keeps and names.
    }
  };
  note(GRACE_MS);
  const heartbeat = setInterval(note, HEARTBEAT_MS, GRACE_MS);
  try {
    return await effect();
  } finally {
    clearInterval(heartbeat);
    note(1);
  }
}

/** On a busy machine the clock that stamps files can lag by more than a tick, so it is asked itself. */
function fileClockMs(file: string): number {
  try {
    appendFileSync(file, "\n");
    return Math.min(statSync(file).mtimeMs, Date.now());
  } catch {
    return Date.now();
  }
}

/** Returns a test of a file's change time. An older file was moved there, and whole seconds say too little. */
export function changedByOthers(file: string, sinceMs: number): (changedAtMs: number) => boolean {
  const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
  const spans = [...new Map(lines.map((line) => line.split(" ").map(Number) as [number, number]))];
  return (at): boolean =>
    at > sinceMs && at % 1000 !== 0 && !spans.some(([start, end]) => at >= start - TICK_MS && at <= end);
}
