import { createPublicKey, type KeyObject, verify } from "node:crypto";
import { ServerError, Status } from "nice-grpc";
import { signedBytes } from "../../proto/domain/digests.ts";
import type { BrokerClient } from "../../proto/gen/qi/v1/broker.ts";
import type { Claims, Grant } from "../../proto/gen/qi/v1/types.ts";
import { retryWhileUnavailable } from "../../proto/rpc/connect.ts";

export function staleGrant(why: string): ServerError {
  return new ServerError(Status.PERMISSION_DENIED, `The grant ${why}.`);
}

/** Returns a function that gives a grant's claims if the broker made it for this very Action. */
export function grantChecker(
  broker: BrokerClient,
): (grant: Grant | undefined, session: string, action: string) => Promise<Claims> {
  let key: KeyObject | undefined;
  return async (grant, session, action) => {
    const claims = grant?.claims;
    if (!claims) throw staleGrant("is missing");
    const signed = (): boolean =>
      key !== undefined && verify(null, signedBytes(claims), key, Buffer.from(grant.signature, "base64"));
    if (!signed()) {
      // A broker that has restarted has a new key.
      key = createPublicKey((await retryWhileUnavailable(() => broker.getPublicKey({}))).pem);
      if (!signed()) throw staleGrant("is not signed by the broker");
    }
    if (claims.session !== session || claims.action !== action) throw staleGrant("is for another Action");
    if (Date.now() >= claims.expiresAtMs) throw staleGrant("has expired");
    return claims;
  };
}
