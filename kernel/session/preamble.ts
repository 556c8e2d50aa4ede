import type { EventBody } from "../../proto/domain/events.ts";

const PREAMBLES: readonly EventBody["$case"][] = [
  "sessionCreated",
  "contextCheckpointed",
  "goalStarted",
  "goalResumed",
];

/** A preamble is an event that stands ahead of a Run's start, in the same commit. */
export function isPreamble(body: EventBody): boolean {
  return body.$case === "planReviewed" ? body.value.verdict !== "rejected" : PREAMBLES.includes(body.$case);
}
