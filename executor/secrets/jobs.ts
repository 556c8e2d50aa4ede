// The parts of masking that read all of a text.
import { findSecrets, maskAll, maskText } from "../../proto/domain/secrets.ts";
import type { Fingerprint } from "../../proto/gen/qi/v1/types.ts";
import type { Job } from "../base/jobs/job.ts";
import { OUTPUT_TIMEOUT_MS, QUICK_TEXT_BYTES } from "../base/limits.ts";
import { vendorTokensIn } from "./vendor-tokens.ts";

interface Search {
  text: string;
  apiKeys: readonly Fingerprint[];
  /** The fingerprints of values from withheld files and variables, which may be secrets. */
  candidateLists: (readonly Fingerprint[])[];
}

/** Finds the candidates and the vendors' tokens that a text has, apart from the providers' API keys. */
export const FIND_SECRET_VALUES: Job<Search, { values: string[] }> = {
  name: "The call ran, but searching its output for secrets",
  timeoutMs: OUTPUT_TIMEOUT_MS,
  quickBytes: QUICK_TEXT_BYTES,
  run({ text, apiKeys, candidateLists }): { values: string[] } {
    const withoutApiKeys = maskText(text, apiKeys).text;
    const sightings = candidateLists.flatMap((secrets) => findSecrets(withoutApiKeys, secrets));
    return { values: [...new Set([...sightings.map(({ value }) => value), ...vendorTokensIn(withoutApiKeys)])] };
  },
};

export const MASK_DATA: Job<{ data: unknown; secrets: readonly Fingerprint[] }, { data: unknown; count: number }> = {
  name: "The call ran, but masking the secrets in its output",
  timeoutMs: OUTPUT_TIMEOUT_MS,
  quickBytes: QUICK_TEXT_BYTES,
  run: ({ data, secrets }) => maskAll(data, secrets),
};
