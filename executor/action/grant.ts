// The only place where the executor verifies a grant. Every tool call and `codeact` program is checked before it runs.

import { createPublicKey, type KeyObject, verify } from "node:crypto";
import { ServerError, Status } from "nice-grpc";
import { callDigest, policyDigest, signedBytes } from "../../proto/domain/digests.ts";
import type { BrokerClient } from "../../proto/gen/qi/v1/broker.ts";
import type { ExecuteRequest } from "../../proto/gen/qi/v1/executor.ts";
import type { Claims, PreparedCall, Sandbox } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";

/** What the broker has granted for a call. */
interface Granted {
  sandbox: Sandbox;
  /** The digest of the prepared call. */
  digest: string;
}

/** Returns the error for any invalid grant. `why` completes the sentence "The grant …". */
export function invalidGrantError(why: string): ServerError {
  return new ServerError(Status.PERMISSION_DENIED, `The grant ${why}.`);
}

export class GrantChecker {
  readonly #broker: Pick<BrokerClient, "getPublicKey">;
  #publicKey: KeyObject | undefined;

  constructor(broker: Pick<BrokerClient, "getPublicKey">) {
    this.#broker = broker;
  }

  /**
   * Throws unless the grant is unexpired and was signed by the broker for exactly this Session, Action, tool call and
   * policy. `prepare` returns the tool call as it would run now, and is invoked only after the signature is verified.
   * Its value is returned together with what was granted.
   */
  async check<Call extends { prepared: PreparedCall }>(
    { grant, scope, action }: Pick<ExecuteRequest, "grant" | "scope" | "action">,
    prepare: () => Call,
  ): Promise<Call & Granted> {
    const claims = grant?.claims;
    if (!claims) throw invalidGrantError("is missing");
    if (!this.#isSigned(claims, grant.signature)) {
      // A broker that has restarted has a new key.
      const { pem } = await retryWhileUnavailable(() => this.#broker.getPublicKey({}));
      this.#publicKey = createPublicKey(pem);
      if (!this.#isSigned(claims, grant.signature)) throw invalidGrantError("is not signed by the broker");
    }
    if (claims.session !== scope?.session?.id || claims.action !== action) {
      throw invalidGrantError("is for another Action");
    }
    if (Date.now() >= claims.expiresAtMs) throw invalidGrantError("has expired");
    const call = prepare();
    const { digest, sandbox } = claims;
    if (callDigest(call.prepared) !== digest) throw invalidGrantError("is for another call");
    if (sandbox?.policyDigest !== policyDigest(scope.policy)) throw invalidGrantError("is for another policy");
    return { ...call, sandbox, digest };
  }

  #isSigned(claims: Claims, signature: string): boolean {
    return (
      this.#publicKey !== undefined &&
      verify(null, signedBytes(claims), this.#publicKey, Buffer.from(signature, "base64"))
    );
  }
}
