import type { HoldRequest, Provider } from "../proto/gen/qi/v1/gateway.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";

/** A key, with the one address that it may be sent to. */
export interface Credential {
  provider: Provider;
  key: string;
  idleTimeoutMs: number;
}

/** Keys live here, in memory, for as long as the client that gave them stays connected. */
export class Credentials {
  readonly #held = new Map<string, Credential>();

  /** Returns the function that lets go of it. */
  hold({ handle, provider, key, idleTimeoutMs }: HoldRequest): () => void {
    const credential = { provider: required(provider, "provider"), key, idleTimeoutMs };
    const { id, wire, apiKeyEnv } = credential.provider;
    if (!handle) throw new Refusal("A key needs a handle.");
    if (wire !== "chat")
      throw new Refusal(`Provider ${id} uses the ${wire} wire, and this Qi speaks only "chat". Set wire = "chat".`);
    if (/[^!-~]/.test(key))
      throw new Refusal(`${apiKeyEnv} holds a space or a character that no key has. Set it again.`);
    this.#held.set(handle, credential);
    return (): void => {
      if (this.#held.get(handle) === credential) this.#held.delete(handle);
    };
  }

  get(handle: string): Credential | undefined {
    return this.#held.get(handle);
  }
}
