// Sign in with ChatGPT, as OpenAI describes it for open-source tools at developers.openai.com/siwc. Each installation
// registers an OAuth client of its own, with no secret. The tokens are sealed as the provider's login, or stored key.
import { randomUUID } from "node:crypto";
import { refusal } from "../proto/domain/problems/index.ts";
import { SIGN_IN_PROVIDER } from "../proto/domain/providers.ts";
import { LoginRequest, type Provider, type Route, SignInRegistration } from "../proto/gen/qi/v1/gateway.ts";
import type { Attempt, Tokens } from "./oauth.ts";
import type { Vault } from "./vault.ts";
import { WireError } from "./wire-error.ts";

/** An access token lasts an hour, and is renewed when it has less than this left. */
const RENEW_BEFORE_MS = 300_000;

/** The OAuth library is loaded only when it is used. */
const loadOAuth = (): Promise<typeof import("./oauth.ts")> => import("./oauth.ts");

export class SignIns {
  readonly #vault: Vault;
  /** The sign-ins that wait for the browser, by their `state`. */
  readonly #attempts = new Map<string, { attempt: Attempt; provider: Provider }>();
  #renewal: Promise<void> | undefined;

  constructor(vault: Vault) {
    this.#vault = vault;
  }

  /** Returns the address to open in the browser. */
  async begin(provider: Provider, route: Route | undefined, redirectUri: string, isNew: boolean): Promise<string> {
    const { hostId, clientId } = this.#readRegistration();
    const { beginAttempt } = await loadOAuth();
    const attempt = await beginAttempt({ hostId, clientId: isNew ? "" : clientId }, redirectUri, route);
    this.#attempts.set(attempt.state, { attempt, provider });
    return attempt.url;
  }

  /** Stores the login. `findDefaultModel` is called once the new access token is stored. */
  async finish(
    callbackUrl: string,
    findDefaultModel: (provider: Provider, route: Route | undefined) => Promise<string>,
  ): Promise<{ email: string; defaultModel: string }> {
    const callback = URL.parse(callbackUrl);
    const state = callback?.searchParams.get("state") ?? "";
    const waiting = this.#attempts.get(state);
    if (!callback || !waiting) throw refusal("signInFailed", { cause: "that is not the answer to this sign-in" });
    this.#attempts.delete(state);
    const { attempt, provider } = waiting;
    const { finishAttempt, findClientId } = await loadOAuth();
    const clientId = findClientId(attempt, callback);
    // The client is kept even if the exchange fails, or each further try would register another.
    this.#saveRegistration({ ...this.#readRegistration(), clientId });
    const tokens = await finishAttempt(attempt, clientId, callback);
    this.#saveLogin(provider, clientId, tokens);
    const defaultModel = await findDefaultModel(provider, attempt.route);
    // The tokens may have been renewed by now.
    const login = this.#readLogin();
    if (login) this.#writeLogin({ ...login, provider: { ...provider, defaultModel } });
    return { email: tokens.email, defaultModel };
  }

  /** Each renewal uses up the refresh token, so calls that come together share one. */
  renewIfDue(route: Route | undefined): Promise<void> {
    this.#renewal ??= this.#renew(route).finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  /** Returns why the tokens could not be revoked, or an empty text. */
  async revoke(route: Route | undefined): Promise<string> {
    const { renewal } = this.#readLogin() ?? {};
    return renewal ? (await loadOAuth()).revokeTokens(renewal, route) : "";
  }

  async #renew(route: Route | undefined): Promise<void> {
    const { provider, renewal } = this.#readLogin() ?? {};
    if (!provider || !renewal) throw new WireError("nobody is signed in", { status: 401 });
    if (renewal.expiresAtMs - Date.now() > RENEW_BEFORE_MS) return;
    const tokens = await (await loadOAuth()).refreshTokens(renewal, route);
    // The user may have signed out, or in again, in the meantime.
    const isSameLogin = this.#readLogin()?.renewal?.refreshToken === renewal.refreshToken;
    if (isSameLogin) this.#saveLogin(provider, renewal.clientId, tokens);
  }

  #readLogin(): LoginRequest | undefined {
    const sealed = this.#vault.get("login", SIGN_IN_PROVIDER);
    return sealed && LoginRequest.decode(sealed);
  }

  #saveLogin(provider: Provider, clientId: string, { accessToken, refreshToken, expiresAtMs }: Tokens): void {
    this.#writeLogin({ provider, key: accessToken, renewal: { clientId, refreshToken, expiresAtMs } });
  }

  #writeLogin(login: LoginRequest): void {
    this.#vault.put("login", SIGN_IN_PROVIDER, LoginRequest.encode(login).finish());
  }

  /** The host's id is made at the first use, and stays the same from then on. */
  #readRegistration(): SignInRegistration {
    const sealed = this.#vault.get("registration", SIGN_IN_PROVIDER);
    if (sealed) return SignInRegistration.decode(sealed);
    const registration = { hostId: `urn:uuid:${randomUUID()}`, clientId: "" };
    this.#saveRegistration(registration);
    return registration;
  }

  #saveRegistration(registration: SignInRegistration): void {
    this.#vault.put("registration", SIGN_IN_PROVIDER, SignInRegistration.encode(registration).finish());
  }
}
