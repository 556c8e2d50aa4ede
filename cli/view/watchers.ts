import type { Watcher } from "../../proto/gen/qi/v1/watchers.ts";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

type Triggers = Pick<Watcher, "everyMs" | "cron" | "paths" | "events" | "condition">;

/** Describes what triggers a watcher's Runs, using the names of the flags that set it up. */
export function describeTriggers({ everyMs, cron, paths, events, condition }: Triggers): string {
  const triggers: string[] = [];
  if (everyMs) triggers.push(`every ${formatInterval(everyMs)}`);
  if (cron) triggers.push(`cron ${cron}`);
  if (paths.length > 0) triggers.push(`on change ${paths.join(" ")}`);
  if (events.length > 0) triggers.push(`on event ${events.join(" ")}`);
  const when = triggers.join(", ");
  return condition ? `${when}, if ${condition}` : when;
}

/** Formats an interval as a person would type it, in the largest unit that divides it. */
export function formatInterval(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms % each === 0) ?? ["ms", 1];
  return `${ms / size}${unit}`;
}
