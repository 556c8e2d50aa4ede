// The last guard. Every input passes here before the core sees it, so no event holds a known key, and
// nor does a prompt, which is made of events.
import type { Fingerprint } from "../proto/gen/qi/v1/types.ts";
import { maskAll } from "../proto/runtime/secrets.ts";
import type { Input } from "./core/record.ts";
import type { Body } from "./core/state.ts";
import { isPreamble } from "./preamble.ts";

export function maskInput(raw: Input, secrets: readonly Fingerprint[]): { input: Input; count: number } {
  const { data: input, count } = maskAll(raw, secrets);
  return { input, count: count + (input.kind === "settled" ? input.result.masked : 0) };
}

/** Records that the guard acted, straight after the event that the input became. */
export function withMasking(events: Body[], count: number): Body[] {
  const index = events.findIndex((body) => !isPreamble(body));
  return count > 0 && index >= 0 ? events.toSpliced(index + 1, 0, { $case: "secretMasked", value: { count } }) : events;
}
