// Some fields of a request are worth sending, and are refused by some accounts, clouds or resellers in a way that
// cannot be known beforehand. Such a field is left out from its first refusal on.
import type { Credential } from "../credentials.ts";
import { WireError } from "../wire-error.ts";

/** By each field, the words with which it is refused. */
const REFUSALS = {
  reasoningSummary: /verified to generate reasoning summaries/i,
  encryptedReasoning: /Encrypted content is not supported/i,
  interleavedThinking: /interleaved-thinking|invalid beta flag/i,
  eagerInputStreaming: /eager_input_streaming/,
};

/** System messages are refused in many different words, so `sendWithFallback` deals with those. */
export type OptionalField = keyof typeof REFUSALS | "systemMessages";

const refusedFields = new WeakMap<Credential, Set<string>>();

export function maySend(credential: Credential, field: OptionalField): boolean {
  return !refusedFields.get(credential)?.has(field);
}

/** Calls `send` again after each new refusal of an optional field. */
export async function sendUntilAccepted<Answer>(credential: Credential, send: () => Promise<Answer>): Promise<Answer> {
  const refused = refusedFieldsOf(credential);
  try {
    return await send();
  } catch (error) {
    const message = error instanceof WireError ? error.message : "";
    const [field] = Object.entries(REFUSALS).find(([name, words]) => !refused.has(name) && words.test(message)) ?? [];
    if (!field) throw error;
    refused.add(field);
    return sendUntilAccepted(credential, send);
  }
}

/**
 * Calls `send`, which uses the field, and after a refusal calls it again without. The field is left out from then on
 * only if that helps.
 */
export async function sendWithFallback<Answer>(
  credential: Credential,
  field: OptionalField,
  send: (usesField: boolean) => Promise<Answer>,
): Promise<Answer> {
  try {
    return await send(true);
  } catch (error) {
    if (!(error instanceof WireError && (error.status === 400 || error.status === 422))) throw error;
    const answer = await send(false);
    refusedFieldsOf(credential).add(field);
    return answer;
  }
}

function refusedFieldsOf(credential: Credential): Set<string> {
  const refused = refusedFields.get(credential) ?? new Set();
  refusedFields.set(credential, refused);
  return refused;
}
