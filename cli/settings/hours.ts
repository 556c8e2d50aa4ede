import type { WatcherHours } from "../../proto/gen/qi/v1/watchers.ts";

/** Reads a period of the day, such as 22:00-07:00. Returns undefined unless it has two different times. */
export function parseHours(value: string): WatcherHours | undefined {
  const times = value.split(/[-–]/).map(parseTimeOfDay);
  const [from, to] = times;
  return times.length === 2 && from !== undefined && to !== undefined && from !== to ? { from, to } : undefined;
}

/** Returns the minutes since midnight, or undefined if the text is not a valid time of day. */
function parseTimeOfDay(text: string): number | undefined {
  const match = /^([01]?\d|2[0-4])(?::([0-5]\d))?$/.exec(text.trim());
  if (!match) return undefined;
  const [, hour, minute = "0"] = match;
  const minutes = 60 * Number(hour) + Number(minute);
  return minutes > 24 * 60 ? undefined : minutes % (24 * 60);
}
