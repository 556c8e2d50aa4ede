import { fingerprintOf } from "../proto/domain/secrets.ts";
import { HoldRequest, LoginRequest, type Provider } from "../proto/gen/qi/v1/gateway.ts";
import type { Fingerprint } from "../proto/gen/qi/v1/types.ts";
import { Refusal, required } from "../proto/sys/errors.ts";
import { createFetch, type Fetch } from "./transport.ts";
import type { Vault } from "./vault.ts";

const MAX_KEY_CHARS = 8192;
/** What people give a local server that wants no key. Masking these would corrupt ordinary text. */
const PLACEHOLDER = /^.{0,7}$|^\D{0,11}$|no.?key|not.?(needed|required|used)|your.?(api.?)?key|^placeholder$/i;

/** A key, with the one address that it may be sent to. */
export interface Credential {
  provider: Provider;
  key: string;
  account: string;
  idleTimeoutMs: number;
  advice: string;
  fetch: Fetch;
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
    const { handle, seal, neededUntilMs } = request;
    const credential = this.open(request);
    if (!handle) throw new Refusal("A key needs a handle.");
    if (seal)
      this.#vault.put("held", handle, HoldRequest.encode({ ...request, otherKeys: [] }).finish(), neededUntilMs);
    this.#held.set(handle, credential);
    return (): void => {
      if (this.#held.get(handle) === credential) this.#held.delete(handle);
    };
  }

  get(handle: string): Credential | undefined {
    const sealed = this.#held.has(handle) ? undefined : this.#vault.get("held", handle);
    if (sealed) this.#held.set(handle, this.open(HoldRequest.decode(sealed)));
    return this.#held.get(handle);
  }

  /** With those of the Run's backups. */
  drop(handle: string): void {
    for (let next = 1, name = handle; name === handle || this.get(name); name = `${handle}/${next++}`) {
      this.#vault.delete("held", name);
      this.#held.delete(name);
    }
  }

  login(request: LoginRequest): void {
    if (!request.key) throw new Refusal("The key is empty. Nothing was stored.");
    checkKey(request.key, "What you gave");
    this.#vault.put("login", required(request.provider, "provider").id, LoginRequest.encode(request).finish());
  }

  logout(provider: string): void {
    this.#vault.delete("login", provider);
  }

  logins(): LoginRequest[] {
    return this.#vault.all("login").map((bytes) => LoginRequest.decode(bytes));
  }

  /** Of these keys and of every login's. */
  fingerprints(keys: readonly string[]): Fingerprint[] {
    const all = new Set([...keys, ...this.logins().map(({ key }) => key)]);
    return [...all].filter((key) => !PLACEHOLDER.test(key)).map((key) => fingerprintOf(key, this.#vault.salt));
  }

  providers(): string[] {
    return [...this.#held.values()].map(({ provider }) => provider.id);
  }

  open({ key, account, idleTimeoutMs, advice, route, ...request }: HoldRequest): Credential {
    const provider = required(request.provider, "provider");
    checkKey(key, provider.apiKeyEnv);
    const sealed = key ? undefined : this.#vault.get("login", provider.id);
    const login = sealed && LoginRequest.decode(sealed);
    const bound = login?.provider && new URL(login.provider.baseUrl).origin === new URL(provider.baseUrl).origin;
    return {
      provider,
      key: bound ? login.key : key,
      account,
      idleTimeoutMs,
      advice,
      fetch: createFetch(provider.baseUrl, route),
    };
  }
}

function checkKey(key: string, source: string): void {
  if (/[^!-~]/.test(key)) throw new Refusal(`${source} holds a space or a character that no key has. Set it again.`);
  if (key.length > MAX_KEY_CHARS) throw new Refusal(`${source} is over ${MAX_KEY_CHARS} characters, which no key is.`);
}
