import type { Event, StepCompleted } from "../gen/qi/v1/events.ts";

/** An event without its place in the log. */
export type EventBody = NonNullable<Event["body"]>;

/** The end of what one request started: a Run that no goal or workflow carries on. */
export function endsRequest({ body }: Event): boolean {
  return body?.$case === "runEnded" && !body.value.continues;
}

/** What an event adds to its Session's tokens and cost, if anything. */
export function spendingOf(body: EventBody): Pick<StepCompleted, "usage" | "costUsd"> | undefined {
  switch (body.$case) {
    case "stepCompleted":
    case "contextCompacted":
    case "childEnded":
    case "attemptChosen":
      return body.value;
    default:
      return undefined;
  }
}
