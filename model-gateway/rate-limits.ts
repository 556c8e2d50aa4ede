// Sessions that share a key share the pause that its rate limit calls for, so that one refusal serves them all.
import type { ModelFault } from "../proto/gen/qi/v1/types.ts";
import { sha256 } from "../proto/sys/hash.ts";
import type { Credential } from "./credentials.ts";

/** If the provider names no wait, the pause doubles with each refusal in a row. Most limits are for a minute. */
const UNNAMED_PAUSE_MS = { first: 500, most: 60_000 };

interface Pause {
  fault: ModelFault;
  sinceMs: number;
  untilMs: number;
  refusals: number;
}

export class RateLimits {
  readonly #pauses = new Map<string, Pause>();

  /** Returns the provider's refusal, with the time that is left, if the key is paused. */
  find(credential: Credential, model: string): ModelFault | undefined {
    const pause = this.#pauses.size > 0 ? this.#pauses.get(nameLimit(credential, model)) : undefined;
    const retryAfterMs = (pause?.untilMs ?? 0) - Date.now();
    return pause && retryAfterMs > 0 ? { ...pause.fault, retryAfterMs } : undefined;
  }

  pause(credential: Credential, model: string, fault: ModelFault): void {
    const name = nameLimit(credential, model);
    const { refusals = 0, untilMs: earlierMs = 0 } = this.#pauses.get(name) ?? {};
    // Calls that were under way together are refused together, and count as one refusal.
    if (!fault.retryAfterMs && earlierMs > Date.now()) return;
    const pauseMs = fault.retryAfterMs || Math.min(UNNAMED_PAUSE_MS.first * 2 ** refusals, UNNAMED_PAUSE_MS.most);
    this.#pauses.set(name, { fault, sinceMs: Date.now(), untilMs: Date.now() + pauseMs, refusals: refusals + 1 });
  }

  /** A call that began before the pause proves nothing by its reply, so that does not lift it. */
  lift(credential: Credential, model: string, calledAtMs: number): void {
    const name = this.#pauses.size > 0 ? nameLimit(credential, model) : "";
    if (calledAtMs > (this.#pauses.get(name)?.sinceMs ?? Infinity)) this.#pauses.delete(name);
  }
}

/** Providers limit each model apart, so a backup model with the same key is not paused. */
function nameLimit({ provider, key, account }: Credential, model: string): string {
  return sha256(JSON.stringify([provider.baseUrl, key, account, model]));
}
