// The last guard. Every input passes here before the core sees it, so no event holds a known key, and
// nor does a prompt, which is made of events.
import type { Fingerprint, Result } from "../proto/gen/qi/v1/types.ts";
import { findSecrets, maskAll, maskOf } from "../proto/runtime/secrets.ts";
import type { Transcript } from "./context/transcript.ts";
import type { Input } from "./core/record.ts";
import type { Body } from "./core/state.ts";
import { isPreamble } from "./preamble.ts";

export function maskInput(
  raw: Input,
  secrets: readonly Fingerprint[],
  transcript: Transcript,
): { input: Input; count: number } {
  const restored = "result" in raw ? { ...raw, result: unmaskSupplied(raw.result, transcript) } : raw;
  const { data: input, count } = maskAll(restored, secrets);
  return { input, count: count + (input.kind === "settled" ? input.result.masked : 0) };
}

/**
 * Puts back each value that the executor masked and that the user or the model wrote into the conversation. The
 * provider has it already, and a file that the model wrote must read as it was written.
 */
export function unmaskSupplied(result: Result, { entries }: Transcript): Result {
  if (result.masks.length === 0) return result;
  const written = entries
    .filter(({ message, spoken, call }) => message.role !== "tool" || (spoken && call?.tool === "ask"))
    .flatMap(({ message }) => [message.text, ...message.calls.map((call) => call.arguments)]);
  const sightings = written.flatMap((text) => findSecrets(text, result.masks));
  let { output, diff, masked } = result;
  for (const [mask, value] of new Map(sightings.map(({ secret, value }) => [maskOf(secret.hash), value]))) {
    masked -= `${output}${diff}`.split(mask).length - 1;
    output = output.replaceAll(mask, () => value);
    diff = diff.replaceAll(mask, () => value);
  }
  return { ...result, output, diff, masked: Math.max(masked, 0), masks: [] };
}

/** Records that the guard acted, straight after the event that the input became. */
export function withMasking(events: Body[], count: number): Body[] {
  const index = events.findIndex((body) => !isPreamble(body));
  return count > 0 && index >= 0 ? events.toSpliced(index + 1, 0, { $case: "secretMasked", value: { count } }) : events;
}
