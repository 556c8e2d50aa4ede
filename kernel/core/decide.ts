// The core's one entry point. The driver commits the events, and only then acts on the commands.
import type { EventBody } from "../../proto/domain/events.ts";
import { apply } from "./apply.ts";
import { type Command, commandsFor } from "./commands.ts";
import type { Input } from "./inputs.ts";
import { advance } from "./loop.ts";
import { record } from "./record.ts";
import type { State } from "./state.ts";

export interface Transition {
  state: State;
  events: EventBody[];
  /** All the work that the new state wants, including what is already under way. */
  commands: Command[];
}

/** Records the input, and then all that follows from it without waiting for anything. */
export function decide(before: State, input: Input): Transition {
  const events = record(before, input);
  let state = events.reduce(apply, before);
  for (let more = advance(state); more.length > 0; more = advance(state)) {
    events.push(...more);
    state = more.reduce(apply, state);
  }
  return { state, events, commands: commandsFor(state, input, events) };
}

/** Authorizing changes nothing outside, so a reply may wait to share a commit with the first decision. */
export function commitMayWait(input: Input, commands: readonly Command[]): boolean {
  return input.kind === "replied" && commands.length > 0 && commands.every(({ kind }) => kind === "authorize");
}
