import { generateKeyPairSync, sign } from "node:crypto";
import { callDigest, signedBytes } from "../proto/domain/digests.ts";
import type { Grant, PreparedCall, Sandbox } from "../proto/gen/qi/v1/types.ts";

/** How long an Action has to begin. Once it has begun, its grant no longer expires. */
const GRANT_LIFETIME_MS = 60_000;

export interface Signer {
  publicKeyPem: string;
  sign(session: string, action: string, prepared: PreparedCall, sandbox: Sandbox, nowMs: number): Grant;
}

/** The private key never leaves this closure, and dies with the process. */
export function createSigner(): Signer {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  return {
    publicKeyPem: publicKey.export({ type: "spki", format: "pem" }).toString(),
    sign(session, action, prepared, sandbox, nowMs): Grant {
      const claims = { session, action, digest: callDigest(prepared), sandbox, expiresAtMs: nowMs + GRANT_LIFETIME_MS };
      return { claims, signature: sign(null, signedBytes(claims), privateKey).toString("base64") };
    },
  };
}
