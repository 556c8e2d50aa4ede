// When a watcher is due, and when it may notify. The caller gives the time, so nothing here reads the clock.
import { Cron } from "croner";
import type { Watcher } from "../../proto/gen/qi/v1/watchers.ts";

const DAY_MS = 86_400_000;

/** Returns the first time after now, however many were missed, or 0 for never. It throws for an unreadable cron. */
export function nextTime({ everyMs, cron, timezone, createdAtMs }: Watcher, nowMs: number): number {
  if (everyMs) return createdAtMs + everyMs * (Math.floor((nowMs - createdAtMs) / everyMs) + 1);
  if (!cron) return 0;
  const next = new Cron(cron, { timezone: timezone || "UTC" }).nextRun(new Date(nowMs));
  return next?.getTime() ?? 0;
}

export function inLastDay(timesMs: readonly number[], nowMs: number): number[] {
  return timesMs.filter((timeMs) => nowMs - timeMs < DAY_MS);
}

export function mayInterrupt(watcher: Watcher, nowMs: number): boolean {
  const recent = inLastDay(watcher.progress?.interruptionsMs ?? [], nowMs);
  return recent.length < watcher.maxInterruptions && !isQuiet(watcher, nowMs);
}

function isQuiet({ quiet, timezone }: Watcher, nowMs: number): boolean {
  if (!quiet) return false;
  const clock = new Date(nowMs).toLocaleTimeString("en-GB", { timeZone: timezone || "UTC", hourCycle: "h23" });
  const [hours = 0, minutes = 0] = clock.split(":").map(Number);
  const now = 60 * hours + minutes;
  return quiet.from < quiet.to ? quiet.from <= now && now < quiet.to : quiet.from <= now || now < quiet.to;
}
