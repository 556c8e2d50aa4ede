// Every input is masked here before the core sees it. So no event holds a known key, and nor does any prompt, which is
// made of events.
import type { EventBody } from "../../proto/domain/events.ts";
import { findSecrets, maskAll, maskOf } from "../../proto/domain/secrets.ts";
import type { Fingerprint, Result } from "../../proto/gen/qi/v1/types.ts";
import type { Entry, Transcript } from "../context/transcript.ts";
import type { Input } from "../core/inputs.ts";
import { isPreamble } from "../session/preamble.ts";

/** `count` is how often a secret was masked, here or by the executor. */
export function maskInput(
  unmasked: Input,
  secrets: readonly Fingerprint[],
  transcript: Transcript,
): { input: Input; count: number } {
  const restored =
    "result" in unmasked ? { ...unmasked, result: unmaskKnownValues(unmasked.result, transcript) } : unmasked;
  const { data: input, count } = maskAll(restored, secrets);
  return { input, count: count + (input.kind === "settled" ? input.result.masked : 0) };
}

/**
 * Puts back each value that the executor masked and that the user or the model wrote into the conversation. The
 * provider has it already, and a file that the model wrote must read as it was written.
 */
export function unmaskKnownValues(result: Result, { entries }: Transcript): Result {
  if (result.masks.length === 0) return result;
  const written = entries
    .filter(isWrittenByUserOrModel)
    .flatMap(({ message }) => [message.text, ...message.calls.map((call) => call.arguments)]);
  const sightings = written.flatMap((text) => findSecrets(text, result.masks));
  const valuesByMask = new Map(sightings.map(({ secret, value }) => [maskOf(secret.hash), value]));
  let { output, diff, masked } = result;
  for (const [mask, value] of valuesByMask) {
    masked -= `${output}${diff}`.split(mask).length - 1;
    output = output.replaceAll(mask, () => value);
    diff = diff.replaceAll(mask, () => value);
  }
  return { ...result, output, diff, masked: Math.max(masked, 0), masks: [] };
}

function isWrittenByUserOrModel({ message, isPinned, call }: Entry): boolean {
  const isUsersAnswer = Boolean(isPinned) && call?.tool === "ask";
  return message.role !== "tool" || isUsersAnswer;
}

/** Records that secrets were masked, straight after the event that the input became. */
export function noteMasking(events: EventBody[], count: number): EventBody[] {
  const index = events.findIndex((body) => !isPreamble(body));
  if (count === 0 || index < 0) return events;
  return events.toSpliced(index + 1, 0, { $case: "secretMasked", value: { count } });
}
