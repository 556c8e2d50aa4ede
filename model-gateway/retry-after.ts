// Finds how long a provider asks its client to wait. Each has its own place and form for that.

export interface HeaderList {
  get(name: string): string | null;
}

const MAX_WAIT_MS: number = 2 ** 31;
const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
/** Gemini has a field. Inside a stream OpenAI has the wait only in its message, as in "try again in 1m30.5s". */
const DURATION_IN_BODY = /(?:"retryDelay":\s*"|try again in )((?:[\d.]+(?:h|ms|m|s))+)\b/;
/** The error for a subscription's usage limit has one of these. */
const SECONDS_IN_BODY = /"resets_in_seconds":\s*(\d+)/;
const EPOCH_IN_BODY = /"resets_at":\s*(\d+)/;
export const DATE_IN_BODY: RegExp = /regain access on (\d{4}-\d\d-\d\d) at (\d\d:\d\d) UTC/;

/** `body` is the provider's error as text. Returns 0 if the provider did not say. */
export function findRetryAfterMs(headers: HeaderList | undefined, body: string, nowMs: number): number {
  const secondsOrDate = headers?.get("retry-after") ?? "";
  const [, day, time] = DATE_IN_BODY.exec(body) ?? [];
  const candidates = [
    Number(headers?.get("retry-after-ms")),
    Number(secondsOrDate) * 1000,
    /^[A-Z]/.test(secondsOrDate) ? Date.parse(secondsOrDate) - nowMs : 0,
    parseDuration(DURATION_IN_BODY.exec(body)?.[1] ?? ""),
    Number(SECONDS_IN_BODY.exec(body)?.[1]) * 1000,
    Number(EPOCH_IN_BODY.exec(body)?.[1]) * 1000 - nowMs,
    Date.parse(`${day}T${time}Z`) - nowMs,
  ];
  return Math.min(Math.ceil(candidates.find((waitMs) => waitMs > 0) ?? 0), MAX_WAIT_MS);
}

function parseDuration(text: string): number {
  const parts = [...text.matchAll(/([\d.]+)(h|ms|m|s)/g)];
  return parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}
