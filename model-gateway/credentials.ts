import { refusal } from "../proto/domain/problems/index.ts";
import { originOf } from "../proto/domain/providers.ts";
import { fingerprintOf } from "../proto/domain/secrets.ts";
import { HeldKey, type HoldRequest, LoginRequest, type Model, type Provider } from "../proto/gen/qi/v1/gateway.ts";
import type { Fingerprint } from "../proto/gen/qi/v1/types.ts";
import { required } from "../proto/sys/errors.ts";
import type { Catalog } from "./catalog/catalog.ts";
import { describeModel } from "./catalog/models.ts";
import type { SignIns } from "./sign-in.ts";
import { createFetch, type Fetch } from "./transport.ts";
import type { Vault } from "./vault.ts";

const MAX_KEY_CHARS = 8192;
/** People give such keys to a local server that wants none. Masking them would corrupt ordinary text. */
const PLACEHOLDER = /^.{0,7}$|^\D{0,11}$|no.?key|not.?(needed|required|used)|your.?(api.?)?key|^placeholder$/i;

/** A key that is ready to use, with a `fetch` for the one address that it may be sent to. */
export interface Credential extends HeldKey {
  provider: Provider;
  fetch: Fetch;
  describeModel(id: string): Model;
  /** If the key is a sign-in's access token, this replaces it with one that is still valid. */
  renewKey(): Promise<void>;
}

/** A key is held in memory while the client that gave it stays connected, or for as long as it is sealed. */
export class Credentials {
  readonly #held = new Map<string, Credential>();
  readonly #vault: Vault;
  readonly #catalog: Catalog;
  readonly #signIns: SignIns;

  constructor(vault: Vault, catalog: Catalog, signIns: SignIns) {
    this.#vault = vault;
    this.#catalog = catalog;
    this.#signIns = signIns;
  }

  /** Returns the function that releases the key from memory. */
  hold({ handle, seal, neededUntilMs }: HoldRequest, key: HeldKey): () => void {
    const credential = this.open(key);
    if (!handle) throw new TypeError("A key needs a handle.");
    if (seal) this.#vault.put("held", handle, HeldKey.encode(key).finish(), neededUntilMs);
    this.#held.set(handle, credential);
    return (): void => {
      if (this.#held.get(handle) === credential) this.#held.delete(handle);
    };
  }

  get(handle: string): Credential | undefined {
    const sealed = this.#held.has(handle) ? undefined : this.#vault.get("held", handle);
    if (sealed) this.#held.set(handle, this.open(HeldKey.decode(sealed)));
    return this.#held.get(handle);
  }

  /** Also drops the keys of the Run's other models, which are held as HANDLE/1, HANDLE/2 and so on. */
  drop(handle: string): void {
    this.#delete(handle);
    for (let slot = 1; this.get(`${handle}/${slot}`); slot++) this.#delete(`${handle}/${slot}`);
  }

  login(request: LoginRequest): void {
    if (!request.key) throw refusal("emptyKey");
    checkKey(request.key, "What you gave");
    const { id, dialect } = required(request.provider, "provider");
    if (dialect === "chatgpt") throw refusal("signInTakesNoKey");
    this.#vault.put("login", id, LoginRequest.encode(request).finish());
  }

  logout(providerId: string): void {
    this.#vault.delete("login", providerId);
  }

  /** Lists the providers that have a login, which is a stored key, each as it was when the key was stored. */
  listLogins(): Provider[] {
    return this.#readLogins().flatMap(({ provider }) => provider ?? []);
  }

  /** Returns the fingerprints of these keys and of every login's key. */
  fingerprint(keys: readonly string[]): Fingerprint[] {
    const stored = this.#readLogins().flatMap(({ key, renewal }) => [key, renewal?.refreshToken ?? ""]);
    const all = new Set([...keys, ...stored]);
    return [...all].filter((key) => !PLACEHOLDER.test(key)).map((key) => fingerprintOf(key, this.#vault.salt));
  }

  listHeldProviders(): string[] {
    return [...this.#held.values()].map(({ provider }) => provider.id);
  }

  open(held: HeldKey): Credential {
    const provider = required(held.provider, "provider");
    checkKey(held.key, provider.apiKeyEnv);
    const credential: Credential = {
      ...held,
      provider,
      key: held.key || this.#findLoginKey(provider),
      fetch: createFetch(provider.baseUrl, held.route, held.headers),
      describeModel: (id): Model => describeModel(this.#catalog, provider, id),
      renewKey: async (): Promise<void> => {
        if (provider.dialect !== "chatgpt") return;
        await this.#signIns.renewIfDue(held.route);
        credential.key = this.#findLoginKey(provider);
      },
    };
    return credential;
  }

  /** Returns an empty key unless the provider's login was for the origin that the provider has now. */
  #findLoginKey(provider: Provider): string {
    const sealed = this.#vault.get("login", provider.id);
    const login = sealed && LoginRequest.decode(sealed);
    return login?.provider && originOf(login.provider) === originOf(provider) ? login.key : "";
  }

  #readLogins(): LoginRequest[] {
    return this.#vault.all("login").map((bytes) => LoginRequest.decode(bytes));
  }

  #delete(handle: string): void {
    this.#vault.delete("held", handle);
    this.#held.delete(handle);
  }
}

function checkKey(key: string, source: string): void {
  if (/[^!-~]/.test(key)) throw refusal("keyHasBadCharacter", { source });
  if (key.length > MAX_KEY_CHARS) throw refusal("keyTooLong", { source, limit: MAX_KEY_CHARS });
}
