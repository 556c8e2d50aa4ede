import type { Body } from "./core/state.ts";

const PREAMBLES: readonly Body["$case"][] = ["sessionCreated", "contextCheckpointed", "goalStarted", "goalResumed"];

/** Whether it stands ahead of a Run's start, in the same commit. */
export function isPreamble(body: Body): boolean {
  return body.$case === "planReviewed" ? body.value.verdict !== "rejected" : PREAMBLES.includes(body.$case);
}
