import { HoldRequest, type Provider } from "../proto/gen/qi/v1/gateway.ts";
import { Refusal, required } from "../proto/runtime/errors.ts";
import type { Vault } from "./vault.ts";

/** A key, with the one address that it may be sent to. */
export interface Credential {
  provider: Provider;
  key: string;
  idleTimeoutMs: number;
}

/** A key lives here, in memory, while the client that gave it stays connected, or while it is sealed. */
export class Credentials {
  readonly #held = new Map<string, Credential>();
  readonly #vault: Vault;

  constructor(vault: Vault) {
    this.#vault = vault;
  }

  /** Returns the function that lets go of it. */
  hold(request: HoldRequest): () => void {
    const { handle, key, seal } = request;
    const credential = credentialOf(request);
    const { id, wire, apiKeyEnv } = credential.provider;
    if (!handle) throw new Refusal("A key needs a handle.");
    if (wire !== "chat")
      throw new Refusal(`Provider ${id} uses the ${wire} wire, and this Qi speaks only "chat". Set wire = "chat".`);
    if (/[^!-~]/.test(key))
      throw new Refusal(`${apiKeyEnv} holds a space or a character that no key has. Set it again.`);
    if (seal) this.#vault.put(handle, HoldRequest.encode(request).finish());
    this.#held.set(handle, credential);
    return (): void => {
      if (this.#held.get(handle) === credential) this.#held.delete(handle);
    };
  }

  get(handle: string): Credential | undefined {
    const sealed = this.#held.has(handle) ? undefined : this.#vault.get(handle);
    if (sealed) this.#held.set(handle, credentialOf(HoldRequest.decode(sealed)));
    return this.#held.get(handle);
  }

  drop(handle: string): void {
    this.#vault.delete(handle);
    this.#held.delete(handle);
  }

  providers(): string[] {
    return [...this.#held.values()].map(({ provider }) => provider.id);
  }
}

function credentialOf({ provider, key, idleTimeoutMs }: HoldRequest): Credential {
  return { provider: required(provider, "provider"), key, idleTimeoutMs };
}
