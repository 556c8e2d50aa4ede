import type { Watcher } from "../../proto/gen/qi/v1/watchers.ts";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

/** In the words of its flags. */
export function describeTriggers({
  everyMs,
  cron,
  paths,
  events,
  condition,
}: Pick<Watcher, "everyMs" | "cron" | "paths" | "events" | "condition">): string {
  const triggers = [
    everyMs && `every ${formatInterval(everyMs)}`,
    cron && `cron ${cron}`,
    paths.length > 0 && `on change ${paths.join(" ")}`,
    events.length > 0 && `on event ${events.join(" ")}`,
  ];
  return triggers.filter(Boolean).join(", ") + (condition && `, if ${condition}`);
}

/** As a person would type it. */
export function formatInterval(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms % each === 0) ?? ["ms", 1];
  return `${ms / size}${unit}`;
}
