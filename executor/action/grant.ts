// The one place where the executor checks a grant. Every call and every program passes through it before it runs.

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

export function staleGrant(why: string): ServerError {
  return new ServerError(Status.PERMISSION_DENIED, `The grant ${why}.`);
}

export class GrantChecker {
  readonly #broker: Pick<BrokerClient, "getPublicKey">;
  #key: KeyObject | undefined;

  constructor(broker: Pick<BrokerClient, "getPublicKey">) {
    this.#broker = broker;
  }

  /**
   * Throws unless the broker has signed the grant for this very Session, Action, call and policy, and it has not
   * expired. `prepare` gives the call as it would run now. It is called only once the signature has passed, and its
   * value is returned with what was granted.
   */
  async check<Call extends { prepared: PreparedCall }>(
    { grant, scope, action }: Pick<ExecuteRequest, "grant" | "scope" | "action">,
    prepare: () => Call,
  ): Promise<Call & Granted> {
    const claims = grant?.claims;
    if (!claims) throw staleGrant("is missing");
    if (!this.#isSigned(claims, grant.signature)) {
      // A broker that has restarted has a new key.
      const { pem } = await retryWhileUnavailable(() => this.#broker.getPublicKey({}));
      this.#key = createPublicKey(pem);
      if (!this.#isSigned(claims, grant.signature)) throw staleGrant("is not signed by the broker");
    }
    if (claims.session !== scope?.session?.id || claims.action !== action) throw staleGrant("is for another Action");
    if (Date.now() >= claims.expiresAtMs) throw staleGrant("has expired");
    const call = prepare();
    const { digest, sandbox } = claims;
    if (callDigest(call.prepared) !== digest) throw staleGrant("is for another call");
    if (sandbox?.policyDigest !== policyDigest(scope.policy)) throw staleGrant("is for another policy");
    return { ...call, sandbox, digest };
  }

  #isSigned(claims: Claims, signature: string): boolean {
    return this.#key !== undefined && verify(null, signedBytes(claims), this.#key, Buffer.from(signature, "base64"));
  }
}
